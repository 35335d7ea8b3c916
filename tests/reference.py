"""The maths in plain float64 NumPy, written for clarity and by other routes than the kernels."""

from itertools import pairwise

import numpy as np
from scipy import stats
from scipy.special import expit

# name: (function, slope), both of the pre-activation
ACTIVATIONS = {
    "identity": (lambda x: x, np.ones_like),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "relu": (lambda x: np.maximum(x, 0), lambda x: 1.0 * (x > 0)),
    "leaky_relu": (lambda x: np.where(x > 0, x, 0.01 * x), lambda x: np.where(x > 0, 1, 0.01)),
    "elu": (
        lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
        lambda x: np.exp(np.minimum(x, 0)),
    ),
    "sigmoid": (expit, lambda x: expit(x) * expit(-x)),
    "softplus": (lambda x: np.logaddexp(x, 0), expit),
    "silu": (lambda x: x * expit(x), lambda x: expit(x) * (1 + x * expit(-x))),
}
INPUT_STREAM, JITTER_STREAM = 0, 1


def relative_error(found, expected):
    return np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected)


def finite_differences(function, point, step=1e-6):
    units = np.eye(point.size).reshape(-1, *point.shape)
    slopes = [function(point + step * unit) - function(point - step * unit) for unit in units]
    return np.reshape(slopes, point.shape) / (2 * step)


def network(net, theta, inputs):
    """The outputs and the pullback."""
    theta, hidden = np.asarray(theta, float), np.asarray(inputs, float)
    saved, start = [], 0
    for (n_in, n_out), name in zip(pairwise(net.widths), net.activations, strict=True):
        weights = theta[start : start + n_in * n_out].reshape(n_in, n_out)
        start += weights.size + n_out
        before = hidden @ weights + theta[start - n_out : start]
        function, slope = ACTIVATIONS[name]
        saved.append((hidden, weights, slope(before)))
        hidden = function(before)

    def pullback(d):
        parts = []
        for below, weights, slope in reversed(saved):
            d = d * slope
            parts = [(below.T @ d).ravel(), d.sum(0), *parts]
            d = d @ weights.T
        return np.concatenate(parts), d

    return hidden, pullback


def philox(counter, key):
    """Philox4x32-10 on four arrays of 32-bit words."""
    a, b, c, d = np.broadcast_arrays(*(np.asarray(word, np.uint64) for word in counter))
    low, high, mask = key & 0xFFFFFFFF, key >> 32, 0xFFFFFFFF
    for _ in range(10):
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = right >> 32 ^ b ^ low, right & mask, left >> 32 ^ d ^ high, left & mask
        low, high = (low + 0x9E3779B9) & mask, (high + 0xBB67AE85) & mask
    return np.array([a, b, c, d])


def key_of(rng):
    return int(np.random.default_rng(rng).integers(2**64, dtype="uint64"))


def keyed_words(key, stream, slots, rows, first_row=0):
    row = first_row + np.arange(rows, dtype=np.uint64)
    groups = [philox((row & 0xFFFFFFFF, row >> 32, g, stream), key) for g in range(slots // 4 + 1)]
    return np.concatenate(groups)[:slots]


def keyed_uniforms(key, stream, slots, rows, first_row=0):
    return (keyed_words(key, stream, slots, rows, first_row) + 0.5) / 2**32


def keyed_normals(rng, rows, draws, columns):
    """An objective's default noise, (rows, draws, columns)."""
    uniforms = keyed_uniforms(key_of(rng), INPUT_STREAM, columns * draws, rows)
    return stats.norm.ppf(uniforms).reshape(columns, draws, rows).T


def jitter(rng, rows, law=stats.logistic, slices=1):
    return law.ppf(keyed_uniforms(key_of(rng), JITTER_STREAM, slices, rows)).squeeze()


def flatness(counts):
    """The loss, and its gradient in the counts."""
    total, bins = counts.sum(), len(counts)
    gaps = counts / total - 1 / bins
    jacobian = (np.eye(bins) * total - counts) / total**2
    return (gaps**2).sum(), jacobian @ (2 * gaps)


def column(weights):
    return np.reshape(weights, (-1, 1))


def bump_loss(samples, y, sharpness=10, width=0.1, weights=1):
    """The value, the gradient in the samples, and the counts."""
    logits = sharpness * (np.asarray(y, float)[:, None] - samples)
    distances = (expit(logits).sum(1)[:, None] - np.arange(samples.shape[1] + 1)) / width
    bumps = column(weights) * np.exp(-0.5 * distances**2)
    value, d_counts = flatness(bumps.sum(0))
    d_rank = (-bumps * distances / width) @ d_counts
    return value, -sharpness * d_rank[:, None] * expit(logits) * expit(-logits), bumps.sum(0)


def poisson_binomial(p):
    """The law (n, K + 1) of the successes, from its generating function at the roots of unity."""
    bins = p.shape[1] + 1
    roots = np.exp(2j * np.pi * np.arange(bins) / bins)
    return np.fft.fft(np.prod(1 + p[:, :, None] * (roots - 1), axis=1)).real / bins


def rank_loss(samples, y, temperature, noise=0.0, weights=1, score=flatness):
    logits = ((np.asarray(y, float) + temperature * noise)[:, None] - samples) / temperature
    p = expit(logits)
    counts = (column(weights) * poisson_binomial(p)).sum(0)
    value, d_counts = score(counts)
    others = [poisson_binomial(np.delete(p, k, axis=1)) for k in range(p.shape[1])]
    d_p = column(weights) * np.stack([law @ np.diff(d_counts) for law in others], axis=1)
    return value, -d_p * p * expit(-logits) / temperature, counts


def objective(net, theta, loss, noise, x=None):
    """The value and the gradient in theta; loss maps samples to (value, gradient, ...)."""
    rows, draws, _ = noise.shape
    if x is not None:
        noise = np.concatenate([np.repeat(x.reshape(rows, 1, -1), draws, axis=1), noise], axis=2)
    out, pullback = network(net, theta, noise.reshape(rows * draws, -1))
    shape = (rows, draws) if out.shape[1] == 1 else (rows, draws, -1)
    value, d_samples, *_ = loss(out.reshape(shape))
    return value, pullback(d_samples.reshape(out.shape))[0]


def adam(value_and_grad, theta, steps, learning_rate):
    mean = square = 0
    history = []
    for step in range(1, steps + 1):
        value, gradient = value_and_grad(theta)
        history.append(value)
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient**2
        scale = np.sqrt(square / (1 - 0.999**step)) + 1e-8
        theta = theta - learning_rate * mean / (1 - 0.9**step) / scale
    return theta, history


def soft_rank(values, reference, temperature):
    """The ranks and their slopes (n, m) in each difference, from all pairs."""
    logits = (
        np.subtract.outer(np.asarray(values, float), np.asarray(reference, float)) / temperature
    )
    return stats.laplace.cdf(logits).mean(1), stats.laplace.pdf(logits) / temperature / len(
        reference
    )


def pooled_loss(samples, y, k, temperature, noise=0.0, dual=False, weights=1):
    values, pool = (samples, y) if dual else (y, samples)
    ranks, slopes = soft_rank(np.asarray(values, float) + temperature * noise, pool, temperature)
    ranks, bins = np.where(ranks < 1e-200, 0, ranks)[:, None], np.arange(k + 1)
    counts = (column(weights) * stats.binom.pmf(bins, k, ranks)).sum(0)
    value, d_counts = flatness(counts)
    fewer = stats.binom(k - 1, ranks)
    d_ranks = k * column(weights) * (fewer.pmf(bins - 1) - fewer.pmf(bins)) @ d_counts
    return value, d_ranks * slopes.sum(1) if dual else -d_ranks @ slopes, counts


def energy_score(samples, y, weights=1):
    n, draws = samples.shape[:2]
    shares = np.reshape(weights / np.mean(weights), (-1, 1, 1))
    points = np.asarray(samples, float).reshape(n, draws, -1)

    def lengths_and_units(vectors):
        lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
        return lengths, vectors / np.where(lengths > 0, lengths, 1)

    errors, toward = lengths_and_units(points - np.reshape(y, (n, 1, -1)))
    spreads, apart = lengths_and_units(points[:, :, None] - points[:, None])
    value = (shares * errors).mean() - (shares * spreads.sum(2)).mean() / (2 * (draws - 1))
    gradient = shares * (toward - apart.sum(2) / (draws - 1)) / (n * draws)
    return value, gradient.reshape(samples.shape)


def sliced(loss, samples, y, directions):
    """loss(slice, samples, y) is the one-dimensional loss. The columns are brought to one scale."""
    low, median, high = np.quantile(np.asarray(y, float), [0.25, 0.5, 0.75], axis=0)
    scales = np.where(low < high, (high - low) / 1.349, np.abs(y - median).mean(0))
    common = np.sqrt(np.mean(scales**2)) or 1
    directions = directions * (common / np.where(scales > 0, scales, common))[:, None]
    parts = [loss(s, samples @ unit, y @ unit) for s, unit in enumerate(directions.T)]
    gradients = [part[1][..., None] * unit for part, unit in zip(parts, directions.T, strict=True)]
    return np.mean([part[0] for part in parts]), np.mean(gradients, axis=0)


def pool_uniforms(key, steps, size):
    words = keyed_words(key, INPUT_STREAM, 1 + len(steps), size)
    row = np.arange(size, dtype=np.uint64)
    lattice = [(words[c + 1, 0] + row * step) % 2**32 for c, step in enumerate(steps)]
    return (np.array([((row << 32) + words[0]) // size, *lattice]) + 0.5) / 2**32


def qrnn_predict(qrnn, theta, x, masks=(1, 1)):
    """(n, knots) or (n, classes), from each table's rows written out in full."""
    parts, first = qrnn.unpack(np.asarray(theta, float)), 0
    total = parts.first_bias + (x[:, 0] * parts.gates) @ parts.linear
    for column, (ramps, alone) in enumerate(qrnn.tables):
        rows, first = parts.table[first : first + ramps + alone].copy(), first + ramps + alone
        rows[:ramps] = rows[:ramps].cumsum(0) - rows[:ramps].sum(0) / 2
        hats = np.maximum(1 - np.abs(x[:, 1, column, None] - np.arange(len(rows))), 0)
        total = total + parts.gates[column] * hats @ rows
    silu = ACTIVATIONS["silu"][0]
    hidden = masks[1] * silu((masks[0] * silu(total)) @ parts.hidden + parts.hidden_bias)
    out = hidden @ parts.head + parts.head_bias
    if qrnn.classes:
        return (np.exp(out) / np.exp(out).sum(1, keepdims=True))[:, : qrnn.classes]
    knots = np.column_stack([0 * out[:, 0], np.exp(out[:, 1:2] + out[:, 2:]).cumsum(1)])
    return knots + (out[:, 0] - knots[:, knots.shape[1] // 2])[:, None]
