import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import flatrank as fr
import reference
from entries import squares
from reference import relative_error
from support import TOLERANCE, assert_same_bits, random_theta

INPUTS = np.random.default_rng(0).standard_normal((65, 2))
TARGET = np.sin(INPUTS[:, ::-1])


def squared_error(outputs):
    return np.mean((outputs - TARGET) ** 2), 2 * (outputs - TARGET) / outputs.size


def make(backend, dtype="float64", function=squared_error):
    net = fr.MLP([2, 7, 2], dtype=dtype)
    return fr.CustomObjective(net, INPUTS, function, backend=backend), random_theta(
        net, np.random.default_rng(0)
    )


def test_value_and_gradient_match_the_reference(backend, dtype):
    objective, theta = make(backend, dtype)
    out, pullback = reference.network(objective.net, theta, INPUTS)
    value, d_out = squared_error(out)
    objective.scale = 3
    found = objective(theta)
    assert (type(found[0]), found[1].dtype, objective.value(theta)) == (float, float, found[0])
    for one, truth in zip(found, (value, pullback(d_out)[0]), strict=True):
        assert relative_error(one, 3 * truth) < TOLERANCE[dtype]
    assert_same_bits(pickle.loads(pickle.dumps(objective))(theta), found)


@pytest.mark.parametrize("method", ["adam", "L-BFGS-B", "Newton-CG"])
def test_minimize_lowers_it(backend, method):
    objective, theta = make(backend)
    assert fr.minimize(objective, theta, method, 30, 0.05).fun < 0.2 * objective.value(theta)


def test_the_function_may_work_in_place_or_fail_to_be_finite(backend):
    def in_place(outputs):
        outputs -= TARGET
        return np.mean(outputs**2), 2 * outputs / outputs.size

    objective, theta = make(backend)
    assert_same_bits(make(backend, function=in_place)[0](theta), objective(theta))
    for pair in ((np.nan, TARGET), (1, TARGET * np.inf)):
        value, gradient = make(backend, function=lambda _, pair=pair: pair)[0](theta)
        assert (value, gradient.any()) == (np.inf, False)


def test_scipy_gets_what_it_needs(backend, dtype):
    buffer = np.empty((65, 4))[:, ::2]

    def reusing(outputs):
        value, buffer[:] = squared_error(outputs)
        return value, buffer

    objective, theta = make(backend, dtype, reusing)
    first, second = objective(theta)[1], objective(theta)[1]
    assert (first.dtype, first.flags.c_contiguous) == (np.float64, True)
    assert np.array_equal(first, second)
    assert not np.shares_memory(first, second)
    theta += 0.1
    assert_same_bits(objective(theta), make(backend, dtype)[0](theta.copy()))
    assert not objective.hessp(theta, np.zeros(len(theta), "int8")).any()


@pytest.mark.parametrize("size", [1e10, 1e37, 1e200, np.inf, np.nan])
def test_wild_theta_does_not_raise_even_if_the_function_refuses_infinity(backend, dtype, size):
    net, loss = fr.MLP([2, 4, 4, 2], "relu", dtype=dtype), fr.RankLoss()
    objective = fr.CustomObjective(
        net, INPUTS, lambda outputs: loss.value_and_grad(outputs, TARGET[:, 0], 0), backend
    )
    theta = np.full(net.n_params, size)
    value, gradient = objective(theta)
    assert np.isfinite(gradient).all()
    assert np.isfinite(value) or (value == np.inf and not gradient.any())
    assert not np.isnan(objective.value(theta))


def test_threads_of_either_kind_change_no_bits(backend):
    net, inputs = fr.MLP([2, 9, 2]), np.random.default_rng(0).standard_normal((5003, 2))
    one, *others = (fr.CustomObjective(net, inputs, squares, backend, n) for n in (1, 2, 7))
    thetas = [net.init(seed) for seed in range(8)]
    for other in others:
        with ThreadPoolExecutor(8) as pool:
            for theta, found in zip(thetas, list(pool.map(other, thetas)), strict=True):
                assert_same_bits(found, one(theta))


def test_cuda_inputs_give_the_function_cuda_outputs(cupy):
    def total(outputs):
        assert isinstance(outputs, cupy.ndarray)
        return outputs.sum(), cupy.full(outputs.shape, 1, "float64")

    objective, theta = make("cpu", function=lambda out: (out.sum(), np.ones_like(out)))
    found = fr.CustomObjective(objective.net, cupy.asarray(INPUTS), total)(theta)
    assert relative_error(found[1], objective(theta)[1]) < 1e-10


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda out: 1.0, r"must return \(value, d_outputs\)"),
        (lambda out: (out, out), "must be one number"),
        (lambda out: (1.0, out.T), r"d_outputs must have shape \(65, 2\)"),
        ("mse", "function must be callable"),
    ],
)
def test_a_malformed_function_is_refused(function, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fr.minimize(*make("cpu", function=function), steps=1)


def test_minibatches_are_refused():
    with pytest.raises(ValueError, match="batch_size"):
        fr.minimize(*make("cpu"), batch_size=5)


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_check_gradient_tells_right_from_wrong_in_any_units(dtype, size):
    def function(point, factor=1):
        return np.sin(point / size).sum(), factor * np.cos(point / size) / size

    point = (size * INPUTS).astype(dtype)
    assert fr.check_gradient(function, point) < {"float32": 1e-3, "float64": 1e-8}[dtype]
    for factor, error in ((0, 1), (-1, 2), (0.9, 0.1)):
        found = fr.check_gradient(lambda p, factor=factor: function(p, factor), point)
        assert found == pytest.approx(error, rel=0.5)
