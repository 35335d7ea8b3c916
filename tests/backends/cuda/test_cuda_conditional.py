"""Conditional models and forecasters on the CUDA backend, against the CPU's with the same seed."""

import numpy as np
import pytest

import flatrank as fr

pytestmark = pytest.mark.usefixtures("cupy")
RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, 60)
Y = np.sin(2 * X) + 0.3 * RNG.standard_normal(60)


def test_a_conditional_model_trains_and_samples_on_cuda(cupy):
    options = {"rng": 0, "steps": 3}
    model, on_cpu = fr.fit(cupy.asarray(Y), cupy.asarray(X), **options), fr.fit(Y, X, **options)
    np.testing.assert_allclose(model.history, on_cpu.history, rtol=1e-3)
    draws = model.sample(7, cupy.asarray(X[:5]), rng=1)
    assert isinstance(draws, cupy.ndarray)
    np.testing.assert_allclose(draws.get(), model.sample(7, X[:5], rng=1), atol=1e-3)


def test_a_forecaster_trains_and_samples_on_cuda():
    series = np.cumsum(Y)
    forecaster = fr.fit_forecaster(series, 3, rng=0, lags=2, steps=3, backend="cuda")
    paths = [forecaster.sample(7, series, rng=1, backend=name) for name in ("cuda", "cpu")]
    assert paths[0].shape == (3, 7)
    np.testing.assert_allclose(*paths, atol=1e-3)
