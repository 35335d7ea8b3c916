import dataclasses
import json
import os
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
from flatrank._core import DECLARATIONS
from flatrank._storage import file as storage
from flatrank._storage.file import VERSION
from support import mixture, saved_draws

SAVED = Path(__file__).parent / "saved"
RNG = np.random.default_rng(0)
RAIN = RNG.exponential(size=400) * RNG.integers(2, size=400)
TABLE = np.column_stack([RAIN, 2 * RAIN + 1, RNG.poisson(3, 400), np.full(400, 0.5)])


@pytest.fixture(scope="module")
def model():
    return fr.fit(RAIN, rng=0)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("y", "options"),
    [(RAIN, {}), (TABLE, {}), (mixture(300), {"noise": stats.t(4, scale=2), "steps": 200})],
    ids=["one column", "table", "own noise"],
)
def test_a_saved_or_pickled_model_is_the_same_model(y, options, tmp_path):
    model = fr.fit(y, rng=0, **options)
    expected = model.sample(500, rng=0)
    model.save(str(tmp_path / "model"))
    for copy in (fr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.sample(500, rng=0), expected)
        assert np.array_equal(copy.history, model.history)
        assert copy.summary() == model.summary()
    assert os.listdir(tmp_path) == ["model"]
    assert len(pickle.dumps(model)) < 50_000 or y.ndim > 1  # no table of quantiles


def test_names_are_saved_as_typed(tmp_path):
    pd = pytest.importorskip("pandas")
    names = ["cost $ per $", "größe\n", 7]
    fr.fit(pd.DataFrame(TABLE[:, :3], columns=names), rng=0).save(tmp_path / "model")
    assert fr.load(tmp_path / "model").columns == tuple(names)
    assert b"cost $ per $" in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("file", sorted(SAVED.glob("v[23]*.flatrank")), ids=lambda file: file.stem)
def test_files_of_the_later_formats_draw_as_they_did(file):
    """Each has a JSON file beside it with what the release that wrote it drew, and from what."""
    expected, model = json.loads(file.with_suffix(".json").read_text()), fr.load(file)
    assert list(model.columns or ()) == (expected["columns"] or [])
    draws = saved_draws(model, expected)
    np.testing.assert_allclose(draws, expected["draws"], rtol=1e-3, atol=1e-3)


def test_a_pickle_holds_the_record_and_names_no_class():
    stored = (SAVED / "v2_generator.pickle").read_bytes()
    models = pickle.loads(stored), fr.load(SAVED / "v2_generator.flatrank")
    assert np.array_equal(*(model.sample(3, [[0, 1]], rng=0) for model in models))
    for file in SAVED.glob("*.flatrank"):
        named = set(re.findall(rb"flatrank[\w.]*", pickle.dumps(fr.load(file))))
        assert named == {b"flatrank._storage.record"}


def test_there_is_a_saved_file_of_every_format_version():
    versions = {storage.PREFIX.unpack_from(f.read_bytes())[1] for f in SAVED.glob("*.flatrank")}
    assert versions == set(range(1, VERSION + 1))


@pytest.mark.parametrize("failing", ["fsync", "replace"])
@pytest.mark.parametrize("kind", ["table", "conditional", "forecaster"])
def test_a_failed_save_leaves_the_earlier_file_intact(path, monkeypatch, failing, kind):
    def fail(*_):
        raise OSError("disk full")

    before, other = path.read_bytes(), fr.load(SAVED / f"v1_{kind}.flatrank")
    monkeypatch.setattr(os, failing, fail)
    with pytest.raises(OSError, match="disk full"):
        other.save(path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == ["model"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such pipes")
def test_only_a_plain_file_is_saved_over(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for target in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ValueError, match="a folder, a pipe or a device"):
            model.save(target)
    assert (tmp_path / "pipe").is_fifo()


def test_noise_that_a_file_cannot_name_is_refused_but_pickles(tmp_path):
    noise = stats.rv_histogram(([1, 2, 1], [-2, -1, 1, 2]), density=False)
    model = fr.fit(mixture(200), rng=0, noise=noise, steps=200)
    with pytest.raises(ValueError, match="pickle the model instead"):
        model.save(tmp_path / "model")
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).sample(5, rng=0), model.sample(5, rng=0)
    )


def test_float32_weights_take_four_bytes(tmp_path):
    old = SAVED / "release_0.2.0" / "sales.flatrank"
    fr.load(old).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 0.55 * old.stat().st_size


def test_the_files_of_this_format_hold_every_kind_of_part():
    headers = b"".join(file.read_bytes() for file in SAVED.glob(f"v{VERSION}*.flatrank"))
    tags = {tag.decode() for tag in re.findall(rb'"part": "(\w+)"', headers)}
    assert tags == {declaration.tag for declaration in DECLARATIONS.values()}


def test_a_part_has_a_key_for_each_field():
    for part, (tag, keys) in DECLARATIONS.items():
        assert len(set(keys)) == len(dataclasses.fields(part)) - (tag == "calendar"), tag
