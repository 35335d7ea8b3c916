"""How draws and quantiles are scored."""

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, pdist

LEVELS, DECILES = np.arange(1, 20) / 20, np.arange(1, 10) / 10


def ks_distance(ordered, cdf):
    """From sorted draws to a true cdf."""
    gaps = cdf(ordered) - (np.arange(len(ordered)) + 0.5) / len(ordered)
    return np.abs(gaps).max() + 0.5 / len(ordered)


def energy_distance(draws, held_out):
    """The unbiased estimate, which can fall below 0, in units of each column's deviation."""
    a, b = draws[:3000] / held_out.std(0), held_out / held_out.std(0)
    return 2 * cdist(a, b).mean() - pdist(a).mean() - pdist(b).mean()


def crps_and_coverage(draws, observed):
    """The mean fair CRPS of draws (n, K), and the share of rows in their central 90%."""
    count = draws.shape[1]
    spread = np.sort(draws) @ (2 * np.arange(count) - count + 1) / (count * (count - 1))
    low, high = np.quantile(draws, [0.05, 0.95], axis=1)
    crps = np.abs(draws - observed[:, None]).mean() - spread.mean()
    return crps, np.mean((low <= observed) & (observed <= high))


def crps(quantiles, y):
    """From quantiles (n, 19) at the LEVELS."""
    misses = y[:, None] - quantiles
    return 2 * (misses * (LEVELS - (misses < 0))).mean()


def scaled_crps(deciles, future, train, season):
    """From nine deciles, over the error of the seasonal naive forecast in training."""
    misses = future - deciles
    pinball = 2 * np.mean(misses * (DECILES[:, None] - (misses < 0)))
    return pinball / np.abs(train[season:] - train[:-season]).mean()


def as_numbers(frame, like):
    """For the peers and the judge: a label is its rank by frequency, and a gap lies below all."""
    columns = []
    for name, own in like.items():
        if pd.api.types.is_numeric_dtype(own):
            columns.append(frame[name].astype(float).fillna(own.min() - 1))
        else:
            columns.append(own.value_counts().index.get_indexer(frame[name]))
    return np.column_stack(columns).astype(float)


def frame_auc(draws, test):
    """With the draws as they come."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    both = pd.concat([draws, test], ignore_index=True)
    trees = HistGradientBoostingClassifier(max_iter=80, random_state=0)
    options = {"cv": StratifiedKFold(3, shuffle=True, random_state=0), "scoring": "roc_auc"}
    return cross_val_score(trees, both, np.arange(len(both)) >= len(draws), **options).mean()


def auc(draws, train, test):
    """The mean over three sets of draws, each moved to a training value so as to hide rounding."""
    from sklearn.decomposition import PCA
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    grids = zip(map(np.unique, train.T), draws.T, strict=True)
    draws = np.column_stack([g[np.searchsorted((g[1:] + g[:-1]) / 2, own)] for g, own in grids])
    trees = HistGradientBoostingClassifier(max_iter=80, max_leaf_nodes=15, random_state=0)
    options = {"cv": StratifiedKFold(3, shuffle=True, random_state=0), "scoring": "roc_auc"}
    found = []
    for part in np.split(draws, 3):
        both = np.vstack([part, test])
        turned = PCA().fit_transform(
            special.ndtri((stats.rankdata(both, axis=0) - 0.5) / len(both))
        )
        labels = np.arange(len(both)) >= len(part)
        found.append(cross_val_score(trees, np.hstack([both, turned]), labels, **options))
    return np.mean(found)


def nearness(draws, train, test):
    """The median distance to the nearest training row, of draws over that of held-out rows."""
    scale = np.where(train.std(0) > 0, train.std(0), 1)
    tree = KDTree(train / scale)
    own, held = (np.median(tree.query(rows / scale)[0]) for rows in (draws[: len(test)], test))
    return own / held if held else np.nan  # as when most held-out rows repeat training rows
