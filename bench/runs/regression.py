"""`fit(y, x=)` on six regression sets: CRPS / coverage of the central 90%, and its time.

Each cell is the mean of three splits, with 80% to train and 200 draws for each test row.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

import flatrank as fr
from common import crps_and_coverage, print_header, print_row, read_csv, split, timed
from regression_peers import PEERS

SETS = ("mcycle", "yacht", "energy", "concrete", "wine", "power")
DRAWS = 200
LOSSES = {
    "the default model": {},
    "a generator on the energy score": {"loss": fr.EnergyScore()},
    "one on the rank loss": {"loss": fr.RankLoss(), "draws": 10},
}


def changing_spread(x, rng):
    return np.sin(2 * x) + (0.1 + 0.25 * np.abs(x)) * rng.standard_normal(x.shape)


def two_branches(x, rng):
    return rng.choice([-1, 1], x.shape) * (1 + 0.5 * x) + 0.15 * rng.standard_normal(x.shape)


def trial(train, test, **options):
    model, seconds = timed(fr.fit, train[:, -1], train[:, :-1], rng=0, **options)
    return *crps_and_coverage(model.sample(DRAWS, test[:, :-1], rng=0), test[:, -1]), seconds


def peer_crps(peer, train, test):
    return crps_and_coverage(peer(train[:, :-1], train[:, -1], test[:, :-1], DRAWS), test[:, -1])[0]


def report_tables(folder):
    print_header("set", "flatrank", *PEERS, "over the best", "coverage", "fit, s")
    ratios = []
    for name in SETS:
        splits = [split(read_csv(folder, name), seed) for seed in range(3)]
        crps, coverage, seconds = np.mean([trial(*pair) for pair in splits], axis=0)
        theirs = [np.mean([peer_crps(peer, *pair) for pair in splits]) for peer in PEERS.values()]
        ratios.append(crps / min(theirs))
        scores = (f"{score:.3g}" for score in (crps, *theirs))
        print_row(name, *scores, f"{ratios[-1]:.2f}", f"{coverage:.1%}", f"{seconds:.1f}")
    print(f"geometric mean: {stats.gmean(ratios):.2f}")


def report_losses(folder):
    print_header("data", *LOSSES, "the true law")
    rng = np.random.default_rng(0)
    for law in (changing_spread, two_branches):
        x = rng.uniform(-2, 2, 5000)
        train, test = np.split(np.column_stack([x, law(x, rng)]), [2000])
        truth = crps_and_coverage(law(np.repeat(test[:, :1], DRAWS, axis=1), rng), test[:, 1])
        scores = [trial(train, test, **options) for options in LOSSES.values()]
        print_row(law.__name__, *(f"{score[0]:.3f} / {score[1]:.0%}" for score in (*scores, truth)))
    splits = [split(read_csv(folder, "concrete"), seed) for seed in range(3)]
    scores = [
        np.mean([trial(*pair, **options) for pair in splits], 0) for options in LOSSES.values()
    ]
    print_row("concrete", *(f"{score[0]:.2f} / {score[1]:.0%}" for score in scores), "")


def report_scaling(_folder):
    print_header("rows of 8 columns", "fit, s", "CRPS / the true law's")
    rng = np.random.default_rng(0)
    for n in (10**3, 10**4, 10**5, 10**6):
        x = rng.uniform(-2, 2, (n + 5000, 8))
        table = np.column_stack([x, changing_spread(x[:, 0], rng) + x[:, 1] * x[:, 2]])
        crps, _, seconds = trial(table[:n], table[n:])
        exact = changing_spread(np.repeat(x[n:, :1], DRAWS, axis=1), rng) + x[n:, 1:2] * x[n:, 2:3]
        print_row(
            f"{n:,}", f"{seconds:.1f}", f"{crps / crps_and_coverage(exact, table[n:, -1])[0]:.2f}"
        )


def main():
    reports = {
        "tables": report_tables,
        "losses": report_losses,
        "scaling": report_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of CSV files")
    parser.add_argument("--reports", nargs="+", default=list(reports), choices=list(reports))
    arguments = parser.parse_args()
    for name in arguments.reports:
        reports[name](arguments.data)
        print()


if __name__ == "__main__":
    main()
