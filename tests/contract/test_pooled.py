import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import flatrank as fr
import reference
from flatrank._backends import select_backend
from reference import finite_differences, relative_error
from support import TOLERANCE, mixture, random_theta


def check_soft_rank(values, pool, temperature, backend):
    ranks, pullback = fr.soft_rank.vjp(values, pool, temperature, backend=backend)
    d_ranks = np.cos(np.arange(len(values)))
    expected, slopes = reference.soft_rank(values, pool, temperature)
    truths = (expected, d_ranks * slopes.sum(1), -d_ranks @ slopes)
    for found, truth in zip((ranks, *pullback(d_ranks)), truths, strict=True):
        assert found.dtype == values.dtype
        tolerance = TOLERANCE[found.dtype.name]
        np.testing.assert_allclose(found, truth, rtol=tolerance, atol=tolerance * 1e-2)
    assert np.array_equal(ranks, fr.soft_rank(values, pool, temperature, backend=backend))


@pytest.mark.parametrize("sizes", [(1, 1), (7, 65), (65, 7), (2100, 300), (50, 2500)], ids=str)
@pytest.mark.parametrize("temperature", [1e-3, 0.1, 100])
def test_soft_rank_matches_all_pairs(backend, dtype, sizes, temperature):
    rng = np.random.default_rng(0)
    check_soft_rank(*(rng.standard_normal(n).astype(dtype) for n in sizes), temperature, backend)


@given(*[st.lists(st.integers(-3, 3), min_size=1, max_size=40)] * 2, st.sampled_from([0.01, 1]))
def test_soft_rank_handles_ties(backend, values, pool, temperature):
    check_soft_rank(np.array(values, float), np.array(pool, float), temperature, backend)


def test_cold_soft_rank_is_the_mid_rank_in_any_shape(backend):
    found = fr.soft_rank([[-1e300, 0], [1, 1e300]], [0, 1, 1, 1e4], 1e-300, backend=backend)
    assert found.tolist() == [[0, 0.125], [0.5, 1]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "m", "k"), [(1, 5, 2), (7, 65, 1), (65, 7, 7), (1500, 300, 64), (60, 1024, 1024)]
)
@pytest.mark.parametrize("dual", [False, True])
def test_loss_matches_all_pairs(backend, dtype, n, m, k, dual):
    rng = np.random.default_rng(1)
    samples, y = rng.normal(0.3, 1.2, m).astype(dtype), rng.standard_normal(n).astype(dtype)
    loss = fr.PooledRankLoss(k, 0.1, dual=dual)
    found = (
        *loss.value_and_grad(samples, y, 2, backend=backend),
        loss.histogram(samples, y, 2, backend=backend),
    )
    noise = reference.jitter(2, m if dual else n, stats.laplace)
    assert (found[1].shape, found[1].dtype) == (samples.shape, dtype)
    for one, truth in zip(
        found, reference.pooled_loss(samples, y, k, 0.1, noise, dual), strict=True
    ):
        assert relative_error(one, truth) < TOLERANCE[dtype]


@pytest.mark.parametrize("dual", [False, True])
def test_gradient_matches_finite_differences(backend, dual):
    samples, y = np.random.default_rng(2).standard_normal((2, 9))
    loss = fr.PooledRankLoss(4, 0.3, dual=dual)
    expected = finite_differences(lambda g: loss(g, y, 0, backend=backend), samples)
    assert relative_error(loss.value_and_grad(samples, y, 0, backend=backend)[1], expected) < 1e-6


@pytest.mark.parametrize("temperature", [1e-4, 0.5, 20])
def test_perfect_pool_has_flat_histogram_at_any_temperature(backend, temperature):
    law = stats.poisson(2)
    y, pool = law.rvs(5000, random_state=0), law.ppf((np.arange(2000) + 0.5) / 2000)
    counts = fr.PooledRankLoss(8, temperature).histogram(pool, y, 0, backend=backend)
    assert stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("chunk_rows", [2**18, 100])
@pytest.mark.parametrize("dual", [False, True])
def test_objective_matches_the_reference(backend, dtype, dual, chunk_rows, monkeypatch):
    kind = type(select_backend(backend, None))
    monkeypatch.setattr(kind, "chunk_rows", chunk_rows)
    monkeypatch.setattr(kind, "kept_bytes", 0)
    net, y = fr.MLP([1, 7, 1], dtype=dtype), (1.5 + mixture(350)).astype(dtype)
    theta, loss = random_theta(net, np.random.default_rng(0)), fr.PooledRankLoss(16, 0.1, dual=dual)
    pool = stats.norm.ppf(reference.pool_uniforms(reference.key_of(3), (), 50)).T
    noise = reference.jitter(3, 50 if dual else 350, stats.laplace)

    def formula(samples):
        return reference.pooled_loss(samples.ravel(), y, 16, 0.1, noise, dual)

    expected = reference.objective(net, theta, formula, pool[None])
    for options in ({"draws": 50}, {"draws": 50, "noise": stats.norm}, {"noise": pool}):
        found = fr.Objective(net, y, loss, rng=3, backend=backend, **options)(theta)
        for one, truth in zip(found, expected, strict=True):
            assert relative_error(one, 10 * truth) < max(TOLERANCE[dtype], 1e-9)
    samples = net(theta, pool)[:, 0]
    direct = loss.value_and_grad(samples, y, 3, backend=backend)[1]
    assert relative_error(direct, formula(samples)[1]) < TOLERANCE[dtype]


def test_the_gradient_of_a_pool_smaller_than_k_is_refused_as_biased():
    with pytest.raises(ValueError, match=r"at least k = 64, not 32.*RankMoments"):
        fr.PooledRankLoss().value_and_grad(np.arange(32), np.arange(32))
