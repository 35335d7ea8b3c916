"""Generators, noise and data, joined with a loss into a function of theta."""

from .base_objective import Barrier, Steps
from .custom_generator import CustomGenerator, as_generator
from .custom_objective import CustomObjective
from .folds import COVERAGE, Fold, coverage_and_width, make_folds
from .generator import generate, read_inputs, read_theta
from .gradient_check import check_gradient
from .minibatches import Minibatches
from .network import MLP, net_record, network_vjp, read_net, with_units
from .network_search import NetworkSearch
from .noise import (
    NewStyleNoise,
    as_distribution,
    draw_noise,
    draw_pool,
    lattice_steps,
    noise_record,
    read_noise,
    spread_noise,
)
from .objective import STUCK, Objective, blueprint_of, choose_draws, misfit_of, takes_pool
from .problem import Problem, derive_key
from .rank_check import RankCheck, RankTally, Views, default_draws, hard_ranks, mid_ranks
from .shards import Shards
from .target import Target, as_target, shards_of

__all__ = [
    "COVERAGE",
    "MLP",
    "STUCK",
    "Barrier",
    "CustomGenerator",
    "CustomObjective",
    "Fold",
    "Minibatches",
    "NetworkSearch",
    "NewStyleNoise",
    "Objective",
    "Problem",
    "RankCheck",
    "RankTally",
    "Shards",
    "Steps",
    "Target",
    "Views",
    "as_distribution",
    "as_generator",
    "as_target",
    "blueprint_of",
    "check_gradient",
    "choose_draws",
    "coverage_and_width",
    "default_draws",
    "derive_key",
    "draw_noise",
    "draw_pool",
    "generate",
    "hard_ranks",
    "lattice_steps",
    "make_folds",
    "mid_ranks",
    "misfit_of",
    "net_record",
    "network_vjp",
    "noise_record",
    "read_inputs",
    "read_net",
    "read_noise",
    "read_theta",
    "shards_of",
    "spread_noise",
    "takes_pool",
    "with_units",
]
