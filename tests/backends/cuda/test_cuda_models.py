"""`fit` and sampling on the CUDA backend."""

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
from support import mixture, mixture_cdf

pytestmark = pytest.mark.usefixtures("cupy")
QUICK = {"rng": 0, "draws": 128, "loss": fr.PooledRankLoss(16)}


def test_fit_on_cuda_trains_a_network_from_a_cupy_array(cupy):
    options = {"net": fr.MLP([1, 10, 1], dtype="float32"), "learning_rate": 0.05, **QUICK}
    y = mixture(300)
    model = fr.fit(cupy.asarray(y), steps=120, **options)
    assert model.history[-20:].mean() < 0.3 * model.history[:5].mean()
    assert stats.kstest(model.sample(5000, rng=1), mixture_cdf).statistic < 0.08
    on_cpu = fr.fit(y, steps=120, **options)
    np.testing.assert_allclose(model.history[:10], on_cpu.history[:10], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:the fit is poor")
@pytest.mark.parametrize("columns", [1, 2])
@pytest.mark.parametrize(("trained", "sampled"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_trained_on_one_backend_samples_on_the_other(tmp_path, trained, sampled, columns):
    y = np.column_stack([mixture(100, seed) for seed in range(columns)])
    model = fr.fit(y, steps=3, backend=trained, **QUICK)
    model.save(tmp_path / "model")
    found = fr.load(tmp_path / "model").sample(300, rng=1, backend=sampled)
    assert type(found) is np.ndarray
    np.testing.assert_allclose(found, model.sample(300, rng=1, backend=trained), atol=1e-3)
