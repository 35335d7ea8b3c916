"""Draws the README's picture: a skewed two-mode law, fitted and then checked on new data."""

import argparse

import numpy as np
from scipy import stats

import flatrank as fr
from targets import Mixture


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", default="docs/fit.png")
    law, rng = Mixture(stats.gamma(2), stats.norm(9, 0.8)), np.random.default_rng(0)
    model = fr.fit(law.rvs(50_000, rng), rng=rng)
    model.plot(law.rvs(5000, rng), rng=rng).savefig(parser.parse_args().out, dpi=90)


if __name__ == "__main__":
    main()
