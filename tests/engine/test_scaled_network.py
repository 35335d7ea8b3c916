import pickle

import numpy as np
import pytest

import flatrank as fr
from reference import finite_differences, relative_error

RNG = np.random.default_rng(0)
Y, X = RNG.normal([5e4, -3], [9e3, 1e-3], (999, 2)), RNG.normal(2000, 10, 999)
NET = fr.MLP([2, 4, 2])
SCALED, THETA = NET.scaled_to(Y, X), NET.init(0)
INPUTS = np.column_stack([X[:6], RNG.normal(size=6)])


def centre_and_scale(values):
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    return median, (high - low) / 1.349


def test_it_is_the_plain_network_between_fixed_units(backend):
    (y_centre, y_scale), (x_centre, x_scale) = centre_and_scale(Y), centre_and_scale(X)
    plain = NET(THETA, (INPUTS - [x_centre, 0]) / [x_scale, 1])
    np.testing.assert_allclose(SCALED(THETA, INPUTS, backend=backend), y_centre + y_scale * plain)
    assert NET == fr.MLP([2, 4, 2]) != SCALED == NET.scaled_to(Y, X)


def test_weights_count_as_repeated_rows_in_the_units():
    weights = RNG.integers(3, size=len(Y))
    y, x = Y + 1e6 * (weights == 0)[:, None], X * (1 + (weights == 0))
    repeated = NET.scaled_to(Y.repeat(weights, axis=0), X.repeat(weights))
    found = NET.scaled_to(y, x, weights=weights)(THETA, INPUTS)
    assert (np.abs(found - repeated(THETA, INPUTS)) < 0.02 * Y.std(axis=0)).all()


def test_its_pullback_matches_finite_differences(backend):
    seeds = RNG.normal(size=(6, 2)) / [9e3, 1e-3]
    d_theta, d_inputs = SCALED.vjp(THETA, INPUTS, backend=backend)[1](seeds)
    by_theta = finite_differences(lambda theta: (SCALED(theta, INPUTS) * seeds).sum(), THETA)
    by_inputs = finite_differences(lambda at: (SCALED(THETA, at) * seeds).sum(), INPUTS, 1e-4)
    assert max(relative_error(d_theta, by_theta), relative_error(d_inputs, by_inputs)) < 1e-5


def test_an_output_activation_keeps_its_bounds():
    positive = fr.MLP([1, 4, 1], output_activation="softplus").scaled_to(Y[:, 0])
    assert 0 < positive(positive.init(0), np.linspace(-9, 9)).min() < Y[:, 0].mean()
    bounded = fr.MLP([1, 1], output_activation="sigmoid").scaled_to(RNG.beta(9, 2, 99))
    np.testing.assert_allclose(bounded([99, 0], [-1, 1]).ravel(), [0, 1], atol=1e-9)


@pytest.mark.filterwarnings("ignore:the fit is poor")
def test_its_model_keeps_the_units_when_stored(tmp_path):
    model = fr.to_model(fr.Objective(SCALED, Y, x=X, rng=0), THETA)
    draws = model.sample(2000, X[:2], rng=0)
    direct = SCALED(THETA, np.column_stack([np.full(2000, X[1]), RNG.normal(size=2000)]))
    assert (abs(draws[1].mean(0) - direct.mean(0)) < 0.15 * direct.std(0)).all()
    model.save(tmp_path / "model")
    for copy in (fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.net == SCALED
        assert np.array_equal(copy.sample(2000, X[:2], rng=0), draws)


@pytest.mark.filterwarnings("ignore:the fit is poor")
def test_fit_standardises_for_itself():
    y, net = Y[:, 0], fr.MLP([1, 6, 1])
    found, expected = (fr.fit(y, rng=0, net=own, steps=20) for own in (net.scaled_to(y), net))
    assert np.array_equal(found.theta, expected.theta)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((X,), "y has 1 columns"), ((Y, np.ones((9, 3))), "x has 3 columns"), ((Y, [np.nan]), "NaN")],
)
def test_data_that_do_not_suit_it_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        NET.scaled_to(*arguments)
