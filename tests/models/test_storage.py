import json
import os
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import flatrank as fr
from flatrank._models import storage
from support import mixture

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
        assert copy.net == model.net
    assert os.listdir(tmp_path) == ["model"]
    assert len(pickle.dumps(model)) < 50_000  # no table of quantiles


def test_names_are_saved_as_typed(tmp_path):
    pd = pytest.importorskip("pandas")
    names = ["cost $ per $", "größe\n", 7]
    fr.fit(pd.DataFrame(TABLE[:, :3], columns=names), rng=0).save(tmp_path / "model")
    assert fr.load(tmp_path / "model").columns == tuple(names)
    assert b"cost $ per $" in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.flatrank")), ids=lambda file: file.stem)
def test_files_of_every_format_version_still_open(file):
    """Each has a JSON file beside it with what the release that wrote it drew, and from what."""
    expected, model = json.loads(file.with_suffix(".json").read_text()), fr.load(file)
    assert list(model.columns) == expected["columns"]
    draws = model.sample(*expected["arguments"], rng=0)
    np.testing.assert_allclose(draws, expected["draws"], rtol=1e-3, atol=1e-3)


def test_there_is_a_saved_file_of_every_format_version():
    versions = {storage.PREFIX.unpack_from(f.read_bytes())[1] for f in SAVED.glob("*.flatrank")}
    assert versions == set(range(1, storage.VERSION + 1))


def refused(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        fr.load(path)


def test_truncated_foreign_and_newer_files_say_which(path):
    content = path.read_bytes()
    for size in (0, 5, 20, 100, len(content) - 1):
        refused(path, content[:size], "truncated")
    refused(path, pickle.dumps({"a": 1}), "not a flatrank model")
    refused(path, content + b"\0", "corrupt")
    refused(path, content[:12] + b"\x63" + content[13:], "version 99, from a newer flatrank")
    refused(path, content[:16] + b"\xff" * 16 + content[32:], "truncated.*declares")


def test_any_changed_byte_is_noticed(path):
    content = path.read_bytes()
    for position in range(0, len(content), 7):
        damaged = bytearray(content)
        damaged[position] ^= 0x10
        refused(path, damaged, "corrupt|truncated|newer|not a flatrank model")


def with_header(content, header):
    _, version, size, array_bytes = storage.PREFIX.unpack_from(content)
    text = json.dumps(header).encode()
    prefix = storage.PREFIX.pack(storage.MAGIC, version, len(text), array_bytes)
    body = prefix + text + content[len(prefix) + size : -4]
    return body + zlib.crc32(body).to_bytes(4, "little")


def header_of(content):
    return json.loads(content[32 : 32 + storage.PREFIX.unpack_from(content)[2]])


def leaves(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from leaves(child)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_wrong_header_with_a_right_checksum_is_refused_or_harmless(path):
    content, outcomes = path.read_bytes(), []
    header = header_of(content)
    for node, key in list(leaves(header)):
        original = node[key]
        for node[key] in (None, "x", -1, 10**30, [], {}, float("nan")):
            path.write_bytes(with_header(content, header))
            try:
                model = fr.load(path)
            except ValueError as error:
                outcomes.append("corrupt" in str(error))
            else:
                outcomes.append(model.sample(3, rng=0).shape[0] == 3)
        node[key] = original
    assert len(outcomes) > 300
    assert all(outcomes)


def test_a_file_can_name_nothing_but_a_distribution(path):
    content = path.read_bytes()
    header = {**header_of(content), "noise": {"name": "test", "args": [], "keywords": {}}}
    refused(path, with_header(content, header), "no distribution 'test'")


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_failed_save_leaves_the_earlier_file_intact(path, monkeypatch, failing):
    def fail(*_):
        raise OSError("disk full")

    before, other = path.read_bytes(), fr.fit(mixture(50), rng=0)
    monkeypatch.setattr(os, failing, fail)
    with pytest.raises(OSError, match="disk full"):
        other.save(path)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == ["model"]


def test_noise_that_a_file_cannot_name_is_refused_but_pickles(tmp_path):
    noise = stats.rv_histogram(([1, 2, 1], [-2, -1, 1, 2]), density=False)
    model = fr.fit(mixture(200), rng=0, noise=noise, steps=200)
    with pytest.raises(ValueError, match="pickle the model instead"):
        model.save(tmp_path / "model")
    assert np.array_equal(
        pickle.loads(pickle.dumps(model)).sample(5, rng=0), model.sample(5, rng=0)
    )
