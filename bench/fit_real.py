"""`fit` against a Gaussian mixture on held-out real data: five splits, 80% to train."""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist, pdist

import flatrank as fr
from common import best_mixture, print_header, print_row, read_csv, sample_mixture, split


def ks(draws, held_out):
    return stats.ks_2samp(draws[:, 0], held_out[:, 0]).statistic


def energy_distance(draws, held_out):
    """The unbiased estimate, which can fall below 0, in units of each column's deviation."""
    a, b = draws[:3000] / held_out.std(0), held_out / held_out.std(0)
    return 2 * cdist(a, b).mean() - pdist(a).mean() - pdist(b).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of CSV files")
    folder = parser.parse_args().data
    rain, fire, faithful, penguins = (
        read_csv(folder, name) for name in ("rain", "fire_losses", "faithful", "penguins")
    )
    print_header("data", "measure", "flatrank", "mixture", "the training rows")
    for name, y, measure in (
        ("rain", rain, ks),
        ("fire losses", fire, ks),
        ("eruption times", faithful[:, :1], ks),
        ("faithful", faithful, energy_distance),
        ("penguins", penguins, energy_distance),
    ):
        scores = []
        for seed in range(5):
            train, test = split(y, seed)
            ours = fr.fit(train, rng=seed).sample(100_000, rng=seed)
            theirs = sample_mixture(best_mixture(train), 100_000)
            scores.append([measure(draws, test) for draws in (ours, theirs, train)])
        print_row(name, measure.__name__, *(f"{score:.4f}" for score in np.mean(scores, axis=0)))
    draws = fr.fit(rain, rng=0).sample(10**6, rng=0)
    print(
        f"\nrain: {(draws == 0).mean():.2%} zeros drawn, {(rain == 0).mean():.2%} observed; ",
        end="",
    )
    print(f"least draw {draws.min()}")


if __name__ == "__main__":
    main()
