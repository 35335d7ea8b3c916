"""A damaged file gives a clear error, or a model that draws numbers or gives one.

FLATRANK_FUZZ=20 tries twenty times as many files.
"""

import json
import pickle
import zlib
from pathlib import Path

import numpy as np
import pytest

import flatrank as fr
from flatrank._storage import file as storage
from support import EFFORT, saved_draws

FILES = sorted((Path(__file__).parent / "saved").glob("*.flatrank"))
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:history goes below")]
REMOVED = object()
WRONG_VALUES = [
    *(REMOVED, None, True, "x", [], {}, [[1]], [None, None], {"array": [0, 10**9], "offset": 0}),
    *(0, -1, 2, 0.5, 10**6, 10**400, 1e-320, 1e308, -1e308, np.inf, -np.inf, np.nan),
]
WRONG_NUMBERS = [0, -1, 1e-320, 1e30, -1e308, 1e308, np.inf, np.nan]


class Saved:
    """A good file's parts, and a place to try changes to them."""

    def __init__(self, file, folder):
        self.content, self.path = file.read_bytes(), folder / "model"
        _, self.version, length, _ = storage.PREFIX.unpack_from(self.content)
        end = storage.PREFIX.size + length
        self.header = json.loads(self.content[storage.PREFIX.size : end])
        self.arrays = bytearray(self.content[end:-4])
        self.expected = json.loads(file.with_suffix(".json").read_text())

    def load(self, content):
        self.path.unlink(missing_ok=True)  # some file systems flush a file that is overwritten
        self.path.write_bytes(content)
        return fr.load(self.path)

    def refuses(self, content, message):
        with pytest.raises(ValueError, match=message):
            self.load(content)

    def sealed(self, text=None):
        """The parts as they are now, with the right lengths and checksum."""
        text, arrays = text or json.dumps(self.header).encode(), bytes(self.arrays)
        body = (
            storage.PREFIX.pack(storage.MAGIC, self.version, len(text), len(arrays)) + text + arrays
        )
        return body + zlib.crc32(body).to_bytes(4, "little")

    def outcome(self, text=None):
        try:
            model = self.load(self.sealed(text))
        except ValueError as error:
            return "refused" if str(error).startswith(f"{self.path} is corrupt: ") else repr(error)
        if getattr(model, "horizon", 0) > 100:
            return "drew"
        try:
            draws = saved_draws(model, self.expected)
        except (ValueError, TypeError) as error:
            clear = str(error).startswith(("x ", "history ", "history's ", "this model"))
            return "declined" if clear else repr(error)
        return "drew" if np.isfinite(draws).all() else "drew NaN or infinity"


@pytest.fixture(params=FILES, ids=lambda file: file.stem)
def saved(request, tmp_path):
    return Saved(request.param, tmp_path)


def some(cases, count):
    order = np.random.default_rng(0).permutation(len(cases))
    return [cases[index] for index in order[: count * EFFORT]]


def entries(node, trail=()):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key, (*trail, key)
        if isinstance(child, dict | list):
            yield from entries(child, (*trail, key))


def assert_sound(outcomes):
    assert {
        case: o for case, o in outcomes.items() if o not in ("refused", "declined", "drew")
    } == {}
    assert {"refused", "drew"} <= set(outcomes.values())


def test_truncated_foreign_and_newer_files_say_which(saved):
    content = saved.content
    for size in [*range(40), *some(range(len(content)), 100), len(content) - 1]:
        saved.refuses(content[:size], "truncated")
    saved.refuses(pickle.dumps({"a": 1}), "not a flatrank model")
    saved.refuses(content + b"\0", "corrupt")
    saved.refuses(content[:12] + b"\x63" + content[13:], "version 99, from a newer flatrank")
    saved.refuses(content[:12] + b"\0" + content[13:], "no format version 0")
    saved.refuses(content[:16] + b"\xff" * 16 + content[32:], "truncated.*declares")


def test_any_changed_byte_is_noticed(saved):
    for position in [*range(40), *some(range(len(saved.content)), 300), -1]:
        damaged = bytearray(saved.content)
        damaged[position] ^= 1 << position % 8
        saved.refuses(damaged, "corrupt|truncated|newer|not a flatrank model")


def test_a_wrong_header_entry_with_a_right_checksum_is_refused_or_harmless(saved):
    cases = [(*entry, value) for entry in entries(saved.header) for value in WRONG_VALUES]
    outcomes = {}
    for node, key, trail, value in some(cases, 400):
        original = node.copy()
        if value is REMOVED:
            del node[key]
        else:
            node[key] = value
        outcomes[trail, repr(value)[:30]] = saved.outcome()
        node.clear()
        node.update(original) if isinstance(node, dict) else node.extend(original)
    assert_sound(outcomes)


def test_a_changed_header_byte_with_a_right_checksum_is_refused_or_harmless(saved):
    text, outcomes = json.dumps(saved.header).encode(), {"unchanged": saved.outcome()}
    for position, bit in some([(p, bit) for p in range(len(text)) for bit in range(8)], 100):
        damaged = bytearray(text)
        damaged[position] ^= 1 << bit
        outcomes[position, bit] = saved.outcome(bytes(damaged))
    assert_sound(outcomes)


def test_a_wrong_number_with_a_right_checksum_is_refused_or_harmless(saved):
    arrays = [(node, trail) for node, key, trail in entries(saved.header) if key == "array"]
    cases = [
        (trail, np.dtype(node.get("dtype", "float64")), node["offset"], index, value)
        for node, trail in arrays
        for index in some(range(int(np.prod(node["array"]))), 3)
        for value in WRONG_NUMBERS
    ]
    outcomes = {}
    for trail, dtype, offset, index, value in some(cases, 100):
        numbers = np.frombuffer(saved.arrays, dtype, index + 1, offset)
        with np.errstate(over="ignore"):
            original, numbers[index] = numbers[index], value
        outcomes[trail, index, value] = saved.outcome()
        numbers[index] = original
    assert_sound(outcomes)


def test_a_header_of_another_form_is_refused(saved):
    for text in (b"[" * 100_000, b"3", b"null", b"[]", b"{}", b"\xff", b"9" * 100_000):
        saved.refuses(saved.sealed(text), "is corrupt")


@pytest.mark.parametrize("name", ["v1_one_column", "v3_generator"])
def test_a_file_can_name_nothing_but_a_distribution(name, tmp_path):
    saved = Saved(FILES[0].with_stem(name), tmp_path)
    [node] = [node for node, key, _ in entries(saved.header) if key == "noise"]
    node["noise"] = {"name": "test", "args": [], "keywords": {}}
    saved.refuses(saved.sealed(), "no distribution 'test'")
