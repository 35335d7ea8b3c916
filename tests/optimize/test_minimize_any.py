"""`minimize` on plain functions, from earlier results, and its verdict."""

import pickle

import numpy as np
import pytest
from scipy import optimize

import flatrank as fr
import reference
from support import assert_same_bits, mixture_distance, small_problem


def rosenbrock(theta):
    return optimize.rosen(theta), optimize.rosen_der(theta)


def test_adam_on_a_function_matches_the_reference():
    result = fr.minimize(rosenbrock, [0, 2], steps=30, learning_rate=0.1)
    theta, history = reference.adam(rosenbrock, np.array([0.0, 2]), 30, 0.1)
    np.testing.assert_allclose(result.x, theta, rtol=1e-10)
    np.testing.assert_allclose(result.history, history, rtol=1e-10)


@pytest.mark.parametrize(
    ("function", "method"),
    [(rosenbrock, "BFGS"), (rosenbrock, "trust-ncg"), (optimize.rosen, "Nelder-Mead")],
)
def test_scipys_methods_take_a_function(function, method):
    np.testing.assert_allclose(fr.minimize(function, [0, 2], method).x, 1, atol=1e-3)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (optimize.rosen, {}, r"must return \(value, gradient\)"),
        (lambda theta: (1, [1, 2, 3]), {}, r"gradient must have shape \(2,\)"),
        (rosenbrock, {"batch_size": 5}, "batch_size needs an Objective"),
        (fr.RankLoss(), {}, "objective must be"),
    ],
)
def test_a_wrong_function_is_named(function, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fr.minimize(function, [0, 2], **options)


@pytest.mark.parametrize("batch_size", [None, 70])
def test_a_run_in_two_parts_has_the_bits_of_a_whole_one(backend, dtype, batch_size):
    def run(start, steps):
        objective = small_problem(dtype=dtype, backend=backend)[0]
        return fr.minimize(objective, start, "adam", steps, lambda t: 0.1 / (t + 1), batch_size)

    theta = small_problem()[1]
    first = pickle.loads(pickle.dumps(run(theta, 7)))
    whole = run(theta, 12)
    for second in (run(first, 5), run(first, 5)):
        assert_same_bits(*([r.x, r.history, r.moments, r.nit] for r in (second, whole)))


def test_a_run_goes_on_from_what_a_callback_saw_and_from_scipys_result():
    objective, theta = small_problem()
    seen = []
    whole = fr.minimize(objective, theta, steps=6, callback=seen.append)
    assert np.array_equal(fr.minimize(objective, seen[1], steps=4).x, whole.x)
    polished = fr.minimize(objective, whole, "BFGS", 3)
    assert polished.fun < whole.fun
    assert np.array_equal(fr.minimize(objective, polished, steps=0).x, polished.x)


def test_success_is_claimed_only_for_a_fit_that_is_close():
    objective, theta = small_problem(2000)
    early = fr.minimize(objective, theta, "adam")
    assert mixture_distance(objective.net, early.x) > 0.2
    assert (early.success, early.status) == (False, 103)
    assert "raise steps or learning_rate" in early.message
    late = fr.minimize(objective, early, steps=1500, learning_rate=0.02)
    assert mixture_distance(objective.net, late.x) < 0.05
    assert late.success


def test_an_abnormal_stop_says_what_to_do():
    def uphill(theta):
        return theta @ theta, -theta

    result = fr.minimize(uphill, [1, 2], "L-BFGS-B")
    assert not result.success
    assert "line search" in result.message
    assert "check_gradient" in result.message


@pytest.mark.parametrize(("mean", "good"), [(1, True), (2, False)])
def test_a_frequency_table_is_judged_by_its_counts(mean, good):
    counts, edges = np.histogram(np.random.default_rng(0).normal(1, 2, 100_000), 60)
    objective = fr.Objective(fr.MLP([1, 1]), edges[1:] - np.diff(edges) / 2, weights=counts, rng=0)
    assert fr.minimize(objective, [2, mean], steps=1).success == good


def test_a_run_that_diverges_is_no_success():
    result = fr.minimize(rosenbrock, [-1, 1], steps=5, learning_rate=50)
    assert (result.success, "lower the learning rate" in result.message) == (False, True)


@pytest.mark.parametrize("method", ["L-BFGS-B", "SLSQP", "Nelder-Mead"])
@pytest.mark.filterwarnings("ignore:Initial guess")
def test_bounds_hold_also_from_a_better_start_outside_them(method):
    result = fr.minimize(rosenbrock, [1, 1], method, options={"bounds": [(0, 0.5), (0, 2)]})
    np.testing.assert_allclose(result.x, [0.5, 0.25], atol=1e-3)
