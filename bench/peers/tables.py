"""Peers for whole tables. The flow and the tuned mixture work on normal scores."""

import copy

import numpy as np
import pandas as pd
from scipy import special, stats

from ..scores import as_numbers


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


def best_mixture(y):
    """scikit-learn's Gaussian mixture of 1 to 10 parts with the lowest BIC."""
    from sklearn.mixture import GaussianMixture

    rows = y.reshape(len(y), -1)
    fits = (GaussianMixture(parts, random_state=0).fit(rows) for parts in range(1, 11))
    return min(fits, key=lambda fit: fit.bic(rows))


def sample_mixture(fitted, size):
    return np.random.default_rng(0).permutation(fitted.sample(size)[0])
