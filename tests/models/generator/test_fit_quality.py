import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import flatrank as fr
from support import mixture, mixture_cdf, run_python

pytestmark = pytest.mark.slow


def draw(law, n, seed=0):
    return law.rvs(n, random_state=np.random.default_rng(seed))


def blend(*parts):
    """A sampler and the cdf of an equal mixture."""

    def sample(n, seed):
        rng = np.random.default_rng(seed)
        return np.choose(
            rng.integers(len(parts), size=n), [p.rvs(n, random_state=rng) for p in parts]
        )

    return sample, lambda v: np.mean([part.cdf(v) for part in parts], axis=0)


SHAPES = {
    "normal far from 0": blend(stats.norm(23, 1)),
    "narrow normal": blend(stats.norm(0, 0.01)),
    "uniform": blend(stats.uniform(-2, 4)),
    "cauchy": blend(stats.cauchy(1, 2)),
    "pareto": blend(stats.pareto(1)),
    "skewed": blend(stats.gamma(0.2)),
    "left-skewed": blend(stats.weibull_max(0.7)),
    "u-shaped": blend(stats.beta(0.3, 0.3)),
    "spike": blend(stats.norm(), stats.norm(), stats.norm(0.5, 1e-3)),
    "gap and edge": blend(stats.norm(-5, 2), stats.pareto(5)),
    "far apart": blend(stats.norm(), stats.norm(1e4)),
    "many modes": blend(*(stats.norm(centre, 0.1) for centre in range(8))),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_fit_is_about_as_close_to_the_truth_as_the_sample_or_closer(shape):
    (sample, cdf), ratios = SHAPES[shape], []
    for seed in range(12):
        y = sample(1000, seed)
        grid = sample(20_000, 100 + seed)
        distance = np.abs(fr.fit(y, rng=seed).cdf(grid) - cdf(grid)).max()
        ratios.append(distance / stats.kstest(y, cdf).statistic)
    assert stats.gmean(ratios) < 1.1


@pytest.mark.parametrize("shape", SHAPES)
def test_more_data_helps(shape):
    sample, cdf = SHAPES[shape]
    model, grid = fr.fit(sample(100_000, 0), rng=0), sample(20_000, 1)
    assert np.abs(model.cdf(grid) - cdf(grid)).max() < 0.005
    assert model.net.n_params < 600  # weights, not a table


@pytest.mark.parametrize("law", [stats.cauchy(1, 2), stats.pareto(1)], ids=["cauchy", "pareto"])
def test_heavy_tails_reach_past_the_data(law):
    levels = [0.999, 0.99999]
    models = [fr.fit(draw(law, 10_000, seed), rng=0) for seed in range(5)]
    near, far = np.median([model.quantile(levels) for model in models], axis=0) / law.ppf(levels)
    assert 0.5 < near < 2
    assert 0.25 < far < 4


def test_light_tails_stay_light():
    tops = [fr.fit(draw(stats.norm(), 2000, seed), rng=0).quantile(1 - 1e-5) for seed in range(5)]
    assert 3.5 < np.median(tops) < 6  # the truth is 4.3


ANGLES = np.arange(8) * np.pi / 4
RING = 2.5 * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)])
GRID = 2.0 * np.array([(i, j) for i in range(5) for j in range(5)])


@pytest.mark.parametrize("centres", [RING, GRID], ids=["ring", "grid"])
def test_every_mode_in_two_dimensions_gets_its_share(centres):
    rng = np.random.default_rng(0)
    y = rng.normal(centres[rng.integers(len(centres), size=10_000)], 0.15)
    distances = cdist(fr.fit(y, rng=0).sample(20_000, rng=0), centres)
    near = distances.min(axis=1) < 0.45
    assert near.mean() > 0.95
    assert np.bincount(distances.argmin(axis=1)[near]).min() * len(centres) > 0.7 * len(near)
    assert np.sqrt((distances.min(axis=1)[near] ** 2).mean() / 2) == pytest.approx(0.15, rel=0.1)


def test_a_curved_dependence_is_learned():
    a, b = np.random.default_rng(0).standard_normal((2, 2000))
    first, second = fr.fit(np.column_stack([a, a**2 + 0.3 * b]), rng=0).sample(5000, rng=0).T
    assert (np.abs(second - first**2) < 0.6).mean() > 0.85  # the truth is 0.95


def test_correlations_and_tails_survive_in_mixed_units():
    rng = np.random.default_rng(0)
    z = rng.multivariate_normal(np.zeros(3), [[1, 0.99, 0], [0.99, 1, 0], [0, 0, 1]], 3000)
    y = np.column_stack(
        [1e-4 * z[:, 0], 1e5 * z[:, 1] + 1e7, stats.cauchy.ppf(stats.norm.cdf(z[:, 2]))]
    )
    draws = fr.fit(y, rng=0).sample(50_000, rng=0)
    np.testing.assert_allclose(stats.spearmanr(draws)[0], stats.spearmanr(y)[0], atol=0.03)
    assert stats.spearmanr(draws)[0][0, 1] == pytest.approx(0.989, abs=0.004)
    assert 0.3 < np.quantile(draws[:, 2], 0.999) / stats.cauchy.ppf(0.999) < 3


@pytest.mark.parametrize(
    "options",
    [
        {"net": fr.MLP([1, 10, 1])},
        {"net": fr.MLP([3, 16, 16, 1], "silu", dtype="float32")},
        {"loss": fr.RankLoss()},
        {"loss": fr.EnergyScore() + 30 * fr.RankLoss(), "draws": 4},
        {"loss": fr.PooledRankLoss(32, dual=True)},
        {"noise": stats.genpareto(0.1)},
        {"noise": stats.t(3), "net": fr.MLP([1, 16, 1], "softplus")},
        {"grow_k": True},
        {"grow_k": True, "net": fr.MLP([1, 10, 1]), "loss": fr.RankLoss(), "draws": 16},
    ],
    ids=lambda options: "+".join(options),
)
def test_overrides_still_learn(options):
    model = fr.fit(mixture(3000), rng=0, **options)
    assert "net" not in options or model.net == options["net"]
    assert stats.kstest(model.sample(20_000, rng=0), mixture_cdf).statistic < 0.04


def test_overrides_work_in_two_dimensions():
    y = np.random.default_rng(0).multivariate_normal([5, 0], [[1, 0.8], [0.8, 1]], 1000)
    model = fr.fit(y, rng=0, net=fr.MLP([2, 16, 2]), loss=fr.RankLoss(), steps=400)
    np.testing.assert_allclose(np.cov(model.sample(5000, rng=0).T), np.cov(y.T), atol=0.15)


def test_ten_million_points_need_under_a_gigabyte():
    output = run_python("""
        import resource, sys, numpy as np, flatrank as fr
        def peak():
            unit = 1 if sys.platform == "darwin" else 1024
            return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        y = np.random.default_rng(0).standard_normal(10_000_000)
        before = peak()
        print(fr.fit(y, rng=0).cdf(1), peak() - before)
    """)
    probability, growth = map(float, output.split())
    assert probability == pytest.approx(stats.norm.cdf(1), abs=1e-3)
    assert growth < 1e9
