"""`fit(table)` against a spline flow and a Gaussian mixture, and on mixed tables sequential CART.

Each is fitted to half of the rows. The score is the AUC with which boosted trees tell its draws
from the other half, so 0.5 is perfect.
"""

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist

import flatrank as fr

from ..datasets.laws import MODES
from ..datasets.tables import FRESH, FRESH_MIXED, MIXED, SUITE, halves
from ..peers.tables import flow, from_scores, mixture, normal_scores, sequential_cart
from ..report import print_header, print_row
from ..scores import as_numbers, auc, frame_auc, nearness
from ..sizes import each, size
from ..timing import in_fresh_process, peak_megabytes, timed


def report(tables):
    times = "fit, s", "the flow's", "the mixture's"
    print_header("table", "flatrank", "flow", "mixture", "less the best", *times, "nearness")
    gaps = []
    for name, load in each(tables):
        frame = load()
        own, held = halves(frame)
        train, test = as_numbers(own, frame), as_numbers(held, frame)
        model, seconds = timed(fr.fit, own, rng=0)
        draws = as_numbers(model.sample_frame(3 * len(test), rng=1), frame)
        scores = normal_scores(train, np.random.default_rng(0))
        peers, theirs = zip(*(timed(peer, scores) for peer in (flow, mixture)), strict=True)
        every = [draws, *(from_scores(peer(len(test)), train) for peer in peers)]
        found = [auc(rows, train, test) for rows in every]
        gaps.append(found[0] - min(found[1:]))
        cells = *(f"{own:.3f}" for own in found), f"{gaps[-1]:+.3f}"
        spent = (f"{own:.1f}" for own in (seconds, *theirs))
        print_row(name, *cells, *spent, f"{nearness(draws, train, test):.2f}")
    print_row("mean", *[""] * 3, f"{np.mean(gaps):+.3f}", *[""] * 4)


def report_mixed(tables):
    print_header("table", "flatrank", "CART", "less CART", "fit, s", "nearness", "CART's")
    gaps = []
    for name, load in each(tables):
        frame = load().dropna().sample(frac=1, random_state=0).head(size(6000, 200))
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
        own, held = frame[: len(frame) // 2], frame[len(frame) // 2 :]
        model, seconds = timed(fr.fit, own, rng=0)
        every = model.sample_frame(len(held), rng=1), sequential_cart(own, len(held))
        found = [frame_auc(draws, held) for draws in every]
        gaps.append(found[0] - found[1])
        near = (nearness(*(as_numbers(t, frame) for t in (draws, own, held))) for draws in every)
        cells = *(f"{value:.3f}" for value in found), f"{gaps[-1]:+.3f}", f"{seconds:.1f}"
        print_row(name, *cells, *(f"{value:.2f}" for value in near))
    print_row("mean", "", "", f"{np.mean(gaps):+.3f}", *[""] * 3)


def report_extremes(_options):
    """Pairs of columns that are both past their 2% or 98% points, in a t law of 10 columns."""
    print_header("rows", "joint extremes, over the data's", "over the law's")
    rng = np.random.default_rng(0)
    law = stats.multivariate_t(shape=0.5 + 0.5 * np.eye(10), df=3)

    def rate(rows):
        past = (np.abs(stats.rankdata(rows, axis=0) / (len(rows) + 1) - 0.5) > 0.48).sum(axis=1)
        return np.mean(past * (past - 1))

    for n in size((1000, 5000), (100,)):
        sets = [law.rvs(n, rng) for _ in range(3)]
        drawn = np.mean([rate(fr.fit(y, rng=0).sample(50_000, rng=1)) for y in sets])
        truths = np.mean(list(map(rate, sets))), rate(law.rvs(200_000, rng))
        print_row(f"{n:,}", *(f"{drawn / truth:.2f}" for truth in truths))


def fit_at_size(n, d):
    y = np.random.default_rng(0).standard_normal((n, d))
    y[:, 1::50] += y[:, :1] ** 2
    return timed(fr.fit, y, rng=0)[1], peak_megabytes()


def report_scaling(_options):
    print_header("rows", "columns", "fit, s", "the process's peak memory, MB")
    for n, d in size(((2000, 5), (20_000, 5), (200_000, 5), (5000, 1000)), ((200, 3),)):
        seconds, peak = in_fresh_process(fit_at_size, n, d)
        print_row(f"{n:,}", f"{d:,}", f"{seconds:.1f}", f"{peak:.0f}")


def report_modes(_options):
    """10,000 points from modes in the plane with standard deviation 0.15; the worst of 5 fits."""
    print_header("modes", "draws within 0.45 of one", "the least mode's share, over the truth")
    for name, centres in each(MODES):
        trials = []
        for seed in range(size(5, 1)):
            rng = np.random.default_rng(seed)
            y = rng.normal(centres[rng.integers(len(centres), size=size(10_000, 500))], 0.15)
            distances = cdist(fr.fit(y, rng=seed).sample(100_000, rng=seed), centres)
            near = distances.min(axis=1) < 0.45
            counts = np.bincount(distances.argmin(axis=1)[near], minlength=len(centres))
            trials.append((near.mean(), counts.min() / len(near) * len(centres)))
        near, share = np.min(trials, axis=0)
        print_row(name, f"{near:.1%}", f"{share:.2f}")


PARTS = {
    "suite": lambda _: report(SUITE),
    "fresh": lambda _: report(FRESH),
    "mixed": lambda _: report_mixed(MIXED),
    "fresh-mixed": lambda _: report_mixed(FRESH_MIXED),
    "extremes": report_extremes,
    "modes": report_modes,
    "scaling": report_scaling,
}
