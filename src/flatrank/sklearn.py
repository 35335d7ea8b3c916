"""A scikit-learn regressor around `fit`. Needs the sklearn extra."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._core import Array, Seed, real_array
from ._distributions import parts_of
from ._fitting import fit
from ._losses import EnergyScore

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data
except ImportError as error:
    raise ImportError("flatrank.sklearn needs flatrank's `sklearn` extra") from error

__all__ = ["RankRegressor", "crps_scorer"]

SCORED_DRAWS = 200
_NUMERIC = {"accept_sparse": ["csr", "csc", "coo"], "ensure_all_finite": "allow-nan"}


class RankRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Learns the whole distribution of y given X. `predict` gives its mean.

    The parameters are those of `flatrank.fit`, with `random_state` for `rng`. X may have
    gaps, text and dates, or be sparse. The fitted flatrank model is `model_`.

    Examples
    --------
    >>> X = rng.uniform(size=(200, 2))
    >>> regressor = RankRegressor(random_state=0).fit(X, X[:, 0] + 0.1 * rng.normal(size=200))
    >>> regressor.predict_quantiles(X[:5], [0.1, 0.9]).shape
    (5, 2)
    """

    def __init__(
        self,
        *,
        bounds: Any = None,
        whole_numbers: Any = None,
        loss: Any = None,
        draws: int | None = None,
        steps: int | None = None,
        learning_rate: float | None = None,
        random_state: Seed = None,
        backend: str | None = None,
        threads: int | None = None,
    ) -> None:
        self.bounds = bounds
        self.whole_numbers = whole_numbers
        self.loss = loss
        self.draws = draws
        self.steps = steps
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.backend = backend
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: Any = None
    ) -> Self:
        """X is (n, columns), y is (n,) or (n, d), and the other two are (n,)."""
        # scikit-learn's errors come first. It would pass masked entries, text and dates in y.
        numbers = np.zeros((len(X), 1)) if _has_own_types(X) else X  # type: ignore[arg-type]
        options = {"ensure_min_samples": 2, "estimator": self, **_NUMERIC}
        check_X_y(numbers, y, multi_output=True, y_numeric=True, **options)
        options = self.get_params(deep=False) | {"weights": sample_weight, "groups": groups}
        targets = y if hasattr(y, "iloc") else real_array("y", y)  # bounds may use pandas' names
        model = fit(targets, X, options.pop("random_state"), progress=False, **options)
        validate_data(self, X, skip_check_array=True)  # last, so that a refused fit changes nothing
        self.model_ = model
        return self

    def predict(self, X: ArrayLike) -> Array:
        """The mean: (len(X),), with a last axis for several targets."""
        X = self._validate(X)
        return self.model_.mean(X)

    def predict_quantiles(self, X: ArrayLike, q: ArrayLike) -> Array:
        """`(len(X), *q.shape)`, with a last axis for several targets."""
        X = self._validate(X)
        return self.model_.quantile(q, X)

    def predict_interval(self, X: ArrayLike, level: float = 0.9) -> tuple[Array, Array]:
        """The central interval's two ends, each shaped like `predict`'s result."""
        X = self._validate(X)
        return self.model_.interval(level, X)

    def sample(self, X: ArrayLike, size: int = 1, random_state: Seed = None) -> Array:
        """(len(X), size), with a last axis for several targets."""
        X = self._validate(X)
        return self.model_.sample(size, X, random_state, backend=self.backend, threads=self.threads)

    def _validate(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        validate_data(self, X, reset=False, skip_check_array=_has_own_types(X), **_NUMERIC)
        return X


def _has_own_types(X: Any) -> bool:
    """Whether it is for flatrank's reader alone, since scikit-learn's would refuse it."""
    if hasattr(X, "columns"):
        return True
    array = np.asarray(X, object) if isinstance(X, list) else X
    kind = getattr(getattr(array, "dtype", None), "kind", "f")
    has_text = kind == "O" and any(isinstance(value, str) for value in array.flat)
    return (kind in "UMm" or has_text) and array.ndim == 2


def crps_scorer(
    estimator: Any, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Minus the mean CRPS, or energy score for several targets: for `scoring=`, higher is better.

    The estimator is a `RankRegressor`, or a pipeline or a fitted search that ends in one.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> X, y = rng.uniform(size=(200, 2)), rng.normal(size=200)
    >>> cross_val_score(RankRegressor(steps=50), X, y, scoring=crps_scorer, cv=2).shape
    (2,)
    """
    while not isinstance(estimator, RankRegressor):
        if isinstance(estimator, Pipeline):
            X = estimator[:-1].transform(X) if len(estimator) > 1 else X
            estimator = estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            raise TypeError(f"crps_scorer needs a RankRegressor, not {type(estimator).__name__}")
    layout = parts_of(estimator.model_)[0]
    draws, observed = estimator.sample(X, SCORED_DRAWS, 0), layout.read("y", y)
    if observed.shape[1] != len(draws):
        raise ValueError(f"X has {len(draws)} rows, but y has {observed.shape[1]}")
    return -float(EnergyScore()(draws, observed.T, weights=sample_weight))
