import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flatrank._distributions.transforms.column import ColumnTransform, interval_of
from flatrank._distributions.transforms.curve import Curve
from flatrank._distributions.transforms.warp import Warp
from flatrank._fitting.robust import weighted_quantiles
from flatrank._fitting.transforms.point_masses import tally_values

KNEES = st.sampled_from([np.inf, 4.0, 0.7])


@given(st.sampled_from([-np.inf, -3.0]), st.sampled_from([np.inf, 9.0]), KNEES, KNEES)
def test_a_warp_rises_inverts_and_has_the_slope_of_its_differences(lower, upper, below, above):
    warp, y = Warp(1.0, 2.0, lower, upper, 0.3, 1.5, below, above), np.linspace(-2.99, 8.99, 200)
    t = warp.forward(y)
    assert (np.diff(t) > 0).all()
    assert warp.inverse(t) == pytest.approx(y, abs=1e-9)
    differences = (warp.forward(y + 1e-6) - warp.forward(y - 1e-6)) / 2e-6
    assert warp.slope(y) == pytest.approx(differences, rel=1e-5)


def test_a_curve_runs_straight_past_its_points():
    curve, inputs = Curve(np.array([0.0, 1, 3]), np.array([0.0, 2, 3])), np.array([-1, 0.5, 2, 5])
    assert curve.at(inputs).tolist() == [-2, 1, 2.5, 4]
    assert curve.slope(inputs).tolist() == [2, 2, 0.5, 0.5]
    assert np.array_equal(curve.inverse(curve.at(inputs)), inputs)


def test_a_point_mass_owns_its_interval_and_other_values_own_a_point():
    column = ColumnTransform(Warp(), -np.inf, np.inf, False, False, (2.0,), (2.0,), (0.5,))
    lower, upper = interval_of(column, np.array([1.0, 2, 3]))
    assert lower == pytest.approx([1, 2, 3.5])
    assert upper == pytest.approx([1, 2.5, 3.5])
    assert column.decode(np.array([1, 2.1, 2.4, 3.5])).tolist() == [1, 2, 2, 3]


def test_a_repeated_value_is_a_point_mass_but_rounding_and_copies_make_none():
    y = np.random.default_rng(0).standard_normal(3000)
    found = tally_values(np.append(y, [0.25] * 12), None, (), None)
    assert found.values[found.is_atom].tolist() == [0.25]
    for plain in (y.round(2), y.repeat(3)):
        assert not tally_values(plain, None, (), None).is_atom.any()


def test_weighted_quantiles_are_those_of_repeated_values():
    values, counts, levels = np.arange(5.0), np.array([3, 1, 4, 1, 5]), np.linspace(0.01, 0.99, 37)
    expected = np.quantile(values.repeat(counts), levels, method="inverted_cdf")
    assert np.array_equal(weighted_quantiles(values, counts, levels), expected)
