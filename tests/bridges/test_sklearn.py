import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from flatrank.sklearn import RankRegressor, crps_scorer

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (400, 2))
Y = np.sin(2 * X[:, 0]) + 0.2 * RNG.standard_normal(400)


@pytest.mark.slow
@parametrize_with_checks([RankRegressor(steps=10)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_prefers_the_lower_crps():
    pipeline = make_pipeline(StandardScaler(), RankRegressor(random_state=0))
    grid = {"rankregressor__steps": [0, 200]}
    search = GridSearchCV(pipeline, grid, scoring=crps_scorer, cv=2).fit(X, Y)
    assert search.best_params_ == {"rankregressor__steps": 200}
    assert crps_scorer(search, X, Y) == pytest.approx(-0.2 / np.sqrt(np.pi), rel=0.15)


def test_a_clone_gives_the_same_distribution():
    one = RankRegressor(steps=50, random_state=0, bounds=(-3, 3)).fit(X, Y)
    other = clone(one).fit(X, Y)
    assert np.array_equal(one.sample(X, 3, 0), other.sample(X, 3, 0))
    np.testing.assert_allclose(one.predict_quantiles(X, [0.05, 0.95]).T, one.predict_interval(X))


def test_a_weighted_search_scores_with_the_weights():
    from sklearn.model_selection import GridSearchCV, KFold

    rng = np.random.default_rng(0)
    x, weights = rng.uniform(size=(200, 1)), np.arange(200) % 2
    y = np.where(weights, rng.normal(size=200), 1000)
    search = GridSearchCV(
        RankRegressor(random_state=0), {"steps": [5]}, scoring=crps_scorer, cv=KFold(2)
    )
    assert -0.8 < search.fit(x, y, sample_weight=weights).best_score_ < -0.4
