import numpy as np
import pytest
from scipy import stats

import reference
from flatrank._backends import select_backend
from flatrank._backends.base import Law, Stream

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
