"""Generators, noise and data, joined with a loss into a function of theta."""

from .base_objective import Steps
from .custom_generator import CustomGenerator, as_generator
from .custom_objective import CustomObjective
from .generator import generate, read_inputs, read_theta
from .gradient_check import check_gradient
from .minibatches import Minibatches
from .misfit import poor_distance
from .network import MLP, net_record, network_vjp, read_net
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
from .objective import STUCK, Objective, blueprint_of, choose_draws
from .problem import Problem, derive_key
from .shards import Shards
from .target import Target, as_target, shards_of

__all__ = [
    "MLP",
    "STUCK",
    "CustomGenerator",
    "CustomObjective",
    "Minibatches",
    "NewStyleNoise",
    "Objective",
    "Problem",
    "Shards",
    "Steps",
    "Target",
    "as_distribution",
    "as_generator",
    "as_target",
    "blueprint_of",
    "check_gradient",
    "choose_draws",
    "derive_key",
    "draw_noise",
    "draw_pool",
    "generate",
    "lattice_steps",
    "net_record",
    "network_vjp",
    "noise_record",
    "poor_distance",
    "read_inputs",
    "read_net",
    "read_noise",
    "read_theta",
    "shards_of",
    "spread_noise",
]
