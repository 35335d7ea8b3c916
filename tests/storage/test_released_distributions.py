"""What users stored with 0.2.0 opens with the same distribution, columns and calendar.

A seed's draws may differ from that release's, so none is compared with them.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import flatrank as fr

pytest.importorskip("pandas")
from distributions import QUESTIONS, assert_same_shares

FOLDER = Path(__file__).parent / "saved" / "release_0.2.0"
STORED = sorted(path for path in FOLDER.iterdir() if path.suffix != ".json")
pytestmark = pytest.mark.filterwarnings(
    "ignore:Trying to unpickle estimator",  # as scikit-learn says of any other version's
    "ignore:x column 'town' has levels that the fit did not see",
)


def open_stored(path):
    if "regressor" in path.name:
        pytest.importorskip("sklearn")
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else fr.load(path)


def answers(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def assert_same_facts(stored, name):
    found, expected = QUESTIONS[name].facts(stored), answers(name)["facts"]
    assert found.keys() == expected.keys()
    for key, answer in expected.items():
        if isinstance(answer, str):
            assert found[key] == answer
        else:  # float32 networks round differently on each instruction set
            np.testing.assert_allclose(found[key], answer, rtol=1e-3, atol=2e-4, err_msg=key)


def assert_same_law(stored, name, size):
    expected, found = answers(name), QUESTIONS[name].draws(stored, size, 0)
    assert found.keys() == expected["laws"].keys()
    for key, law in expected["laws"].items():
        assert_same_shares(found[key], law, expected["size"], key)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_it_has_the_same_distribution_columns_and_calendar(path):
    stored = open_stored(path)
    assert_same_facts(stored, path.stem)
    assert_same_law(stored, path.stem, 2000)


@pytest.mark.slow
@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_it_has_them_closely_also_once_stored_again(path, tmp_path):
    stored = open_stored(path)
    if path.suffix == ".pickle":
        stored = pickle.loads(pickle.dumps(stored))
    else:
        stored.save(tmp_path / "again")
        stored = fr.load(tmp_path / "again")
    assert_same_facts(stored, path.stem)
    assert_same_law(stored, path.stem, 100_000)


def test_every_question_has_a_stored_model():
    assert {path.stem for path in STORED} == QUESTIONS.keys()


def test_the_stored_forecaster_draws_with_its_networks():
    (predictive,) = fr.load(FOLDER / "sales.flatrank")._method.predictives
    assert len(predictive.regression.thetas) == len(predictive.classifier.thetas) == 6
