"""`fit(y, x)` where averages mislead: rare or heavy-tailed outcomes, few rows, many classes."""

import numpy as np
import pandas as pd
from scipy import stats

import flatrank as fr

from ..datasets.regression import RARE, SMALL, folds, target_and_inputs
from ..peers.regression import least_squares
from ..peers.trees import boosted_mean
from ..report import print_header, print_row
from ..scores import LEVELS
from ..sizes import each, size
from ..timing import timed


def report_means(_options):
    print_header("target", "rows", "zeros", "mean over the data's", "squared error over LightGBM's")
    for name, source in each(RARE):
        y, x = (own[: size(None, 900)] for own in target_and_inputs(*source))
        ours, theirs = np.empty((2, len(y)))
        for train, test in folds(len(y), 3):
            ours[test] = fr.fit(y[train], x.iloc[train], rng=0).mean(x.iloc[test])
            theirs[test] = boosted_mean(y[train], x.iloc[train], x.iloc[test])
        ratios = ours.mean() / y.mean(), np.mean((ours - y) ** 2) / np.mean((theirs - y) ** 2)
        print_row(name, f"{len(y):,}", f"{np.mean(y == 0):.0%}", *(f"{r:.2f}" for r in ratios))


def report_small(_options):
    print_header("set", "rows", "CRPS over least squares'", "90% covers", "least squares covers")
    ratios, covered = [], []
    for name, source in each(SMALL):
        y, x = target_and_inputs(*source)
        quantiles = np.empty((2, len(y), len(LEVELS)))
        for train, test in folds(len(y), 10):
            parts = y[train], x.iloc[train]
            quantiles[0, test] = fr.fit(*parts, rng=0).quantile(LEVELS, x.iloc[test])
            quantiles[1, test] = least_squares(*parts, x.iloc[test])
        errors = y[:, None] - quantiles
        ours, theirs = (errors * (LEVELS - (errors < 0))).mean(axis=(1, 2))
        inside = ((errors[..., 0] >= 0) & (errors[..., -1] <= 0)).mean(axis=1)
        ratios.append(ours / theirs)
        covered.append(inside)
        print_row(name, len(y), f"{ratios[-1]:.2f}", *(f"{share:.0%}" for share in inside))
    shares = (f"{share:.0%}" for share in np.mean(covered, axis=0))
    print_row("all", "", f"{stats.gmean(ratios):.2f}", *shares)


def report_classes(_options):
    import lightgbm

    print_header("classes", "accuracy", "LightGBM's", "log loss", "LightGBM's", "s", "LightGBM's")
    rng = np.random.default_rng(0)
    for count in size((10, 100, 500), (10,)):
        kind = rng.integers(count, size=size(15_000, 600))
        x = rng.normal(size=(count, 8))[kind] + 0.5 * rng.normal(size=(len(kind), 8))
        (train, test), y = folds(len(kind), 3)[0], pd.Series(pd.Categorical(kind.astype(str)))
        model, seconds = timed(fr.fit, y[train], x[train], rng=0)
        ours = model.pdf(np.arange(count).astype(str), x[test])
        peer = lightgbm.LGBMClassifier(verbose=-1, reg_lambda=1.0)  # with 0, it diverges
        peer, their_seconds = timed(peer.fit, x[train], kind[train])
        both = ours, peer.predict_proba(x[test])
        accuracy = [f"{np.mean(each.argmax(axis=1) == kind[test]):.1%}" for each in both]
        losses = [f"{-np.log(each[range(len(test)), kind[test]]).mean():.2f}" for each in both]
        print_row(count, *accuracy, *losses, f"{seconds:.1f}", f"{their_seconds:.1f}")


PARTS = {"means": report_means, "small": report_small, "classes": report_classes}
