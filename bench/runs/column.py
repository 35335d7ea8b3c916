"""`fit` on one column or a few: accuracy and time against a Gaussian mixture, and tails."""

import numpy as np
from scipy import stats

import flatrank as fr

from ..datasets.laws import OTHER, STANDARD
from ..datasets.regression import split
from ..datasets.tables import unusual_columns
from ..peers.tables import best_mixture, sample_mixture
from ..report import print_header, print_row
from ..scores import energy_distance, ks_distance
from ..sizes import each, size
from ..timing import in_fresh_process, peak_megabytes, timed

DRAWS = 100_000


def data_sets(law, n, count):
    return [law.rvs(n, random_state=np.random.default_rng(seed)) for seed in range(size(count, 1))]


def cdf_distance(model, law):
    """The KS distance from model.cdf to the truth, on a grid of both their quantiles."""
    levels = (np.arange(DRAWS) + 0.5) / DRAWS
    grid = np.append(model.quantile(levels), law.rvs(DRAWS, random_state=np.random.default_rng(0)))
    return np.abs(model.cdf(grid) - law.cdf(grid)).max()


def report_accuracy(laws):
    fr.fit([0.1, 0.2, 0.4]), best_mixture(np.arange(20.0))  # imports are not timed
    print_header(
        "target",
        "KS / the sample's own",
        "the mixture's",
        "fit, ms",
        "mixture, ms",
        "KS at n = 100,000",
    )
    rows = []
    for name, law in each(laws):
        trials = []
        for y in data_sets(law, 1000, 10):
            model, seconds = timed(fr.fit, y, rng=0)
            mixture, peer_seconds = timed(best_mixture, y)
            draws = (model.sample(DRAWS, rng=0), sample_mixture(mixture, DRAWS)[:, 0])
            own, *others = (ks_distance(np.sort(values), law.cdf) for values in (y, *draws))
            trials.append([*np.divide(others, own), 1e3 * seconds, 1e3 * peer_seconds])
        large = max(cdf_distance(fr.fit(y, rng=0), law) for y in data_sets(law, 100_000, 3))
        rows.append([*stats.gmean(trials), large])
        print_figures(name, rows[-1])
    print_figures("geometric mean", stats.gmean(rows))


def print_figures(name, figures):
    formats = (".2f", ".2f", ".0f", ".0f", ".4f")
    print_row(name, *map(format, figures, formats))


def report_tails(_options):
    print_header("target, n = 10,000", "99.9% quantile / the truth: median", "least", "greatest")
    for name in ("Cauchy(1, 2)", "Pareto(1)"):
        law = STANDARD[name]
        ratios = [
            fr.fit(y, rng=0).quantile(0.999) / law.ppf(0.999) for y in data_sets(law, 10_000, 10)
        ]
        print_row(name, *(f"{ratio:.2f}" for ratio in np.quantile(ratios, [0.5, 0, 1])))


def fit_normal_points(n):
    y = np.random.default_rng(0).standard_normal(n)
    before, (model, seconds) = peak_megabytes(), timed(fr.fit, y, rng=0)
    return seconds, peak_megabytes() - before, cdf_distance(model, stats.norm)


def report_large(_options):
    n = size(10**7, 10**4)
    seconds, megabytes, distance = in_fresh_process(fit_normal_points, n)
    print_header("normal points", "fit, s", "working memory, MB", "KS")
    print_row(f"{n:,}", f"{seconds:.1f}", f"{megabytes:.0f}", f"{distance:.4f}")


def report_real(_options):
    """Distances to held-out rows, over five splits."""
    print_header("data", "measure", "flatrank", "mixture", "the training rows")
    for name, y in each(unusual_columns()):
        is_column, scores = y.shape[1] == 1, []
        measure = two_sample_ks if is_column else energy_distance
        for seed in range(size(5, 1)):
            train, test = split(y[: size(None, 500)], seed)
            ours = fr.fit(train, rng=seed).sample(DRAWS, rng=seed)
            theirs = sample_mixture(best_mixture(train), DRAWS)
            scores.append([measure(draws, test) for draws in (ours, theirs, train)])
        cells = (f"{score:.4f}" for score in np.mean(scores, axis=0))
        print_row(name, "KS" if is_column else "energy distance", *cells)


def two_sample_ks(draws, held_out):
    return stats.ks_2samp(draws[:, 0], held_out[:, 0]).statistic


PARTS = {
    "standard": lambda _: report_accuracy(STANDARD),
    "other": lambda _: report_accuracy(OTHER),
    "tails": report_tails,
    "large": report_large,
    "real": report_real,
}
