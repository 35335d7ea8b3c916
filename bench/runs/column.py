"""`fit` on one column with a known law: accuracy, time against a Gaussian mixture, and tails."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy import stats

import flatrank as fr
from common import best_mixture, print_header, print_row, sample_mixture, timed
from targets import OTHER, STANDARD, ks_distance

DRAWS = 100_000


def data_sets(law, n, count):
    return [law.rvs(n, random_state=np.random.default_rng(seed)) for seed in range(count)]


def cdf_distance(model, law):
    """The KS distance from model.cdf to the truth, on a grid of both their quantiles."""
    levels = (np.arange(DRAWS) + 0.5) / DRAWS
    grid = np.append(model.quantile(levels), law.rvs(DRAWS, random_state=np.random.default_rng(0)))
    return np.abs(model.cdf(grid) - law.cdf(grid)).max()


def report_accuracy(laws, count):
    print_header(
        "target",
        "KS / the sample's own",
        "the mixture's",
        "fit, ms",
        "mixture, ms",
        "KS at n = 100,000",
    )
    rows = []
    for name, law in laws.items():
        trials = []
        for y in data_sets(law, 1000, count):
            model, seconds = timed(fr.fit, y, rng=0)
            mixture, peer_seconds = timed(best_mixture, y)
            draws = (model.sample(DRAWS, rng=0), sample_mixture(mixture, DRAWS)[:, 0])
            own, *others = (ks_distance(np.sort(values), law.cdf) for values in (y, *draws))
            trials.append([*np.divide(others, own), 1e3 * seconds, 1e3 * peer_seconds])
        large = max(cdf_distance(fr.fit(y, rng=0), law) for y in data_sets(law, 100_000, 3))
        rows.append([*stats.gmean(trials), large])
        print_figures(name, rows[-1])
    print_figures("geometric mean", stats.gmean(rows))
    print()


def print_figures(name, figures):
    formats = (".2f", ".2f", ".0f", ".0f", ".4f")
    print_row(name, *map(format, figures, formats))


def report_tails(count):
    print_header("target, n = 10,000", "99.9% quantile / the truth: median", "least", "greatest")
    for name in ("Cauchy(1, 2)", "Pareto(1)"):
        law = STANDARD[name]
        ratios = [
            fr.fit(y, rng=0).quantile(0.999) / law.ppf(0.999) for y in data_sets(law, 10_000, count)
        ]
        print_row(name, *(f"{ratio:.2f}" for ratio in np.quantile(ratios, [0.5, 0, 1])))


def fit_ten_million():
    y = np.random.default_rng(0).standard_normal(10**7)
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    model = fr.fit(y, rng=0)
    seconds = time.perf_counter() - started
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6
    distance = cdf_distance(model, stats.norm)
    return f"{seconds:.1f} s, {megabytes:.0f} MB of working memory, KS {distance:.4f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=10)
    count = parser.parse_args().data_sets
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh_process:
        print("Ten million normal points:", fresh_process.submit(fit_ten_million).result(), "\n")
    fr.fit([0.1, 0.2, 0.4]), best_mixture(np.arange(20.0))  # imports are not timed
    report_accuracy(STANDARD, count)
    report_accuracy(OTHER, count)
    report_tails(count)


if __name__ == "__main__":
    main()
