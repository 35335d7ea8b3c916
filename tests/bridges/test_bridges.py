import numpy as np
import pytest

import flatrank as fr
from reference import relative_error
from support import random_theta, run_python

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)
Y, PAIRS = RNG.standard_normal(9), RNG.standard_normal((9, 2))
LOSSES = {
    "rank": (fr.RankLoss(0.3), RNG.standard_normal((9, 4)), Y),
    "bump": (fr.BumpLoss(2, 0.5), RNG.standard_normal((9, 4)), Y),
    "moments": (fr.RankMoments(), RNG.standard_normal(12), Y),
    "pooled": (fr.PooledRankLoss(4), RNG.standard_normal(12), Y),
    "sum": (fr.EnergyScore() + 9 * fr.Sliced(fr.RankLoss(), 3), RNG.random((9, 3, 2)), PAIRS),
}
NET = fr.MLP([2, 5, 3], "silu")
THETA = random_theta(NET, RNG)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def tensor(request, torch):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch with a GPU")
    return lambda array, **options: torch.tensor(array, device=request.param, **options)


def torch_wrap(obj):
    from flatrank.torch import wrap

    return wrap(obj)


@pytest.mark.parametrize("name", LOSSES)
def test_torch_loss_has_the_right_value_and_passes_gradcheck(torch, tensor, name):
    loss, samples, y = LOSSES[name]
    function, leaf = torch_wrap(loss), tensor(samples, requires_grad=True)
    for given in (leaf, leaf.detach()):
        value = function(given, tensor(y), seed=5)
        assert (value.shape, value.device) == ((), leaf.device)
        assert value.item() == pytest.approx(loss(samples, y, 5), rel=1e-10)
    assert torch.autograd.gradcheck(lambda g: 3 * function(g, y, 5), leaf, atol=1e-8)


def test_torch_network_passes_gradcheck_and_matches_autograd(torch, tensor):
    theta, inputs = tensor(THETA, requires_grad=True), tensor(PAIRS.T, requires_grad=True)
    assert torch.autograd.gradcheck(lambda t, x: torch_wrap(NET)(t, x.T), (theta, inputs))
    hidden = torch.nn.functional.silu(inputs.T @ theta[:10].view(2, 5) + theta[10:15])
    outs = (torch_wrap(NET)(theta, inputs.T), hidden @ theta[15:30].view(5, 3) + theta[30:])
    torch.testing.assert_close(*(torch.autograd.grad(out.sum(), (theta, inputs)) for out in outs))


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_torch_gradients_come_in_the_tensors_dtype(torch, tensor, name):
    loss, samples, y = LOSSES["rank"]
    leaf = tensor(samples, dtype=getattr(torch, name), requires_grad=True)
    value = torch_wrap(loss)(leaf, tensor(y))
    value.backward()
    assert (value.dtype, leaf.grad.dtype) == (torch.float32, leaf.dtype)
    assert (
        relative_error(leaf.grad.double().cpu().numpy(), loss.value_and_grad(samples, y, 0)[1])
        < 0.05
    )


def test_torch_refuses_what_would_be_silently_wrong(torch):
    loss, samples, y = LOSSES["rank"]
    function, leaf = torch_wrap(loss), torch.tensor(samples, requires_grad=True)
    with pytest.raises(ValueError, match="no gradient in y"):
        function(leaf, torch.tensor(y, requires_grad=True))
    with pytest.raises(ValueError, match="samples on cpu and y on meta"):
        function(leaf, torch.empty(9, device="meta"))
    with pytest.raises(RuntimeError, match="differentiate twice"):
        torch.autograd.grad(function(leaf, y) ** 2, leaf, create_graph=True)[0].sum().backward()
    with pytest.raises(TypeError, match=r"samples must be .* not complex"):
        function((leaf.detach() + 1j).conj(), y)
    with pytest.raises(TypeError, match="y must be a dense tensor"):
        function(leaf, torch.tensor(y).to_sparse())
    assert function(leaf + 1e8, (y + 1e8).tolist()) == function(leaf + 1e8, torch.tensor(y + 1e8))
    with pytest.raises(TypeError, match="wrap takes"):
        torch_wrap(len)


@pytest.fixture(params=["loss", "network"])
def torch_function(request, torch):
    """A scalar function of one tensor, and a point."""
    if request.param == "loss":
        loss, samples, y = LOSSES["rank"]
        return lambda g: torch_wrap(loss)(g, y), torch.tensor(samples)
    return lambda x: torch_wrap(NET)(THETA, x).sum(), torch.tensor(PAIRS)


def test_torch_refuses_a_second_derivative_only_when_it_is_taken(torch, torch_function):
    function, point = torch_function
    point.requires_grad_()
    [slope] = torch.autograd.grad(function(point), point, create_graph=True)
    assert torch.equal(slope, torch.autograd.grad(function(point), point)[0])
    with pytest.raises(RuntimeError, match="no second derivative"):
        (function(point) + ((slope - 1) ** 2).mean()).backward()
    for second in (
        torch.autograd.functional.hessian,
        lambda f, x: torch.autograd.functional.hvp(f, x, x),
    ):
        with pytest.raises(RuntimeError, match="no second derivative"):
            second(function, point)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torch_refuses_transforms_that_cannot_see_the_kernels(torch, torch_function):
    function, point = torch_function
    with pytest.raises(RuntimeError, match=r"torch\.jit\.trace"):
        torch.jit.trace(function, point)
    for transformed in (torch.func.grad(function), lambda x: torch.vmap(function)(x[None])):
        with pytest.raises(RuntimeError, match=r"under torch\.func"):
            transformed(point)
    forward = torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(RuntimeError, match="forward-mode"):
        function(forward.make_dual(point, point))


@pytest.mark.parametrize("factor", [np.inf, np.nan])
def test_torch_passes_an_overflowed_gradient_through(torch_function, factor):
    function, point = torch_function
    (factor * function(point.requires_grad_())).backward()
    assert not point.grad.isfinite().any()


@pytest.fixture(params=["cpu", "cuda"])
def jax(request):
    jax = pytest.importorskip("jax")
    try:
        device = jax.devices(request.param)[0]
    except RuntimeError:
        pytest.skip("needs JAX with a GPU")
    with jax.enable_x64(), jax.default_device(device):
        yield jax


def jax_wrap(obj):
    from flatrank.jax import wrap

    return wrap(obj)


@pytest.mark.parametrize("name", LOSSES)
def test_jax_loss_works_under_jit_and_grad_with_a_traced_seed(jax, name):
    from jax.test_util import check_grads

    loss, samples, y = LOSSES[name]
    function = jax_wrap(loss)
    compiled = jax.jit(jax.value_and_grad(function))
    for seed in (0, 5):
        expected = loss.value_and_grad(samples, y, seed)
        for found, truth in zip(compiled(samples, y, seed), expected, strict=True):
            assert relative_error(found, truth) < 1e-10
        assert function(samples, y, seed) == pytest.approx(expected[0], rel=1e-10)
    check_grads(lambda g: 3 * function(g, y), (samples,), order=1, modes=["rev"], eps=1e-6)


def test_jax_network_passes_check_grads_and_maps(jax):
    from jax.test_util import check_grads

    function = jax_wrap(NET)
    check_grads(jax.jit(function), (THETA, PAIRS), order=1, modes=["rev"])
    mapped = jax.vmap(function, (0, None))(np.array([THETA, 2 * THETA]), PAIRS)
    assert relative_error(mapped, [NET(THETA, PAIRS), NET(2 * THETA, PAIRS)]) < 1e-12


def test_jax_chains_a_network_into_a_loss_in_float32(jax):
    net, noise = fr.MLP([1, 4, 1]), np.random.default_rng(1).standard_normal((9, 5, 1))
    objective, theta = fr.Objective(net, Y, fr.RankLoss(0.3), noise=noise, rng=0), net.init(0)
    network, loss = jax_wrap(net), jax_wrap(objective.loss)
    with jax.enable_x64(False):
        found = jax.jit(jax.grad(lambda t: loss(network(t, noise.ravel()).reshape(9, 5), Y)))(theta)
    assert found.dtype == np.float32
    assert relative_error(objective.scale * np.array(found), objective(theta)[1]) < 1e-4


def test_jax_refuses_what_would_be_silently_wrong(jax):
    loss, samples, y = LOSSES["rank"]
    with pytest.raises(ValueError, match="no gradient in y"):
        jax.grad(jax_wrap(loss), argnums=1)(samples, y)
    with pytest.raises(TypeError, match="seed must be"):
        jax_wrap(loss)(samples, y, jax.numpy.array(0.5))
    with pytest.raises(Exception, match="samples has 36 NaN"):
        jax_wrap(loss)(jax.numpy.array(samples * np.nan), y).block_until_ready()
    with pytest.raises(TypeError, match="samples must hold real numbers"):
        jax.jit(jax_wrap(loss))(samples + 1j, y)
    with pytest.raises(ValueError, match=r"samples must have shape \(8, K\)"):
        jax.jit(jax_wrap(loss))(samples, y[1:])
    with pytest.raises(ValueError, match=r"inputs must have shape \(rows, 2\)"):
        jax.jit(jax_wrap(NET))(THETA, Y)


@pytest.fixture(params=["loss", "network"])
def jax_function(request, jax):
    if request.param == "loss":
        loss, samples, y = LOSSES["rank"]
        return lambda g: jax_wrap(loss)(g, y), samples
    return lambda x: jax_wrap(NET)(THETA, x).sum(), PAIRS


def test_jax_refuses_second_derivatives_and_forward_mode(jax, jax_function):
    function, point = jax_function
    for second in (jax.hessian(function), jax.grad(lambda x: (jax.grad(function)(x) ** 2).sum())):
        with pytest.raises(TypeError, match=r"no second derivative|forward-mode"):
            second(point)
    with pytest.raises(TypeError, match=r"forward.mode"):
        jax.jvp(function, (point,), (point,))


def test_jax_passes_an_overflowed_gradient_through(jax, jax_function):
    function, point = jax_function
    assert not np.isfinite(jax.grad(lambda x: np.inf * function(x))(point)).any()


def test_jax_differentiates_arrays_that_are_sharded_over_two_devices():
    pytest.importorskip("jax")
    code = """
import jax, numpy as np, flatrank as fr
from flatrank.jax import wrap

rng, net = np.random.default_rng(0), fr.MLP([2, 3, 4])
inputs, y, theta = rng.standard_normal((8, 2)), rng.standard_normal(8), net.init(0)
slopes = jax.grad(lambda t, x: wrap(fr.RankLoss(0.3))(wrap(net)(t, x) + x[:, :1], y), (0, 1))
expected = slopes(theta, inputs)
for kind in (jax.sharding.AxisType.Explicit, jax.sharding.AxisType.Auto):
    mesh = jax.make_mesh((2,), ("rows",), (kind,))
    sharded = jax.device_put(inputs, jax.NamedSharding(mesh, jax.P("rows")))
    with jax.set_mesh(mesh):
        for function in (slopes, jax.jit(slopes)):
            for found, truth in zip(function(theta, sharded), expected):
                print(np.allclose(found, truth, atol=1e-6))
"""
    assert run_python(code, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2").split() == 8 * ["True"]


def test_both_bridges_take_weights(torch, jax):
    (loss, samples, y), weights = LOSSES["rank"], np.arange(9.0)
    expected = loss.value_and_grad(samples, y, 0, weights=weights)[1]
    leaf = torch.tensor(samples, requires_grad=True)
    torch_wrap(loss)(leaf, y, weights=weights).backward()
    for found in (leaf.grad.numpy(), jax.grad(jax_wrap(loss))(samples, y, weights=weights)):
        assert relative_error(found, expected) < 1e-12


def test_a_default_device_does_not_move_the_result(torch):
    from flatrank.torch import wrap

    samples, observed = torch.randn(50, 10, requires_grad=True), torch.randn(50)
    with torch.device("meta"):
        value = wrap(fr.RankLoss())(samples, observed)
        value.backward()
    assert value.device == samples.grad.device == samples.device
