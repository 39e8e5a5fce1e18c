"""Real model files, altered and given a correct checksum again, either load or are refused."""

import hashlib
import os
import re
import struct
from pathlib import Path

import numpy as np
import pytest

import widemargin

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").rglob("*.wm"))
N_FORGERIES = int(os.environ.get("WIDEMARGIN_FORGERIES", "60"))
TOKEN = re.compile(rb'"[^"]*"|-?\d[\d.e+-]*|null|true|false')
VALUES = [
    b"0",
    b"1",
    b"-1",
    b"2",
    b"2147483648",
    b"1e300",
    b"null",
    b"true",
    b'"x"',
    b"[]",
    b'"<i4"',
    b'"<f8"',
    b'"<u8"',
]
WORDS = [struct.pack("<i", n) for n in (-1, -2, 1, 300, 2**31 - 1)] + [struct.pack("<d", x) for x in (np.nan, -np.inf)]


def forged(content, random):
    end = 24 + struct.unpack_from("<I", content, 12)[0]
    description, arrays = content[24:end], bytearray(content[end + -end % 64 : -32])
    if random.random() < 0.5:
        tokens = list(TOKEN.finditer(description))
        start, stop = tokens[random.integers(len(tokens))].span()
        description = description[:start] + VALUES[random.integers(len(VALUES))] + description[stop:]
    else:
        word = WORDS[random.integers(len(WORDS))]
        start = random.integers(len(arrays) // len(word)) * len(word)
        arrays[start : start + len(word)] = word
    body = description + bytes(-(24 + len(description)) % 64) + arrays
    content = content[:12] + struct.pack("<IQ", len(description), 24 + len(body) + 32) + body
    return content + hashlib.sha256(content).digest()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
def test_a_forged_model_loads_whole_or_raises_a_value_error(fixture, tmp_path):
    random, path, outcomes = np.random.default_rng(0), tmp_path / "forged.wm", set()
    for _ in range(N_FORGERIES):
        path.write_bytes(forged(fixture.read_bytes(), random))
        try:
            model = widemargin.load(path)
        except ValueError as error:
            assert "forged.wm" in str(error)
            outcomes.add("refused")
        else:
            assert type(model).__name__.encode() in fixture.read_bytes()
            outcomes.add("loaded")
    assert outcomes == {"refused", "loaded"}
