"""The Kalman filter, against the Gaussian process that its model is."""

import numpy as np
import pytest
from statsmodels.tsa.arima_process import arma_acovf

from flatrank._backends import CPU, KalmanSettings, Track, select_backend

N, STEPS, FLAT = 30, 4, 1e7
# No discounting, no tempering and no outliers.
RULES = np.array([1, 1, 1, 1e300, 1, 1e9, 0, 1e-9])
DYNAMICS = np.array([[0, 0.4, 0.3, 0.1, 0.8, 0.2, 0.6, 0], [0, 0, 1, 0.5, 0.7, 0, 1, 0.3]])
SETTINGS = KalmanSettings(
    DYNAMICS, np.array([[0.5, 3], [1, 0]]), np.array([[0, 0.1], [0, 0]]), RULES
)
RNG = np.random.default_rng(0)
Y = np.where(np.isin(range(N), [7, 8, 20]), np.nan, RNG.normal(size=N).cumsum())
DESIGN, EXTRA = RNG.normal(size=(N + STEPS, 2)), RNG.random(N + STEPS) * (np.arange(N + STEPS) >= N)
SEEN, AHEAD = np.flatnonzero(~np.isnan(Y)), np.arange(N, N + STEPS)


def covariance(setting):
    _, noise, level, slope, damping, cycle, persistence, pull = DYNAMICS[setting]
    times = np.arange(N + STEPS)
    lags, shared = np.abs(times - times[:, None]), np.minimum(times, times[:, None])
    sums = np.tril(np.ones(lags.shape)) * (times > 0)
    total = FLAT + level * shared + np.diag(noise + EXTRA)
    if pull:  # an AR(2)
        total += slope * arma_acovf([1, pull - 1 - damping, damping], [1], len(times))[lags]
    else:
        total += sums @ (slope * damping**lags / (1 - damping**2)) @ sums.T
        total += cycle * persistence**lags / (1 - persistence**2)
    for column, prior, wander in zip(DESIGN.T, *(v[setting] for v in SETTINGS[1:3]), strict=True):
        total += np.outer(column, column) * (prior + wander * shared)
    return total


def exact(setting):
    """The log-likelihood with the variance integrated out, and the steps' mean and covariance."""
    whole = covariance(setting)
    past, cross = whole[np.ix_(SEEN, SEEN)], whole[np.ix_(AHEAD, SEEN)]
    squares, count = Y[SEEN] @ np.linalg.solve(past, Y[SEEN]), len(SEEN) - 1
    likelihood = -(np.linalg.slogdet(past)[1] - np.log(FLAT) + count * np.log(squares)) / 2
    rest = whole[np.ix_(AHEAD, AHEAD)] - cross @ np.linalg.solve(past, cross.T)
    return likelihood, cross @ np.linalg.solve(past, Y[SEEN]), squares / count * rest


def track(paths):
    picks = np.zeros((1, paths.shape[-1]))
    return Track(Y, DESIGN, EXTRA, 1e9, 1e9, 0, 1.0, np.array([N]), STEPS, picks, paths)


def test_the_likelihoods_and_the_mixtures_moments_are_exact():
    [found] = CPU.kalman_filter(SETTINGS, [track(np.empty((1, STEPS, 0)))])
    likelihoods, means, covariances = map(np.array, zip(exact(0), exact(1), strict=True))
    np.testing.assert_allclose(found.likelihoods, likelihoods, rtol=1e-5)
    weights = np.exp(likelihoods) / np.exp(likelihoods).sum()
    mean = weights @ means
    variance = weights @ (covariances.diagonal(0, 1, 2) + (means - mean) ** 2)
    np.testing.assert_allclose(found.moments, [mean, variance], rtol=1e-4)


def test_paths_have_the_joint_distribution():
    paths = np.eye(STEPS, STEPS + 1)[None]  # each innovation alone, and none
    CPU.kalman_filter(SETTINGS, [track(paths)])
    (_, mean, expected), responses = exact(0), paths[0, :, :-1] - paths[0, :, -1:]
    np.testing.assert_allclose(paths[0, :, -1], mean, rtol=1e-4)
    np.testing.assert_allclose(responses @ responses.T, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("setting", [0, 1])
def test_whitening_is_by_the_covariances_cholesky_factor(setting):
    terms = np.random.default_rng(1).normal(size=(N, 11))
    factor = np.linalg.cholesky(covariance(setting)[np.ix_(SEEN, SEEN)])
    expected = np.zeros(terms.shape)
    expected[SEEN[1:]] = np.linalg.solve(factor, terms[SEEN])[1:]
    CPU.kalman_whiten(SETTINGS, setting, track(np.empty((1, STEPS, 0))), terms)
    np.testing.assert_allclose(terms, expected, atol=1e-5)


def test_any_number_of_threads_gives_the_same_bits():
    tracks = [track(np.empty((1, STEPS, 0)))._replace(y=k * Y) for k in range(1, 20)]
    one, two = (select_backend("cpu", count).kalman_filter(SETTINGS, tracks) for count in (1, 2))
    assert all(np.array_equal(a.moments, b.moments) for a, b in zip(one, two, strict=True))
