"""The uniform numbers of a seeded `RandomState`, made with vectors. NumPy makes them one at a time.

The generator is MT19937 (Matsumoto and Nishimura, 1998), whose stream NumPy promises never to change.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import convert, element, load, shuffle, store, where
from widemargin.trees.intrinsics import put

Floats = NDArray[np.float64]
Words = NDArray[np.uint32]

LARGEST_SEED = np.iinfo(np.int32).max
_N_WORDS, _FAR, _LANES = 624, 397, 16


def uniforms_by_round(random_state: Any, count: int) -> Iterator[Floats]:
    """Each round's ``random_sample(count)``, after the seed that scikit-learn draws for the round's tree.

    A round may overwrite the last one's array.
    """
    random = check_random_state(random_state)
    while not isinstance(random_state, Integral):  # Others may be drawing from it too, so it must keep its own state.
        random.randint(LARGEST_SEED)
        yield random.random_sample(count)
    words, uniforms = np.zeros(2 * _N_WORDS, np.uint32), np.empty(count + _LANES)
    words[:_N_WORDS], position = random.get_state()[1:3]
    while True:
        position = _draw_round(words, position, uniforms)
        yield uniforms[:count]


@inlined
def _twist(words: Words) -> None:
    """Continue the sequence for another state's length, and move that to the front."""
    for at in range(0, _N_WORDS, _LANES):
        joined = load(words, at, _LANES) & 0x8000_0000 | load(words, at + 1, _LANES) & 0x7FFF_FFFF
        mixed = load(words, at + _FAR, _LANES) ^ (joined >> 1)
        store(words, _N_WORDS + at, where(joined & 1 != 0, mixed ^ 0x9908_B0DF, mixed))
    for at in range(0, _N_WORDS, _LANES):
        store(words, at, load(words, _N_WORDS + at, _LANES))


@inlined
def _temper(word: Any) -> Any:
    word = word ^ (word >> 11)
    word = word ^ (word << 7) & 0x9D2C_5680
    word = word ^ (word << 15) & 0xEFC6_0000
    return word ^ (word >> 18)


@inlined
def _next_word(words: Words, position: int) -> tuple[int, int]:
    if position >= _N_WORDS:
        _twist(words)
        position = 0
    return _temper(np.int64(element(words, position))), position + 1


@compiled(_nrt=False)
def _draw_round(words: Words, position: int, out: Floats) -> int:
    """Skip a seed, and fill all but the last _LANES of `out`. Returns the new position."""
    word = LARGEST_SEED
    while word & LARGEST_SEED == LARGEST_SEED:
        word, position = _next_word(words, position)
    done, count = 0, len(out) - _LANES
    while done < count:
        n_pairs = min((_N_WORDS - position) // 2, count - done - 1)
        for pair in range(0, n_pairs, _LANES // 2):
            both = convert(_temper(load(words, position + 2 * pair, _LANES)), np.int32)
            high, low = shuffle(both, both, 0, 2, 8) >> 5 & 0x7FF_FFFF, shuffle(both, both, 1, 2, 8) >> 6 & 0x3FF_FFFF
            store(out, done + pair, (convert(high, out) * 2.0**26 + convert(low, out)) * 2.0**-53)
        # The next pair may straddle two states.
        first, position = _next_word(words, position + 2 * n_pairs)
        second, position = _next_word(words, position)
        put(out, done + n_pairs, ((first >> 5) * 2.0**26 + (second >> 6)) * 2.0**-53)
        done += n_pairs + 1
    return position
