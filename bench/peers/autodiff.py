"""The same network and losses in JAX and PyTorch, in each layout that could be their fastest.

Layouts: "rows" is the usual (n, K, features); "columns" puts the n observations last, which
vectorises narrow layers better; in "broadcast" a layer with one input or output is an elementwise
product, which compilers fuse where they would not fuse a matrix product.
"""

from itertools import pairwise

import numpy as np

import flatrank as fr

from ..datasets.networks import CASES

LAYOUTS = ("rows", "columns", "broadcast")


def unpack(theta, widths):
    layers, start = [], 0
    for n_in, n_out in pairwise(widths):
        split = start + n_in * n_out
        layers.append((theta[start:split].reshape(n_in, n_out), theta[split : split + n_out]))
        start = split + n_out
    return layers


def arrange(inputs, layout):
    """NumPy noise (n, K, columns), or a pair of x (n, features) and that, as the layout wants."""
    if isinstance(inputs, tuple):
        return tuple(arrange(part, layout) for part in inputs)
    return inputs if layout == "rows" else inputs.T.copy()


def first_layer(layer, x, noise, layout, linear):
    """With x's share worked out once for each row."""
    weights, bias = layer
    if layout == "rows":
        share = linear(bias, x, weights[: x.shape[1]])
        return (noise @ weights[x.shape[1] :] + share[:, None]).reshape(-1, len(bias))
    share = linear(bias[:, None], weights[: len(x)].T, x)
    own = (weights[len(x) :].T @ noise.reshape(len(noise), -1)).reshape(-1, *noise.shape[1:])
    return (own + share[:, None]).reshape(len(bias), -1)


def generate(layers, noise, activation, layout, linear):
    """Samples (n, K) in the rows layout, else (K, n)."""
    rows = layout == "rows"
    x, noise = noise if isinstance(noise, tuple) else (None, noise)
    hidden = noise.reshape(-1, noise.shape[-1]) if rows else noise.reshape(len(noise), -1)
    for index, (weights, bias) in enumerate(layers):
        if index == 0 and x is not None:
            hidden = first_layer(layers[0], x, noise, layout, linear)
        elif rows:
            hidden = linear(bias, hidden, weights)
        elif layout == "broadcast" and weights.shape[0] == 1:
            hidden = weights.T * hidden + bias[:, None]
        elif layout == "broadcast" and weights.shape[1] == 1:
            hidden = (weights * hidden).sum(0)[None] + bias[:, None]
        else:
            hidden = linear(bias[:, None], weights.T, hidden)
        if index < len(layers) - 1:
            hidden = activation(hidden)
    return hidden.reshape(noise.shape[:2] if rows else noise.shape[1:])


def flatness(counts):
    return ((counts / counts.sum() - 1 / len(counts)) ** 2).sum()


def bump_loss(xp, sigmoid, samples, y, bins, layout):
    """bins is 0..K. The sharpness is 10 and the width 0.1."""
    if layout == "rows":
        rank = sigmoid(10 * (y[:, None] - samples)).sum(1)
        return flatness(xp.exp(-50 * (rank[:, None] - bins) ** 2).sum(0))
    rank = sigmoid(10 * (y - samples)).sum(0)
    return flatness(xp.exp(-50 * (rank - bins[:, None]) ** 2).sum(1))


def rank_loss(xp, sigmoid, samples, y, temperature, layout):
    """y holds its jitter already."""
    p = sigmoid((y - (samples.T if layout == "rows" else samples)) / temperature)
    zero = xp.zeros_like(y)[None]
    law = zero + 1
    for success in p:
        law = xp.concatenate([law * (1 - success), zero]) + xp.concatenate([zero, law * success])
    return flatness(law.sum(1))


def jax_loss(case, loss, layout):
    """A function of (theta, noise, y)."""
    import jax
    import jax.numpy as jnp

    activation = jnp.tanh if case.activation == "tanh" else getattr(jax.nn, case.activation)

    def value(theta, noise, y):
        layers = unpack(theta, case.widths)
        samples = generate(layers, noise, activation, layout, lambda c, a, b: a @ b + c)
        if loss == "rank":
            return rank_loss(jnp, jax.nn.sigmoid, samples, y, case.temperature, layout)
        bins = jnp.arange(case.draws + 1, dtype=y.dtype)
        return bump_loss(jnp, jax.nn.sigmoid, samples, y, bins, layout)

    return value


def jax_value_and_grad(case, loss, layout, theta, noise, y):
    import jax

    function = jax.jit(jax.value_and_grad(jax_loss(case, loss, layout)))
    arguments = jax.device_put((theta, arrange(noise, layout), y))
    return lambda: jax.block_until_ready(function(*arguments))


def torch_value_and_grad(case, loss, layout, theta, noise, y, compiled, device="cpu"):
    import torch
    from torch.utils._pytree import tree_map

    activation = getattr(torch.nn.functional, case.activation)
    noise, y = tree_map(lambda a: torch.from_numpy(a).to(device), (arrange(noise, layout), y))
    bins = torch.arange(case.draws + 1, dtype=y.dtype, device=device)
    layers = [
        tuple(torch.tensor(array, device=device, requires_grad=True) for array in layer)
        for layer in unpack(theta, case.widths)
    ]
    leaves = [leaf for layer in layers for leaf in layer]

    def value(layers, noise, y):
        samples = generate(layers, noise, activation, layout, torch.addmm)
        if loss == "rank":
            return rank_loss(torch, torch.sigmoid, samples, y, case.temperature, layout)
        return bump_loss(torch, torch.sigmoid, samples, y, bins, layout)

    if compiled:
        torch._dynamo.config.recompile_limit = 1024  # past it, dynamo falls back to eager
        value = torch.compile(value, dynamic=False, fullgraph=True)

    def call():
        result = value(layers, noise, y)
        gradients = torch.autograd.grad(result, leaves)
        return result.detach(), torch.cat([part.reshape(-1) for part in gradients])

    return call


def jax_adam(case, layout, theta, y, steps, learning_rate):
    """A whole run on BumpLoss in one `lax.scan`, drawing fresh noise at each step.

    If y has more rows than the case, each step takes the next of them, with no shuffling.
    """
    import jax
    import jax.numpy as jnp

    value_and_grad = jax.value_and_grad(jax_loss(case, "bump", layout))
    shape = (case.rows, case.draws, case.widths[0])[:: 1 if layout == "rows" else -1]

    @jax.jit
    def run(theta, y, key):
        def step(state, count):
            theta, mean, square = state
            noise = jax.random.normal(jax.random.fold_in(key, count), shape, y.dtype)
            batches = y.reshape(-1, case.rows)
            value, gradient = value_and_grad(theta, noise, batches[count % len(batches)])
            mean = 0.9 * mean + 0.1 * gradient
            square = 0.999 * square + 0.001 * gradient**2
            move = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
            return (theta - learning_rate * move.astype(theta.dtype), mean, square), value

        start = (theta, jnp.zeros_like(theta), jnp.zeros_like(theta))
        return jax.lax.scan(step, start, jnp.arange(1, steps + 1))[1]

    arguments = (*jax.device_put((theta, y)), jax.random.key(0))
    return lambda: jax.block_until_ready(run(*arguments))


def jax_moments(objective, widths, layout, search, loop):
    """flatrank's algorithm on its own summary of the data and its own pool, as a jitted call."""
    import jax
    import jax.numpy as jnp

    problem = objective._problem
    (knots, pieces), basis, target, weights, *_ = problem.criterion.terms[0].summary.moments
    knots, pieces, pool = knots[0][np.isfinite(knots[0])], pieces[0], problem._pool_noise()
    j = np.arange(1, basis.orders + 1)
    c = (4.0 * j * j / (4 * j * j - 1)).astype(pool.dtype)

    def value(theta, noise):
        layers = unpack(theta, widths)
        draws = generate(layers, noise, jnp.tanh, layout, lambda c, a, b: a @ b + c).ravel()
        at = jnp.searchsorted(knots, draws, side="right", method=search)
        origin, rate, is_tail, _, c0, c1, c2, c3 = jnp.asarray(pieces)[at].T
        t = (draws - origin) * rate
        t = jnp.where(is_tail > 0, 1 - 1 / (1 + jnp.log1p(jnp.abs(t))), t)
        v = 2 * (((c3 * t + c2) * t + c1) * t + c0)

        def raise_order(pair, c):
            return (v * pair[0] - c * pair[1], pair[0]), pair[0].mean()

        means = jax.lax.scan(raise_order, (v, jnp.ones_like(v)), c, unroll=loop)[1]
        return (
            objective.scale
            * (weights.astype(v.dtype) * (means - target.astype(v.dtype)) ** 2).sum()
        )

    function = jax.jit(jax.value_and_grad(value))
    noise = jax.device_put(arrange(pool.T[:, None], layout))
    return lambda theta: jax.device_get(function(theta, noise))


def jax_bump_training(layout, y):
    """200 steps of Adam with fresh noise, as one compiled loop in float32."""
    import jax
    import jax.numpy as jnp

    case = CASES["tiny"]
    loss, shape = jax_loss(case, "bump", layout), arrange(np.empty((len(y), 10, 1)), layout).shape

    def step(state, turn):
        (theta, mean, square), (count, key) = state, turn
        gradient = jax.grad(loss)(theta, jax.random.normal(key, shape, "float32"), y)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        move = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.999**count)) + 1e-8)
        return (theta - 0.01 * move, mean, square), None

    @jax.jit
    def train(theta):
        turns = jnp.arange(1, 201, dtype="float32"), jax.random.split(jax.random.key(0), 200)
        return jax.lax.scan(step, (theta, 0 * theta, 0 * theta), turns)[0][0]

    theta = fr.MLP(case.widths).init(0).astype("float32")
    return lambda: np.asarray(train(theta))


def check_agreement(name, theirs, ours, dtype):
    tolerance = 2e-3 if dtype == "float32" else 1e-9
    for what, their, our in zip(("value", "gradient"), theirs, ours, strict=True):
        their = np.asarray(their.cpu() if hasattr(their, "cpu") else their)
        error = np.linalg.norm(their - our) / np.linalg.norm(our)
        if not error < tolerance:
            raise SystemExit(f"{name}: the {what} differs from flatrank's by {error:.1e}")
