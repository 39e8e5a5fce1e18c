import hashlib
import json
import pickle
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse

from widemargin.io import model_file
from widemargin.io.model_file import is_model_file, load, save


class Box:
    """A savable class that keeps whatever it is given."""

    __module__ = "widemargin.box"

    def __init__(self, content):
        self.content = content

    def _to_state(self):
        return {"content": self.content}

    @classmethod
    def _from_state(cls, state):
        return cls(state["content"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(model_file.CLASSES, "Box", __name__)
        yield tmp_path_factory.mktemp("models") / "box.wm"


def forge(path, description, payload=b""):
    """Write a file with a correct checksum, following docs/model-file.md."""
    text = description if isinstance(description, bytes) else json.dumps(description).encode()
    body = text + (bytes(-(24 + len(text)) % 64) + payload if payload else b"")
    content = b"\x89WMARGIN" + struct.pack("<IIQ", 1, len(text), 24 + len(body) + 32) + body
    path.write_bytes(content + hashlib.sha256(content).digest())


def boxed(node):
    return {"model": ["Box", {"dict": [["content", node]]}]}


def assert_identical(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, Box):
        assert_identical(actual.content, expected.content)
    elif isinstance(expected, dict):
        assert_identical(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
dtypes = st.sampled_from(["?", "i1", "u2", "i4", "i8", "f4", "f8", "U3", "M8[s]"])
states = st.recursive(
    plain | arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.text(max_size=5) | st.integers(), inner, max_size=3)
        | inner.map(Box)
    ),
    max_leaves=8,
)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(states)
def test_any_state_comes_back_as_it_was(path, state):
    save(Box(state), path)
    assert_identical(load(path).content, state)


@pytest.mark.parametrize(
    "value",
    [
        np.float32(0.1),
        np.bool_(True),
        {np.int64(3): 2.0},
        np.array(["a", 1, None], dtype=object),
        np.arange(12.0).reshape(3, 4).T[::2],
    ],
)
def test_numpy_values_keep_their_type(path, value):
    save(Box(value), path)
    assert_identical(load(path).content, value)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_sparse_matrices_come_back(path, kind):
    save(Box(kind(np.eye(3, 5))), path)
    loaded = load(path).content
    assert type(loaded) is kind
    np.testing.assert_array_equal(loaded.toarray(), np.eye(3, 5))


def test_arrays_are_aligned_and_writable(path):
    save(Box([np.ones(3, np.uint8), np.ones(5)]), path)
    for array in load(path).content:
        assert array.ctypes.data % 64 == 0
        assert array.flags.writeable


def test_the_documented_layout_loads(path):
    forge(path, boxed({"array": ["<i2", [2]]}), b"\x01\x00\x00\x01")
    assert is_model_file(path)
    assert load(path).content.tolist() == [1, 256]


def test_code_is_refused_by_name_and_the_old_file_survives(path):
    save(Box(1), path)
    with pytest.raises(TypeError, match=r"Box\.content\.kernel"):
        save(Box({"kernel": lambda a, b: 0}), path)
    assert load(path).content == 1


def test_a_namesake_from_another_library_is_refused(path):
    from sklearn.svm import SVC

    with pytest.raises(TypeError, match="sklearn"):
        save(SVC(), path)


def test_every_damaged_byte_and_every_truncation_is_noticed(path):
    save(Box(np.arange(4)), path)
    content = path.read_bytes()
    for position, byte in enumerate(content):
        flipped = content[:position] + bytes([byte ^ 16]) + content[position + 1 :]
        for damaged in (flipped, content[:position]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"box\.wm"):
                load(path)


def test_a_pickle_is_not_opened(path):
    path.write_bytes(pickle.dumps(list(range(50))))
    assert not is_model_file(path)
    with pytest.raises(ValueError, match="not a widemargin model"):
        load(path)


def test_a_later_format_asks_for_an_upgrade(path):
    path.write_bytes(b"\x89WMARGIN" + struct.pack("<IIQ", 2, 0, 56) + bytes(32))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        load(path)


@pytest.mark.parametrize(
    ("description", "payload", "cause"),
    [
        ({"model": ["Popen", {"dict": []}]}, b"", "no model called 'Popen'"),
        ({"model": ["Box", {"dict": []}]}, b"", "'content' is missing"),
        (boxed({"array": ["|O", [1]]}), bytes(8), "unsupported type"),
        (boxed({"array": ["<f8", [1 << 30]]}), bytes(8), "past the end"),
        (boxed({"array": ["<f8", [-1]]}), bytes(8), "impossible shape"),
        (boxed({"array": ["|b1", [1]]}), b"\x02", "boolean"),
        (boxed({"array": ["<U1", [1]]}), b"\xff" * 4, "no character"),
        (boxed(1), b"extra", "no array"),
        (boxed(json.loads("[" * 40 + "]" * 40)), b"", "nested"),
        pytest.param(b"[" * 1_000_000, b"", "valid model", id="deep"),
        (
            boxed({"csr_array": [[1, 2], ["|i1", [1]], ["|i1", [1]], ["|i1", [2]]]}),
            b"\x01".ljust(64, b"\0") + b"\x02".ljust(64, b"\0") + b"\x00\x01",
            "sparse",
        ),
    ],
)
def test_a_forged_file_is_refused_with_the_cause(path, description, payload, cause):
    forge(path, description, payload)
    with pytest.raises(ValueError, match=cause):
        load(path)


tags = ["model", "dict", "tuple", "array", "scalar", "objects", "float", "csr_array"]
nodes = st.recursive(
    plain | st.integers(0, 3) | st.sampled_from(["Box", "<f8", "<i4", "|b1", "<U2", "inf"]),
    lambda inner: (
        st.lists(inner, max_size=4) | st.builds(lambda tag, value: {tag: value}, st.sampled_from(tags), inner)
    ),
    max_leaves=12,
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(nodes, st.binary(max_size=24))
def test_any_description_gives_a_model_or_a_value_error(path, node, payload):
    forge(path, boxed(node), payload)
    try:
        outcome = load(path)
    except ValueError as error:
        outcome = str(error)
    assert isinstance(outcome, Box) or "does not hold a valid model" in outcome
