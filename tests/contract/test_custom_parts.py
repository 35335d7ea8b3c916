import numpy as np
import pytest

import flatrank as fr
import reference
from flatrank._backends import select_backend
from reference import finite_differences, relative_error
from support import TOLERANCE, as_custom, mean_gap

RNG = np.random.default_rng(0)
Y, X, WEIGHTS = RNG.standard_normal((37, 2)), RNG.random(37), RNG.random(37)
SAMPLES = RNG.normal(0.3, 1.2, (37, 4))
CASES = {
    "plain": (Y[:, 0], {}),
    "x and weights": (Y[:, 0], {"x": X, "weights": WEIGHTS, "loss": fr.BumpLoss(3, 0.4)}),
    "pooled": (Y[:, 0], {"loss": fr.PooledRankLoss(5) + 2 * fr.PooledRankLoss(3, dual=True)}),
    "sliced": (Y, {"loss": fr.Sliced(fr.RankLoss() + 3 * fr.BumpLoss(), 3), "x": X}),
    "sliced pool": (Y, {"loss": fr.Sliced(fr.PooledRankLoss(4), 2), "weights": WEIGHTS}),
}


@pytest.fixture(params=["one chunk", "several"])
def chunks(request, backend, monkeypatch):
    if request.param == "several":
        kind = type(select_backend(backend, None))
        monkeypatch.setattr(kind, "chunk_rows", 60)
        monkeypatch.setattr(kind, "kept_bytes", 0)


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("case", CASES)
def test_a_wrapped_network_gives_the_built_in_gradient_and_steps(backend, case):
    y, options = CASES[case]
    net = fr.MLP([2, 3, y.ndim])

    def results(generator):
        objective = fr.Objective(generator, y, draws=6, rng=0, backend=backend, **options)
        trained = fr.minimize(objective, net.init(0), steps=3, batch_size=16)
        return (*objective(net.init(0)), trained.history)

    for found, expected in zip(results(as_custom(net)), results(net), strict=True):
        assert relative_error(found, expected) < 1e-12


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("case", CASES)
def test_residuals_and_their_jacobian_give_the_value_and_the_gradient(backend, case):
    y, options = CASES[case]
    net = fr.MLP([2, 2, y.ndim])
    objective, theta = fr.Objective(net, y, draws=6, rng=0, backend=backend, **options), net.init(0)
    (value, gradient), residuals = objective(theta), objective.residuals(theta)
    jacobian, direction = objective.jacobian(theta), np.sin(np.arange(net.n_params) + 1)
    assert residuals @ residuals == pytest.approx(value, rel=1e-12)
    assert relative_error(2 * residuals @ jacobian, gradient) < 1e-10
    ahead, behind = (objective.residuals(theta + h * direction) for h in (1e-6, -1e-6))
    assert relative_error(jacobian @ direction, (ahead - behind) / 2e-6) < 1e-6


def test_a_score_of_ones_own_on_the_histogram_matches_the_reference(backend, dtype):
    def entropy(counts):
        return counts @ np.log(counts), np.log(counts) + 1

    samples, y = SAMPLES.astype(dtype), Y[:, 0].astype(dtype)
    _, expected, truth = reference.rank_loss(
        samples, y, 0.3, reference.jitter(0, 37), 5 * WEIGHTS, entropy
    )
    loss = fr.RankLoss(0.3)
    counts, pullback = loss.histogram_vjp(samples, y, 0, weights=5 * WEIGHTS, backend=backend)
    samples[:] = y[:] = 0  # the pullback has its own
    assert relative_error(counts, truth) < TOLERANCE[dtype]
    for _ in range(2):
        assert relative_error(pullback(entropy(counts)[1]), expected) < TOLERANCE[dtype]


@pytest.mark.parametrize("loss", [fr.BumpLoss(3, 0.4), fr.PooledRankLoss(4)], ids=repr)
def test_a_histograms_pullback_matches_finite_differences(backend, loss):
    samples = SAMPLES[:5] if isinstance(loss, fr.BumpLoss) else SAMPLES[:9, 0]
    seeds = np.array([0, 1, -2, 0.5, 0])
    found = loss.histogram_vjp(samples, Y[:5, 0], 0, backend=backend)[1](seeds)
    slopes = finite_differences(lambda g: loss.histogram(g, Y[:5, 0], 0) @ seeds, samples)
    assert relative_error(found, slopes) < 1e-6


@pytest.mark.usefixtures("chunks")
@pytest.mark.parametrize("sliced", [False, True])
def test_a_wrapped_loss_gives_the_built_in_gradient(backend, dtype, sliced):
    def score(samples, y, weights):
        return fr.EnergyScore().value_and_grad(samples, y, weights=weights)

    net, rank = fr.MLP([2, 3, 2], dtype=dtype), fr.Sliced(fr.RankLoss(), 2)
    found, expected = (
        fr.Objective(
            net,
            Y,
            3 * (fr.Sliced(own, 3) if sliced else own) + rank,
            x=X,
            weights=WEIGHTS,
            rng=0,
            backend=backend,
        )(net.init(0))
        for own in (fr.CustomLoss(score), fr.EnergyScore())
    )
    for one, truth in zip(found, expected, strict=True):
        assert relative_error(one, truth) < TOLERANCE[dtype]


@pytest.mark.parametrize("beside", [fr.RankLoss(), fr.PooledRankLoss(4)], ids=repr)
def test_a_custom_loss_in_a_sum_matches_finite_differences(backend, beside):
    net, loss = fr.MLP([1, 2, 1]), fr.CustomLoss(mean_gap) + 2 * beside
    objective = fr.Objective(net, Y[:, 0], loss, 8, rng=0, backend=backend)
    slopes = finite_differences(objective.value, net.init(0))
    assert relative_error(objective(net.init(0))[1], slopes) < 1e-6


def test_functions_get_cuda_arrays_if_the_data_are(cupy):
    seen = []

    def shift(theta, z):
        seen.extend([theta, z])
        return z + theta[0], lambda d_out: seen.append(d_out) or [d_out.sum()]

    def gap(samples, y):
        seen.extend([samples, y])
        return mean_gap(samples, y)

    parts = {"net": fr.CustomGenerator(shift, 1), "loss": fr.CustomLoss(gap), "rng": 0}
    found = fr.Objective(y=cupy.asarray(X), **parts)([2.0])
    assert len(seen) >= 5
    assert {type(array) for array in seen} == {cupy.ndarray}
    assert relative_error(found[1], fr.Objective(y=X, **parts)([2.0])[1]) < 1e-12
