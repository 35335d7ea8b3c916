"""`check` crosses the ranks with x: ranks can be flat over all rows and wrong on each."""

import numpy as np
import pytest

import flatrank as fr

R = np.random.default_rng


def rows(n, seed):
    """Three inputs that do nothing, and a flag that is rarely set."""
    return np.column_stack([R(seed).normal(size=(n, 3)), R(seed + 1).random(n) < 0.06])


def standard_normal():
    y = R(0).normal(size=500)
    return fr.to_model(fr.Objective(fr.MLP([5, 1]), y, x=rows(500, 1)), [0, 0, 0, 0, 1, 0])


@pytest.mark.parametrize(
    "law",
    [
        lambda x, z: 0.6 * x[:, 1] + 0.8 * z,
        lambda x, z: 0.85 * np.sin(4 * x[:, 2]) + 0.8 * z,
        lambda x, z: z * np.exp(0.4 * x[:, 0] - 0.1),
        lambda x, z: z + 1.5 * x[:, 3] - 0.1,
    ],
    ids=["slope", "wave", "spread", "rare flag"],
)
def test_an_ignored_effect_is_rejected(law):
    x = rows(1000, 5)
    check = standard_normal().check(law(x, R(7).normal(size=1000)), x, rng=0)
    assert check.pvalue < 1e-6


def test_a_right_model_is_rejected_no_more_than_its_level_allows():
    model = standard_normal()
    checks = [
        model.check(R(s).normal(size=200), rows(200, 999 + s), rng=s + 500) for s in range(200)
    ]
    assert 0.005 < np.mean([check.pvalue < 0.05 for check in checks]) < 0.09
    assert np.mean([check.misfit is not None for check in checks]) < 0.03


def test_a_fit_that_saw_x_shuffled_is_rejected_and_says_where():
    x = R(0).normal(size=1300)
    y = 2 * x + R(1).normal(size=1300)
    check = fr.fit(y[:1000], R(2).permutation(x[:1000]), rng=0).check(y[1000:], x[1000:], rng=0)
    assert (check.pvalue < 1e-9, "x's input 0" in check.misfit) == (True, True)
