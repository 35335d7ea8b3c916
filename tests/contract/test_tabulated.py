"""Networks of one input, with enough rows for a table, under the contract's usual tolerances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import flatrank as fr
import reference
from flatrank._backends import Feed, cpu, select_backend
from flatrank._backends.cuda import table
from reference import ACTIVATIONS, relative_error
from support import EFFORT, TOLERANCE, assert_same_bits, mixture, random_theta

ROWS = 20_011
NOISES = {
    "normal": stats.norm(),
    "Cauchy": stats.cauchy(),
    "uniform": stats.uniform(),
    "far off": stats.norm(300, 0.01),
    "tiny": stats.norm(0, 1e-12),
    "whole numbers": stats.poisson(3),
}


@pytest.fixture(autouse=True)
def small_tables_on_cuda(monkeypatch):
    monkeypatch.setattr(table, "LEAST_WORK", -np.inf)


def noise(name, dtype, seed=0):
    return NOISES[name].rvs((1, ROWS), random_state=seed).astype(dtype)


def generate(backend, net, theta, inputs, d_out, threads=None):
    """The outputs, the gradient, and whether most came from a table."""
    kernels = select_backend(backend, threads)
    theta, inputs, d_out = (kernels.asarray(own, net.dtype) for own in (theta, inputs, d_out.T))
    out, pull_back = kernels.generate(net._architecture, theta, Feed(inputs), None)
    if backend == "cuda":
        tabulated = pull_back.__self__.points_used.get()[0] < ROWS / 2
    else:
        tabulated = pull_back.__self__.table is not None
    return kernels.to_host(out).T, kernels.to_host(pull_back(d_out)), tabulated


def errors(backend, net, theta, inputs, d_out=None):
    """Relative errors on the chosen path and on the direct one, and whether those differ."""
    theta = np.asarray(theta, net.dtype)
    if d_out is None:
        d_out = np.random.default_rng(0).uniform(0.5, 1.5, (ROWS, net.widths[-1]))
    d_out = d_out.astype(net.dtype)
    out, pullback = reference.network(net, theta, inputs.T)
    *chosen, tabulated = generate(backend, net, theta, inputs, d_out)
    direct_out, direct_pullback = net.vjp(theta, inputs.T, backend=backend)

    def distances(found):
        pairs = zip(found, (out, pullback(d_out)[0]), strict=True)
        return np.array([np.linalg.norm(a - b) / (np.linalg.norm(b) + 1e-30) for a, b in pairs])

    return distances(chosen), distances((direct_out, direct_pullback(d_out)[0])), tabulated


@pytest.mark.parametrize("law", ["normal", "Cauchy"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_is_tabulated_and_matches_the_reference(backend, dtype, activation, law):
    net = fr.MLP([1, 12, 9, 2], activation, dtype=dtype)
    found, _, tabulated = errors(
        backend, net, random_theta(net, np.random.default_rng(0)), noise(law, dtype)
    )
    assert tabulated or (backend, law) == ("cuda", "Cauchy")  # whose grid is never refined
    assert found.max() < TOLERANCE[dtype] / 10


@pytest.mark.parametrize("height", [1, 0])
@pytest.mark.parametrize("shape", ["step", "bump", "deep bump"])
@pytest.mark.parametrize("activation", ["tanh", "sigmoid", "relu", "elu", "silu"])
def test_what_is_narrower_than_the_grid_is_seen(backend, dtype, activation, shape, height):
    """With a height of 0 it shows only in the gradient."""
    net = fr.MLP([1, 20, 2, 1], activation, dtype=dtype)
    theta, inputs = 0.1 * net.init(0), noise("normal", dtype)
    (weights, bias), (middle, middle_bias), (last, _) = net.unpack(theta)
    steep, centre = 4096, 0.25 + 1 / 512
    middle[:2], last[:] = 0, 1
    if shape == "deep bump":  # gentle first, and steep only in the second layer
        weights[0, 0], bias[0] = 1, -0.25
        middle[:], last[:, 0] = 0, (height, -height)
        middle[0] = 256
        middle_bias[:] = -256 * ACTIVATIONS[activation][0](np.array([0.001, 0.003]))
    else:
        weights[0, :2], bias[:2] = steep, -steep * np.array([centre, centre + 1 / 1024])
        middle[:2, 0] = height, -height * (shape == "bump")
        middle[:2] /= steep if activation in ("relu", "elu", "silu") else 1
    d_out = np.exp(-(((inputs.T - centre) / 0.01) ** 2))
    found, direct, tabulated = errors(backend, net, theta, inputs, d_out)
    assert tabulated or (shape == "deep bump" and (dtype, backend) != ("float32", "cpu"))
    assert (found < TOLERANCE[dtype] / 10 + 2 * direct).all()


@pytest.mark.slow
@settings(max_examples=25 * EFFORT)
@given(
    layers=st.lists(
        st.tuples(st.integers(4, 12), st.sampled_from(list(ACTIVATIONS))), min_size=2, max_size=3
    ),
    output=st.sampled_from(list(ACTIVATIONS)),
    law=st.sampled_from(list(NOISES)),
    wildness=st.sampled_from([0, 0.5, 1, 2, 4]),
    seed=st.integers(0, 2**32),
)
def test_wild_theta_is_as_exact_as_on_the_direct_path(
    backend, dtype, layers, output, law, wildness, seed
):
    widths, names = zip(*layers, strict=True)
    net, rng = fr.MLP([1, *widths, 1], names, output, dtype), np.random.default_rng(seed)
    theta = random_theta(net, rng) * np.exp(wildness * rng.standard_normal(net.n_params))
    found, direct, _ = errors(backend, net, theta, noise(law, dtype, seed))
    # Rounding at a node is shared by the draws near it, so it does not average out as theirs does.
    assert (found < TOLERANCE[dtype] + 30 * direct).all()


def test_nodes_that_overflow_do_not_spoil_draws_that_do_not(backend):
    net = fr.MLP([1, 30, 1], "relu", dtype="float32")
    theta = 1e-30 * np.ones(net.n_params)
    theta[0], theta[30] = 3e38, 0
    found, _, tabulated = errors(
        backend, net, theta, noise("uniform", "float32"), np.full((ROWS, 1), 1e-9)
    )
    assert (tabulated, found.max() < 1e-4) == (backend == "cuda", True)


def test_a_table_has_the_same_bits_on_any_number_of_threads(backend, dtype):
    net = fr.MLP([1, 20, 20, 2], "elu", dtype=dtype)
    theta, inputs = random_theta(net, np.random.default_rng(0)), noise("Cauchy", dtype)
    d_out = np.sin(inputs.T * np.array([1, 2], dtype))
    one, *others = (generate(backend, net, theta, inputs, d_out, threads) for threads in (1, 2, 7))
    assert one[2] or backend == "cuda"
    for other in others:
        assert_same_bits(other, one)


@pytest.mark.parametrize(
    "loss",
    [fr.RankLoss(), fr.BumpLoss(3, 0.4), fr.EnergyScore(), fr.PooledRankLoss(8)],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:the fit is poor")
def test_every_loss_gives_what_the_direct_path_gives(backend, dtype, loss, monkeypatch):
    net, draws = fr.MLP([1, 16, 16, 1], dtype=dtype), 9000 if "Pooled" in repr(loss) else 7

    def results():
        objective = fr.Objective(net, mixture(2003) + 1, loss, draws, rng=0, backend=backend)
        draws_of_model = fr.to_model(objective, net.init(0)).sample(9000, rng=0, backend=backend)
        return (*objective(net.init(0)), draws_of_model)

    tabulated = results()
    monkeypatch.setattr(type(select_backend(backend, None)), "tabulates", False)
    direct = results()
    for found, expected in zip(tabulated, direct, strict=True):
        assert relative_error(found, expected) < TOLERANCE[dtype]
    assert not np.array_equal(tabulated[2], direct[2])


@pytest.mark.parametrize("loss", [fr.BumpLoss(), 3 * fr.RankLoss()], ids=repr)
@pytest.mark.parametrize(
    ("activation", "rows", "draws", "noise"),
    [
        ("tanh", 3001, 7, None),
        ("relu", 130, 96, None),  # with strays at the kinks
        ("silu", 20_011, 1, stats.cauchy()),  # and off the grid
        ("elu", 9001, 10, stats.poisson(3)),  # in a few cells
        pytest.param("tanh", 250_000, 1, None, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("instructions", cpu.instruction_sets)
def test_sorted_draws_give_what_the_direct_path_does(
    activation, rows, draws, noise, loss, dtype, instructions, monkeypatch
):
    monkeypatch.setattr(cpu, "instruction_set", instructions)
    rng = np.random.default_rng(0)
    y, weights = rng.normal(5, 2, rows), rng.integers(3, size=rows) if draws > 1 else None
    net = fr.MLP([1, 24, 24, 1], activation, dtype=dtype).scaled_to(y)

    def evaluate(threads):
        objective = fr.Objective(
            net, y, loss, draws, None, noise, 0, None, threads, weights=weights
        )
        return (*objective(net.init(0)), objective.value(net.init(0)))

    found = evaluate(1)
    assert_same_bits(found, evaluate(3))
    assert found[0] == found[2]
    monkeypatch.setattr(cpu.CpuBackend, "tabulates", False)
    tolerance = 1e-3 if dtype == "float32" else 1e-10
    for own, direct in zip(found, evaluate(1), strict=True):
        np.testing.assert_allclose(own, direct, atol=tolerance * np.abs(direct).max(), rtol=0)
