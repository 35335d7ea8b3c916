import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flatrank as fr
import reference
from flatrank._backends import cpu, select_backend
from reference import ACTIVATIONS, finite_differences, relative_error
from support import TOLERANCE, assert_same_bits, random_theta


def check_against_reference(net, rows, backend, seed=0):
    rng = np.random.default_rng(seed)
    theta = random_theta(net, rng)
    inputs = rng.standard_normal((rows, net.widths[0])).astype(net.dtype)
    d_out = rng.uniform(0.5, 1.5, (rows, net.widths[-1])).astype(net.dtype)
    out, pullback = net.vjp(theta, inputs, backend=backend)
    expected_out, expected_pullback = reference.network(net, theta, inputs)
    # An objective needs no gradient in the inputs, and so takes other paths than a pullback.
    objective = fr.CustomObjective(net, inputs, lambda _: (0, d_out), backend=backend)
    d_theta, d_inputs = expected_pullback(d_out)
    found = (net(theta, inputs, backend=backend), out, *pullback(d_out))
    found += (objective(theta)[1].astype(net.dtype),)
    expected = (expected_out, expected_out, d_theta, d_inputs, d_theta)
    for array, truth in zip(found, expected, strict=True):
        assert (array.shape, array.dtype) == (truth.shape, net.dtype)
        assert np.linalg.norm(array - truth) <= TOLERANCE[net.dtype.name] * np.linalg.norm(truth)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_matches_the_reference(backend, dtype, activation):
    check_against_reference(fr.MLP([3, 7, 5, 2], activation, activation, dtype), 65, backend)


@pytest.mark.parametrize("rows", [1, 7, 65, 128, 2500])
@pytest.mark.parametrize(
    "widths", [[1, 1], [1, 10, 1], [7, 65, 1, 4], [2, 70, 131, 65, 3]], ids=str
)
def test_sizes_that_fill_no_tile_match_the_reference(backend, dtype, widths, rows):
    check_against_reference(fr.MLP(widths, dtype=dtype), rows, backend)


@pytest.mark.parametrize("instructions", cpu.instruction_sets)
def test_every_remainder_of_the_register_blocks(instructions, dtype, monkeypatch):
    monkeypatch.setattr(cpu, "instruction_set", instructions)
    for n_out in range(1, 140):
        check_against_reference(fr.MLP([25 + n_out % 41, n_out], dtype=dtype), 70, "cpu")
    for activation in ACTIVATIONS:
        for widths in ([1, 5, 1], [1, 5, 2], [2, 1, 1, 5, 1]):
            check_against_reference(fr.MLP(widths, activation, activation, dtype), 70, "cpu")


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_matches_in_a_network_too_wide_to_fuse(backend, activation):
    check_against_reference(fr.MLP([3, 150, 20, 2], activation), 33, backend)


def test_a_wide_network_matches_the_reference(backend, dtype):
    check_against_reference(fr.MLP([3, 600, 520, 2], "silu", dtype=dtype), 70, backend)


@given(
    layers=st.lists(
        st.tuples(st.integers(1, 20), st.sampled_from(list(ACTIVATIONS))), min_size=2, max_size=6
    ),
    rows=st.integers(1, 300),
    seed=st.integers(0, 99),
)
def test_random_architectures_match_the_reference(backend, layers, rows, seed):
    widths, (_, *hidden, output) = zip(*layers, strict=True)
    check_against_reference(fr.MLP(widths, hidden, output), rows, backend, seed)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_pullback_matches_finite_differences(backend, activation):
    rng = np.random.default_rng(1)
    net = fr.MLP([2, 3, 2], activation, activation)
    theta, inputs, d_out = random_theta(net, rng), *rng.standard_normal((2, 7, 2))
    d_theta, d_inputs = net.vjp(theta, inputs, backend=backend)[1](d_out)

    def total(theta, inputs):
        return (net(theta, inputs, backend=backend) * d_out).sum()

    assert relative_error(d_theta, finite_differences(lambda t: total(t, inputs), theta)) < 1e-7
    assert relative_error(d_inputs, finite_differences(lambda x: total(theta, x), inputs)) < 1e-7


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_accurate_at_every_magnitude(backend, dtype, activation):
    sizes = np.concatenate([np.geomspace(1e-20, 1e30, 200), np.linspace(0.01, 30, 500)])
    inputs = np.concatenate([sizes, -sizes]).astype(dtype)
    out, pullback = fr.MLP([1, 1], output_activation=activation, dtype=dtype).vjp(
        [1, 0], inputs, backend=backend
    )
    function, slope = ACTIVATIONS[activation]
    eps, exact = np.finfo(dtype).eps, inputs.astype(float)
    np.testing.assert_allclose(out[:, 0], function(exact), rtol=32 * eps, atol=1e-15)
    slopes = pullback(np.ones_like(out))[1]
    np.testing.assert_allclose(slopes, slope(exact), rtol=0, atol=8 * eps)


def test_recomputing_gives_the_same_bits_as_the_tape(backend, dtype, monkeypatch):
    rng = np.random.default_rng(2)
    net = fr.MLP([2, 9, 9, 3], ["silu", "elu"], "tanh", dtype)
    theta, inputs, d_out = random_theta(net, rng), rng.random((300, 2)), rng.random((300, 3))
    kept = net.vjp(theta, inputs, backend=backend)[1](d_out)
    monkeypatch.setattr(type(select_backend(backend, None)), "kept_bytes", 0)
    assert_same_bits(net.vjp(theta, inputs, backend=backend)[1](d_out), kept)


def test_pullback_is_unmoved_by_later_writes_and_calls(backend):
    net = fr.MLP([2, 4, 1], output_activation="tanh")
    theta, inputs, d_out = net.init(0), np.linspace(0, 1, 10).reshape(5, 2), np.ones((5, 1))
    out, pullback = net.vjp(theta, inputs, backend=backend)
    first = pullback(d_out)
    theta[:], inputs[:], out[:] = 9, 9, 9
    pullback(2 * d_out)
    assert_same_bits(pullback(d_out), first)
