import numpy as np
import pytest
from scipy import stats

import reference
from flatrank._backends import select_backend
from flatrank._backends.operands import Law, Stream
from flatrank._engine.noise import lattice_steps

LAWS = {
    Law.UNIFORM: stats.uniform,
    Law.NORMAL: stats.norm,
    Law.LOGISTIC: stats.logistic,
    Law.LAPLACE: stats.laplace,
}


def test_reference_philox_gives_the_published_answers():
    assert list(reference.philox([0] * 4, 0)) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    ones = reference.philox([2**32 - 1] * 4, 2**64 - 1)
    assert list(ones) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


@pytest.mark.parametrize("first_row", [0, 2**32 - 100])
@pytest.mark.parametrize("law", LAWS, ids=lambda law: law.name)
def test_noise_is_the_quantile_of_philox(backend, dtype, law, first_row):
    kernels, key = select_backend(backend, None), 0xFEDCBA9876543210
    with kernels.active():
        out = kernels.xp.empty((6, 1001), dtype)
        kernels.fill_noise(out, law, key, Stream.JITTER, first_row)
        found = kernels.to_host(out)
    expected = LAWS[law].ppf(reference.keyed_uniforms(key, 1, 6, 1001, first_row))
    tolerance = {"float32": 1e-6, "float64": 1e-10}[dtype]
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("columns", [1, 2, 6])
def test_a_pool_is_stratified_and_its_other_columns_a_lattice(backend, dtype, columns):
    kernels, steps = select_backend(backend, None), lattice_steps(columns - 1)
    with kernels.active():
        out = kernels.xp.empty((columns, 333), dtype)
        kernels.fill_pool(out, Law.NORMAL, 2**63 + 5, steps)
        found = stats.norm.cdf(kernels.to_host(out))
    expected = reference.pool_uniforms(2**63 + 5, steps, 333)
    np.testing.assert_allclose(found, expected, rtol=0, atol={"float32": 1e-6}.get(dtype, 1e-10))
    assert np.array_equal(np.floor(333 * expected[0]), np.arange(333))
    assert max(stats.kstest(column, "uniform").statistic for column in found) < 0.025
