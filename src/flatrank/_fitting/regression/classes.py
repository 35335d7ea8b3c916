"""Fitting a classifier: a softmax on the same networks, stacked with a linear score."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._backends import Outcome
from ..._core import Floats, Indices, special
from ..._distributions.regression import LEAST_CHANCE, Classifier, normalised
from ..._distributions.transforms.curve import IDENTITY, Curve
from ..._optimize import Result
from ..arguments import TrainingOptions
from ..ridge import solve_ridge
from ..rows import TrainingRows
from ..transforms.inputs import fit_input_encoding
from .ensemble import PATIENCE, CrossValidation, Ensemble, Score, default_steps
from .preprocessing import UNTRANSFORMED, preprocess
from .unseen import fit_unseen

NEVER = -50.0  # the logit of a class that only pads the network's outputs
STACKING_PRIOR = 1.0  # its precision, toward the networks' own chances
LEAST_SLOPE = 1e-3
MOST_LEVELS = 512  # of a category, that get indicators: no target encoding orders many classes


def fit_classifier(
    rows: TrainingRows,
    options: TrainingOptions,
    patience: int = PATIENCE,
    earlier: Classifier | None = None,
) -> tuple[Classifier | None, Result]:
    """y holds 0, 1, ... There is none unless it beats the classes' shares on held-out rows."""
    codes = rows.y.astype(np.intp)
    shares = np.bincount(codes, rows.weights) / rows.weights.sum()
    encoding = earlier.encoding if earlier else None
    if encoding is None and len(shares) > 2:
        encoding = fit_input_encoding(rows, options.rng, MOST_LEVELS)
    prepared = preprocess(rows, [UNTRANSFORMED], encoding, options.rng)
    folds = CrossValidation(rows, prepared, options, patience, len(shares))
    held, thetas = folds.held_out, folds.first_thetas()
    weights, came = rows.weights[held], (codes[held], np.arange(len(held)))

    def losses(chances: Floats) -> Floats:
        return -weights * np.log(chances[came].clip(LEAST_CHANCE))

    def score(chances: Floats) -> Score:
        """It has a floor, since so many rows cannot show that a class is rarer than that."""
        return Score(*[max(float(losses(chances).mean()), 0.2 / len(held))] * 2)

    for parts in map(folds.network.unpack, thetas):
        parts.head_bias[:] = NEVER
        parts.head_bias[: len(shares)] = np.log(shares)
    targets = np.column_stack([codes, codes, rows.weights])
    thetas = thetas if earlier is None else earlier.thetas.astype(np.float64)
    ensemble = Ensemble(folds, targets, Outcome.CLASSES, thetas, score)
    result = ensemble.train(default_steps(len(codes)))
    logs = np.log(ensemble.best.clip(LEAST_CHANCE)) - np.log(shares)[:, None]
    links = _links(prepared.predicted[held], shares.min()) if len(shares) == 2 else []
    scores = [np.outer([0, 1], link.at(prepared.predicted[held])) for link in links]
    (sharpness, *slopes), chances = _stack(np.array([logs, *scores]), shares, came, weights)
    plain = np.broadcast_to(shares[:, None], chances.shape)
    gains = losses(plain) - losses(chances) - 1 / len(held)  # less Akaike's price of stacking
    if not rows.shows_gain(gains, held):
        return None, result
    linear, link = None, IDENTITY
    if links:
        values = np.dot(slopes, [each.values for each in links])
        linear, link = prepared.linear, Curve(links[0].inputs, values)
    fields = ensemble.best_thetas, shares ** (1 - sharpness), sharpness, linear, link, None
    classifier = _with_the_datas_shares(Classifier(prepared.encoding, *fields), rows, options)

    def log_odds(x: Floats) -> Floats:
        chances = classifier.chances(options.backend, x)[0].clip(1e-4, 1 - 1e-4)
        return np.outer([1, 0], special.logit(chances))

    return replace(
        classifier, unseen=fit_unseen(rows, prepared.encoding, log_odds, options.rng)
    ), result


def _links(predicted: Floats, rarer: float) -> list[Curve]:
    """From a linear model's chance to a standardised score: itself, and its logit."""
    logits = np.linspace(1, -1, 41) * special.logit(rarer / 5)
    inputs, links = special.expit(logits), []
    for values in (inputs, logits):
        scores = Curve(inputs, values).at(predicted)
        links.append(Curve(inputs, (values - scores.mean()) / max(scores.std(), 0.01 * rarer)))
    return links


def _stack(
    terms: Floats, shares: Floats, came: tuple[Indices, Indices], weights: Floats
) -> tuple[list[float], Floats]:
    """A logistic regression on out-of-fold scores (terms, classes, rows): its slopes and chances.

    Early stopping leaves the networks too flat, which the first slope undoes.
    """
    start = np.eye(len(terms))[0]
    slopes, precision, offsets = start, 1 + STACKING_PRIOR * start, np.log(shares)
    seen = np.bincount(came[0], weights, len(shares)) + 1
    for _ in range(12 if len(shares) < 50 else 3):  # Newton's method, on the slopes above 0
        chances = special.softmax(np.tensordot(slopes, terms, 1) + offsets[:, None], axis=0)
        offsets = offsets + np.log(seen / (chances @ weights + 1))
        centred = terms - (terms * chances).sum(axis=1, keepdims=True)
        gradient = centred[:, came[0], came[1]] @ weights - precision * (slopes - start)
        is_free = (slopes > LEAST_SLOPE) | (gradient > 0)
        flat = centred.reshape(len(terms), -1) * is_free[:, None]
        move = solve_ridge(flat * (chances * weights).ravel() @ flat.T, gradient, precision)
        move *= is_free
        slopes = (slopes + move / max(1, 2 * np.abs(move).max())).clip(LEAST_SLOPE, 3)
    chances = special.softmax(np.tensordot(slopes, terms, 1) + offsets[:, None], axis=0)
    return slopes.tolist(), chances


def _with_the_datas_shares(
    classifier: Classifier, rows: TrainingRows, options: TrainingOptions
) -> Classifier:
    """By iterative proportional fitting."""
    count = len(classifier.factors)
    some = options.rng.permutation(len(rows.y))[: max(2000, 2**20 // max(count, len(rows.x)))]
    chances, weights = classifier.chances(options.backend, rows.x[:, some]), rows.weights[some]
    seen, factors = np.bincount(rows.y[some].astype(np.intp), weights, count) + 1, np.ones(count)
    for _ in range(10):
        factors *= seen / (normalised(chances * factors[:, None]) @ weights + 1)
    return replace(classifier, factors=classifier.factors * factors)
