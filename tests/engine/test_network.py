import pickle

import numpy as np
import pytest

import flatrank as fr


def test_theta_is_each_layers_weights_then_its_bias():
    net, theta = fr.MLP([2, 3, 1]), np.arange(13.0)
    (first, first_bias), (second, second_bias) = net.unpack(theta)
    assert net.n_params == 13
    assert first.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert (first_bias.tolist(), second.tolist()) == ([6, 7, 8], [[9], [10], [11]])
    second_bias[:] = -1
    assert theta[-1] == -1


def test_init_follows_the_seed_and_leaves_global_state_alone(dtype):
    net = fr.MLP([3, 50, 1], dtype=dtype)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    theta = net.init(rng=0)
    assert (theta.shape, theta.dtype) == ((net.n_params,), np.float64)
    assert np.array_equal(theta, net.init(np.random.default_rng(0)))
    assert not np.array_equal(net.init(), net.init())
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_init_keeps_a_deep_networks_signal_alive(activation):
    net = fr.MLP([64] * 9, activation)
    assert 0.1 < net(net.init(0), np.random.default_rng(0).standard_normal((100, 64))).std() < 3


@pytest.mark.parametrize(
    "net", [fr.MLP([1, 1]), fr.MLP([1, 2, 3, 1], ["elu", "relu"], "tanh", "f")]
)
def test_repr_and_pickle_give_an_equal_network(net):
    assert eval(repr(net), {"MLP": fr.MLP}) == net == pickle.loads(pickle.dumps(net))
    assert net != fr.MLP([2, 1])


@pytest.mark.slow
def test_more_than_two_billion_elements():
    if np.intp(0).itemsize < 8:
        pytest.skip("needs 64-bit addresses")
    rows, width = 2**21 + 3, 1024
    inputs = np.zeros((rows, width), "float32")  # pages that are only read take no memory
    inputs[-1, -1], inputs[0, 0] = 2, 3
    net = fr.MLP([width, 1], dtype="float32")
    out = net(np.ones(net.n_params), inputs)[:, 0]
    assert (out[0], out[-2], out[-1], out.sum(dtype=float)) == (4, 1, 3, rows + 5)
