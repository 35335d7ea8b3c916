"""`fit(table)` against a spline flow and a Gaussian mixture, and on mixed tables sequential CART.

Each is fitted to half of the rows. The score is the AUC with which boosted trees tell its draws
from the other half, so 0.5 is perfect.
"""

import argparse
import copy
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.spatial import KDTree

import flatrank as fr
from common import print_header, print_row, timed
from everyday import read


def cancer():
    from sklearn.datasets import load_breast_cancer

    return load_breast_cancer(as_frame=True).data


# The defaults were chosen on these.
SUITE = {
    "quakes": lambda: read("datasets", "quakes"),
    "cancer": cancer,
    "diamonds": lambda: read("ggplot2", "diamonds").select_dtypes("number"),
}
# And never on these. The last three have categories, and two of them gaps.
FRESH = {
    "boston": lambda: read("MASS", "Boston"),
    "concrete": lambda: read("modeldata", "concrete"),
    "college": lambda: read("ISLR", "College").select_dtypes("number"),
    "penguins": lambda: read("palmerpenguins", "penguins"),
    "survey": lambda: read("carData", "GSSvocab"),
    "credit": lambda: read("modeldata", "credit_data"),
}

MIXED = {
    "churn": lambda: read("modeldata", "mlc_churn"),
    "houses": lambda: read("Stat2Data", "GrinnellHouses", "Address", "LotSize"),
    "pizzas": lambda: read("gt", "pizzaplace")[["name", "size", "type", "price"]],
}
FRESH_MIXED = {
    "wages": lambda: read("AER", "CPS1988"),
    "cards": lambda: read("AER", "CreditCard"),
    "computers": lambda: read("Ecdat", "Computers"),
    "saratoga": lambda: read("mosaicData", "SaratogaHouses"),
    "juice": lambda: read("ISLR", "OJ"),
    "staff": lambda: read("modeldata", "attrition"),
}


def as_numbers(frame, like):
    """For the peers and the judge: a label is its rank by frequency, and a gap lies below all."""
    columns = []
    for name, own in like.items():
        if pd.api.types.is_numeric_dtype(own):
            columns.append(frame[name].astype(float).fillna(own.min() - 1))
        else:
            columns.append(own.value_counts().index.get_indexer(frame[name]))
    return np.column_stack(columns).astype(float)


def normal_scores(rows, rng):
    """Ties are broken at random."""
    order = rng.permutation(len(rows))
    ranks = stats.rankdata(rows[order], "ordinal", axis=0)[order.argsort()]
    return special.ndtri((ranks - 0.5) / len(rows))


def from_scores(scores, train):
    pairs = zip(train.T, special.ndtr(scores).T, strict=True)
    return np.column_stack([np.quantile(own, at, method="inverted_cdf") for own, at in pairs])


def mixture(scores):
    from sklearn.mixture import GaussianMixture

    cut, counts = int(0.85 * len(scores)), (1, 2, 3, 5, 8, 12, 20, 30)
    fits = {k: GaussianMixture(k, reg_covar=1e-5, random_state=0).fit(scores[:cut]) for k in counts}
    best = max(counts, key=lambda k: fits[k].score(scores[cut:]))
    fitted = GaussianMixture(best, reg_covar=1e-5, random_state=0).fit(scores)
    return lambda size: np.random.default_rng(0).permutation(fitted.sample(3 * size)[0])


def flow(scores, patience=20):
    import torch
    import zuko

    torch.manual_seed(0)
    rows, cut = torch.tensor(scores, dtype=torch.float32), int(0.85 * len(scores))
    model = zuko.flows.NSF(rows.shape[1], transforms=3, hidden_features=(128, 128))
    optimiser, best = torch.optim.Adam(model.parameters(), 1e-3), (np.inf, 0, None)
    for epoch in range(1000):
        for batch in rows[:cut][torch.randperm(cut)].split(128):
            optimiser.zero_grad()
            (-model().log_prob(batch).mean()).backward()
            optimiser.step()
        with torch.no_grad():
            loss = -model().log_prob(rows[cut:]).mean().item()
        if loss < best[0]:
            best = loss, epoch, copy.deepcopy(model)
        if epoch - best[1] >= patience:
            break
    return lambda size: best[2]().sample((3 * size,)).numpy().astype(float)


def sequential_cart(train, size):
    """Each column takes the value of a random training row in its leaf, as in synthpop."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    rng, codes = np.random.default_rng(0), as_numbers(train, train)
    donors = rng.integers(len(train), size=(size, 1))
    for j in range(1, train.shape[1]):
        is_label = train.dtypes.iloc[j] == "category"
        tree = DecisionTreeClassifier if is_label else DecisionTreeRegressor
        tree = tree(min_samples_leaf=5, random_state=0).fit(codes[:, :j], codes[:, j])
        leaves, drawn = tree.apply(codes[:, :j]), tree.apply(codes[donors, np.arange(j)])
        donors = np.c_[donors, [rng.choice(np.flatnonzero(leaves == leaf)) for leaf in drawn]]
    return pd.DataFrame(
        {name: own.array[donors[:, j]] for j, (name, own) in enumerate(train.items())}
    )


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


def halves(frame):
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))]
    return frame[: len(frame) // 2][:5000], frame[len(frame) // 2 :][:2500]


def report(tables):
    times = "fit, s", "the flow's", "the mixture's"
    print_header("table", "flatrank", "flow", "mixture", "less the best", *times, "nearness")
    gaps = []
    for name, load in tables.items():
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
    print(f"mean: {np.mean(gaps):+.3f}")


def report_mixed(tables):
    print_header("table", "flatrank", "CART", "less CART", "fit, s", "nearness", "CART's")
    gaps = []
    for name, load in tables.items():
        frame = load().dropna().sample(frac=1, random_state=0).head(6000)
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
        own, held = frame[: len(frame) // 2], frame[len(frame) // 2 :]
        model, seconds = timed(fr.fit, own, rng=0)
        every = model.sample_frame(len(held), rng=1), sequential_cart(own, len(held))
        found = [frame_auc(draws, held) for draws in every]
        gaps.append(found[0] - found[1])
        near = (nearness(*(as_numbers(t, frame) for t in (draws, own, held))) for draws in every)
        cells = *(f"{value:.3f}" for value in found), f"{gaps[-1]:+.3f}", f"{seconds:.1f}"
        print_row(name, *cells, *(f"{value:.2f}" for value in near))
    print(f"mean: {np.mean(gaps):+.3f}")


def report_extremes():
    """Pairs of columns that are both past their 2% or 98% points, in a t law of 10 columns."""
    print_header("rows", "joint extremes, over the data's", "over the law's")
    rng = np.random.default_rng(0)
    law = stats.multivariate_t(shape=0.5 + 0.5 * np.eye(10), df=3)

    def rate(rows):
        past = (np.abs(stats.rankdata(rows, axis=0) / (len(rows) + 1) - 0.5) > 0.48).sum(axis=1)
        return np.mean(past * (past - 1))

    for n in (1000, 5000):
        sets = [law.rvs(n, rng) for _ in range(3)]
        drawn = np.mean([rate(fr.fit(y, rng=0).sample(50_000, rng=1)) for y in sets])
        truths = np.mean(list(map(rate, sets))), rate(law.rvs(200_000, rng))
        print_row(f"{n:,}", *(f"{drawn / truth:.2f}" for truth in truths))


def report_scaling():
    import resource

    print_header("rows", "columns", "fit, s", "peak memory, MB")
    rng = np.random.default_rng(0)
    for n, d in ((2000, 5), (20_000, 5), (200_000, 5), (5000, 1000)):
        y = rng.standard_normal((n, d))
        y[:, 1::50] += y[:, :1] ** 2
        seconds = timed(fr.fit, y, rng=0)[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print_row(f"{n:,}", f"{d:,}", f"{seconds:.1f}", peak)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    reports = {
        "suite": lambda: report(SUITE),
        "fresh": lambda: report(FRESH),
        "mixed": lambda: report_mixed(MIXED),
        "fresh-mixed": lambda: report_mixed(FRESH_MIXED),
        "extremes": report_extremes,
        "scaling": report_scaling,
    }
    parser.add_argument("report", choices=list(reports))
    warnings.simplefilter("ignore")
    reports[parser.parse_args().report]()


if __name__ == "__main__":
    main()
