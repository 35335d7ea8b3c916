"""What users stored with 0.1.0 opens, and answers as it did then."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import flatrank as fr

pytest.importorskip("pandas")
from questions import QUESTIONS

STORED = sorted(
    path
    for kind in ("flatrank", "pickle")
    for path in Path(__file__).parent.glob(f"saved/release_0.1.0/*.{kind}")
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
    for found, answer in zip(QUESTIONS[path.stem](stored), expected, strict=True):
        # float32 networks round differently on each instruction set.
        np.testing.assert_allclose(found, answer, rtol=1e-3, atol=1.1e-3)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_answers_alike_also_once_stored_again(path):
    stored = open_stored(path)
    assert_answers_alike(stored, path)
    assert_answers_alike(pickle.loads(pickle.dumps(stored)), path)
