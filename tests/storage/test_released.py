"""What users stored with 0.1.0 opens, and answers as it did then."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import flatrank as fr

pytest.importorskip("pandas")
from distributions import assert_same_shares
from questions import DRAWS, QUESTIONS, quantities

SAVED = Path(__file__).parent / "saved"
STORED = sorted(
    path for kind in ("flatrank", "pickle") for path in SAVED.glob(f"release_0.1.0/*.{kind}")
)
# scikit-learn warns of a pickle from any other version of itself.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def open_stored(path):
    if "regressor" in path.name:
        pytest.importorskip("sklearn")
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else fr.load(path)


def assert_answers_alike(stored, path):
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    if "regressor" in path.name:  # the last answer is a sliced loss's value, not the estimator's
        assert (stored.loss is None) == (expected.pop() == [0])
    # float32 networks round differently on each instruction set, and with x that release took its
    # summaries from 200 to 1,000 draws.
    tolerance = 0.04 if path.stem.startswith(("given", "two", "regressor")) else 1.1e-3
    for found, answer in zip(QUESTIONS[path.stem](stored), expected, strict=True):
        if found is not None:
            np.testing.assert_allclose(found, answer, rtol=1e-3, atol=tolerance)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_answers_alike_also_once_stored_again(path):
    stored = open_stored(path)
    assert_answers_alike(stored, path)
    assert_answers_alike(pickle.loads(pickle.dumps(stored)), path)


DRAWN = [path for path in [*STORED, *sorted(SAVED.glob("v1_*.flatrank"))] if path.stem in DRAWS]


@pytest.mark.parametrize("size", [3000, pytest.param(200_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("path", DRAWN, ids=lambda path: path.name)
def test_it_draws_from_the_same_distribution_once_stored_again(path, size):
    expected = json.loads((SAVED / "format_1_shares.json").read_text())
    stored = pickle.loads(pickle.dumps(open_stored(path)))
    draws = quantities(path.stem, stored, size)
    assert_same_shares(draws, expected[path.stem], expected["size"], path.stem)
