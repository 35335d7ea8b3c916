import numpy as np
import pytest
from scipy.interpolate import make_interp_spline
from scipy.special import expit

import reference
from flatrank._backends import (
    BATCH,
    LEVEL_WEIGHTS,
    LEVELS,
    LOGITS,
    MASK_STARTS,
    QRNN,
    Outcome,
    QRNNData,
    QRNNSettings,
    select_backend,
)
from flatrank._engine import derive_key
from reference import relative_error
from support import TOLERANCE, assert_same_bits

# Ramps, ramps and a missing value, no table, a category
NET = QRNN(np.array([[5, 0], [3, 1], [0, 0], [0, 4]], np.int32))
RNG = np.random.default_rng(0)
X = RNG.standard_normal((301, 2, 4)).astype("f4").astype(float)
X[:, 1] = (RNG.random((301, 4)) * [4, 3, 0, 4] // [1 / 64, 1 / 64, 1, 1]) / [64, 64, 1, 1]
THETAS = (0.15 * RNG.standard_normal((2, NET.size))).astype("f4").astype(float)
for _theta in THETAS:
    NET.unpack(_theta).gates[:] = [1, 0.5, 2, 0.25]
    NET.unpack(_theta).head_bias[1] = -2
CLASSIFIER = QRNN(NET.tables, classes=70)
CLASS_THETAS = (0.3 * RNG.standard_normal((2, CLASSIFIER.size))).astype("f4").astype(float)
MASKS = (RNG.random(MASK_STARTS + 128) > 0.2) * 1.25
BATCHES = RNG.integers(301, size=(2, 3, BATCH))
Y, WEIGHTS = RNG.standard_normal(301).round(3), RNG.integers(3, size=301)
ENDS = {
    "points": (Y, Y),
    "intervals": (np.where(Y < -1, -1e4, Y - 0.6 * (Y < 0.5)), np.where(Y > 1, 1e4, Y)),
    "classes": (np.arange(301) % 70,) * 2,
}


def train(backend, dtype, kind, settings, pace, threads=None):
    kernels = select_backend(backend, threads)
    net, thetas = (CLASSIFIER, CLASS_THETAS) if kind == "classes" else (NET, THETAS)
    state = np.stack([thetas, 0 * thetas, 0 * thetas, thetas], axis=1)
    targets = np.column_stack([*ENDS[kind], WEIGHTS])
    with kernels.active():
        x, targets, masks, state = (kernels.asarray(a, dtype) for a in (X, targets, MASKS, state))
        data, batches = QRNNData(x, targets, Outcome[kind.upper()], masks), BATCHES[:, : len(pace)]
        losses = kernels.qrnn_steps(net, data, state, batches.copy(), 0, np.array(pace), settings)
        return kernels.to_host(state), kernels.to_host(losses)


def knots_in_training(theta, batch, net=NET):
    starts = [derive_key(int(row), place) % MASK_STARTS for place, row in enumerate(batch)]
    masks = MASKS[np.add.outer(starts, np.arange(128))]
    return reference.qrnn_predict(net, theta, X[batch], np.hsplit(masks, 2))


@pytest.mark.parametrize("rows", [1, 17, 301])
@pytest.mark.parametrize(("net", "thetas"), [(NET, THETAS), (CLASSIFIER, CLASS_THETAS)])
def test_the_mean_knots_and_chances_match_the_reference(backend, dtype, rows, net, thetas):
    kernels = select_backend(backend, None)
    with kernels.active():
        given = (kernels.asarray(array, dtype) for array in (thetas, X[:rows]))
        found = kernels.to_host(kernels.qrnn_predict(net, *given))
    expected = np.mean([reference.qrnn_predict(net, theta, X[:rows]) for theta in thetas], 0)
    assert relative_error(found.T, expected) < TOLERANCE[dtype]


@pytest.mark.parametrize("kind", ["points", "intervals"])
def test_the_gradient_is_that_of_the_expected_pinball_loss(backend, dtype, kind):
    """With beta1 = 0 the first moment is the gradient."""
    state, losses = train(backend, dtype, kind, QRNNSettings(0, 0.5, 1, 0, 0), [[0.0, 0]])
    theta, batch = THETAS[1], BATCHES[1, 0]
    knots = knots_in_training(theta, batch)
    lower, upper = (end[batch, None] for end in ENDS[kind])
    weights = WEIGHTS[batch, None] * LEVEL_WEIGHTS / BATCH
    distances = LEVELS * (lower - knots).clip(0) + (1 - LEVELS) * (knots - upper).clip(0)
    assert losses[1, 0] == pytest.approx((weights * distances).sum(), rel=TOLERANCE[dtype])

    def cdf(points):
        pairs = zip(knots, points, strict=True)
        return expit([make_interp_spline(own, LOGITS, 1)(point) for own, point in pairs])

    within = ((LEVELS - cdf(lower)) / (cdf(upper) - cdf(lower) + 1e-300)).clip(0, 1)
    slopes = weights * (np.where(knots > upper, 1, np.where(knots > lower, within, 0)) - LEVELS)
    for index in range(len(NET.shapes)):
        direction = np.zeros_like(theta)
        part = NET.unpack(direction)[index]
        part[:] = NET.unpack(state[1, 1])[index] + 1e-3 * np.sin(np.arange(part.shape[-1]))
        direction /= np.linalg.norm(direction)
        ahead, behind = (knots_in_training(theta + h * direction, batch) for h in (1e-5, -1e-5))
        expected = (slopes * (ahead - behind)).sum() / 2e-5
        assert state[1, 1] @ direction == pytest.approx(expected, rel=max(1e-7, TOLERANCE[dtype]))


def test_for_classes_the_gradient_is_that_of_the_likelihood(backend, dtype):
    state, losses = train(backend, dtype, "classes", QRNNSettings(0, 0.5, 1, 0, 0), [[0.0, 0]])
    theta, batch = CLASS_THETAS[1], BATCHES[1, 0]

    def chances(theta):
        return knots_in_training(theta, batch, CLASSIFIER)[np.arange(BATCH), batch % 70]

    weights = WEIGHTS[batch] / BATCH
    assert losses[1, 0] == pytest.approx(weights @ (1 - chances(theta)), rel=TOLERANCE[dtype])
    direction = state[1, 1] + 1e-3 * np.sin(np.arange(len(theta)))
    ahead, behind = (weights @ np.log(chances(theta + h * direction)) for h in (1e-5, -1e-5))
    expected = pytest.approx((behind - ahead) / 2e-5, rel=max(1e-6, TOLERANCE[dtype]))
    assert state[1, 1] @ direction == expected


def test_a_step_is_adamw_with_a_penalty_on_the_gates(backend):
    gradient = train(backend, "float64", "points", QRNNSettings(0, 0.5, 1, 0, 0), [[0.0, 0]])[0][
        0, 1
    ]
    settings = QRNNSettings(0.9, 0.99, 1e-3, 0.5, 0.125)
    theta, _, _, average = train(backend, "float64", "points", settings, [[0.4, 0.25]])[0][0]
    kept = np.ones(NET.size)
    kept[: sum(part.size for part in NET.unpack(kept)[:4])] = 1 - 0.4 * 0.5
    NET.unpack(gradient).gates[:] += 0.125
    expected = kept * THETAS[0] - 0.4 * gradient / (np.abs(gradient) + 1e-3)
    NET.unpack(expected).gates[:] = NET.unpack(expected).gates.clip(0)
    used = sum(part.size for part in NET.unpack(kept))
    assert NET.unpack(theta).gates.min() == 0
    assert relative_error(theta[:used], expected[:used]) < 1e-10
    assert relative_error(average, 0.75 * THETAS[0] + 0.25 * theta) < 1e-10


def test_steps_have_the_same_bits_on_any_number_of_threads(backend, dtype):
    run = "intervals", QRNNSettings(0.9, 0.99, 1e-8, 0.1, 0.01), 3 * [[0.01, 0.5]]
    assert_same_bits(*(train(backend, dtype, *run, threads) for threads in (1, 7)))
