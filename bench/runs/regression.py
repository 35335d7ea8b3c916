"""`fit(y, x=)` on classic regression sets: CRPS / coverage of the central 90%, and its time.

Each cell is the mean of three splits, with 80% to train and 200 draws for each test row.
"""

import numpy as np
from scipy import stats

import flatrank as fr

from ..datasets.laws import changing_spread, two_branches
from ..datasets.regression import CLASSICS, split
from ..peers.regression import PEERS
from ..report import print_header, print_row
from ..scores import crps_and_coverage
from ..sizes import each, size
from ..timing import timed

DRAWS = 200
LOSSES = {
    "the default model": {},
    "a generator on the energy score": {"loss": fr.EnergyScore()},
    "one on the rank loss": {"loss": fr.RankLoss(), "draws": 10},
}


def trial(train, test, **options):
    model, seconds = timed(
        fr.fit, train[:, -1], train[:, :-1], rng=0, steps=size(None, 20), **options
    )
    return *crps_and_coverage(model.sample(DRAWS, test[:, :-1], rng=0), test[:, -1]), seconds


def peer_crps(peer, train, test):
    return crps_and_coverage(peer(train[:, :-1], train[:, -1], test[:, :-1], DRAWS), test[:, -1])[0]


def report_classics(_options):
    print_header("set", "flatrank", *PEERS, "over the best", "coverage", "fit, s")
    ratios = []
    for name, load in each(CLASSICS):
        splits = [split(load(), seed) for seed in range(size(3, 1))]
        crps, coverage, seconds = np.mean([trial(*pair) for pair in splits], axis=0)
        theirs = [np.mean([peer_crps(peer, *pair) for pair in splits]) for peer in PEERS.values()]
        ratios.append(crps / min(theirs))
        scores = (f"{score:.3g}" for score in (crps, *theirs))
        print_row(name, *scores, f"{ratios[-1]:.2f}", f"{coverage:.1%}", f"{seconds:.1f}")
    print_row("geometric mean", "", *[""] * len(PEERS), f"{stats.gmean(ratios):.2f}", "", "")


def report_losses(_options):
    print_header("data", *LOSSES, "the true law")
    rng = np.random.default_rng(0)
    for law in (changing_spread, two_branches):
        x = rng.uniform(-2, 2, 5000)
        train, test = np.split(np.column_stack([x, law(x, rng)]), [2000])
        truth = crps_and_coverage(law(np.repeat(test[:, :1], DRAWS, axis=1), rng), test[:, 1])
        scores = [trial(train, test, **options) for options in LOSSES.values()]
        print_row(law.__name__, *(f"{score[0]:.3f} / {score[1]:.0%}" for score in (*scores, truth)))
    splits = [split(CLASSICS["concrete"](), seed) for seed in range(size(3, 1))]
    scores = [
        np.mean([trial(*pair, **options) for pair in splits], 0) for options in LOSSES.values()
    ]
    print_row("concrete", *(f"{score[0]:.2f} / {score[1]:.0%}" for score in scores), "")


def report_scaling(_options):
    print_header("rows of 8 columns", "fit, s", "CRPS / the true law's")
    rng = np.random.default_rng(0)
    for n in size((10**3, 10**4, 10**5, 10**6), (300,)):
        x = rng.uniform(-2, 2, (n + 5000, 8))
        table = np.column_stack([x, changing_spread(x[:, 0], rng) + x[:, 1] * x[:, 2]])
        crps, _, seconds = trial(table[:n], table[n:])
        exact = changing_spread(np.repeat(x[n:, :1], DRAWS, axis=1), rng) + x[n:, 1:2] * x[n:, 2:3]
        print_row(
            f"{n:,}", f"{seconds:.1f}", f"{crps / crps_and_coverage(exact, table[n:, -1])[0]:.2f}"
        )


PARTS = {"classics": report_classics, "losses": report_losses, "scaling": report_scaling}
