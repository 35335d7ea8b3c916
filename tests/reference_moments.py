"""RankMoments in plain NumPy and SciPy, as docs/maths.md states it. Rows come first."""

from itertools import combinations

import numpy as np
from numpy.polynomial import legendre
from scipy.interpolate import CubicHermiteSpline
from scipy.special import ndtri

import reference


def smooth_rank(sample, count, normal=False):
    """A function from values to (ranks, slopes)."""
    ordered, n = np.sort(np.asarray(sample, float)), len(sample)
    edge = np.arcsin(np.sqrt(min(0.1, 0.5 / np.sqrt(n))))
    levels = np.sin(np.linspace(edge, np.pi / 2 - edge, count)) ** 2
    knots = np.unique(ordered[(levels * n + 1e-6).astype(int)])
    p = np.array([np.mean(ordered < k) + np.mean(ordered == k) / 2 for k in knots])
    heights = ndtri(p) if normal else 2 * p - 1
    rooms = (8, 8) if normal else (1 + heights[0], 1 - heights[-1])
    secants = np.pad(np.diff(heights) / np.diff(knots), 1, "edge")
    slopes = 2 / (1 / secants[:-1] + 1 / secants[1:])
    spline = CubicHermiteSpline(knots, heights, slopes)

    def apply(values):
        values = np.asarray(values, float)
        inside = values.clip(knots[0], knots[-1])
        ranks, d_ranks = spline(inside), spline(inside, 1)
        for end, sign, room in ((0, -1, rooms[0]), (-1, 1, rooms[1])):
            t = np.maximum(sign * (values - knots[end]), 0) * slopes[end] / room
            ranks += sign * room * (1 - 1 / (1 + np.log1p(t)))
            d_ranks /= (1 + t) * (1 + np.log1p(t)) ** 2
        return ranks, d_ranks

    return apply


def polynomials(u, orders):
    """The orthonormal Legendre polynomials 1..orders, and their slopes: (..., orders)."""
    series = np.diag(np.sqrt(2 * np.arange(orders + 1) + 1))[:, 1:]
    return (
        np.moveaxis(legendre.legval(u, own), 0, -1) for own in (series, legendre.legder(series))
    )


def features(values, maps, orders, crossed, covariates=None):
    """For values (..., d): the features (..., q), their slopes (..., q, d) and their weights."""
    d, parts = len(maps), []
    ranks = [own(values[..., c]) for c, own in enumerate(maps)]
    p, slopes = zip(*(polynomials(u, orders) for u, _ in ranks), strict=True)
    dp = [slopes[c][..., None] * ranks[c][1][..., None, None] * np.eye(d)[c] for c in range(d)]
    w = 1 / (np.arange(1, orders + 1) * np.arange(2, orders + 2))
    parts += [(p[c][..., j], dp[c][..., j, :], w[j]) for c in range(d) for j in range(orders)]
    for a, b in combinations(range(d), 2):
        for i, j in np.ndindex(crossed, crossed):
            first, second = p[a][..., i], p[b][..., j]
            slope = dp[a][..., i, :] * second[..., None] + dp[b][..., j, :] * first[..., None]
            parts.append((first * second, slope, w[i] * w[j]))
    for h, weight in covariates or ():
        for c, j in np.ndindex(d, crossed):
            parts.append((p[c][..., j] * h, dp[c][..., j, :] * h[..., None], w[j] * weight))
    found, slopes, weights = zip(*parts, strict=True)
    return np.stack(found, -1), np.stack(slopes, -2), np.array(weights)


def rank_moments(samples, y, x=None, independent=False, whitened=False):
    """The value and the gradient, for y (n, d) and samples (m, d), or (n, K, d) with x (n, p)."""
    (n, d), samples = y.shape, np.asarray(samples, float)
    orders = int(np.clip(round(3 * n ** (1 / 3)), 6, 48))
    crossed = int(np.clip(np.sqrt(512 / max(d * (d - 1), 1)), 2, min(orders, 12)))
    if whitened:
        orders = int(np.clip(round(0.8 * n ** (1 / 3)), 4, 12))
    crossed = 2 if whitened or x is not None else crossed
    maps, covariates = [smooth_rank(column, min(2 * orders, 63)) for column in y.T], []
    for column in () if x is None else x.T:
        h = next(polynomials(smooth_rank(column, 15)(column)[0], 3))
        covariates += [(h[:, j, None], 2 / ((j + 1) * (j + 2))) for j in range(3)]
    seen = features(y[:, None], maps, orders, crossed, covariates)[0][:, 0]
    drawn, slopes, weights = features(samples, maps, orders, crossed, covariates)
    flat = drawn.reshape(-1, len(weights))
    gaps, m, matrix = flat.mean(0) - seen.mean(0), len(flat), np.diag(weights)
    if whitened:
        along, axes = np.linalg.eigh(np.cov(seen.T, bias=True))
        matrix = axes / along.clip(0.02) @ axes.T
    value, seeds = gaps @ matrix @ gaps, 2 * matrix @ gaps / m + 0 * drawn
    if independent:
        value -= weights @ flat.var(0, ddof=1) / m
        seeds -= 2 * weights * (drawn - flat.mean(0)) / (m * (m - 1))
    gradient = (seeds[..., None] * slopes).sum(-2)
    if x is not None:
        maps = [smooth_rank(column, 7, normal=True) for column in y.T]
        scores, d_scores = np.stack([own(samples[..., c]) for c, own in enumerate(maps)], -1)
        observed = np.stack([own(y[:, c])[0] for c, own in enumerate(maps)], -1)
        energy, d_energy = reference.energy_score(scores, observed)
        value, gradient = value + energy, gradient + d_energy * d_scores
    return value, gradient
