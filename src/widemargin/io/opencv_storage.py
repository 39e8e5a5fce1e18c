"""The XML dialect of OpenCV's ``FileStorage``, read into arrays so that whole levels of a file can be queried at once.

A general XML parser won't do. OpenCV allows ``--`` in comments, and ElementTree alone takes twice as long as
OpenCV's whole load. This reader has no entities and no recursion, so time and memory are linear in the file.
"""

import re
from functools import cache
from typing import Any, NoReturn

import numpy as np

from widemargin._runtime.jit import compiled, inlined
from widemargin._runtime.simd import element

MAX_DEPTH = 32
MAX_TAGS = 4_000_000

# Columns of the table of elements.
_NAME, _PARENT, _FIRST_WORD, _END_WORD, _OFFSET = range(5)
_FINE, _CUT_SHORT, _MISMATCH, _TOO_DEEP, _DECLARATION = range(5)
_PROBLEMS = {
    _CUT_SHORT: "the file ends inside an element or a comment, so it is cut short",
    _MISMATCH: "this closing tag matches no opening tag",
    _TOO_DEEP: f"elements are nested more than {MAX_DEPTH} deep",
    _DECLARATION: "DOCTYPE, entities and CDATA are not part of OpenCV's format",
}
_LESS, _GREATER, _SLASH, _BANG, _QUESTION, _MINUS, _PLUS, _POINT, _SPACE, _ZERO, _SMALL_E = b"<>/!?-+. 0e"
_HASH_FACTOR, _HASH_MASK = 131, (1 << 55) - 1
_POWERS_OF_TEN = np.array([float(10**power) for power in range(31)])
_WORD = re.compile(rb"[^\s<]*")


class Storage:
    """A parsed file. Elements are numbered in file order, and ``ROOT`` stands above the outermost."""

    ROOT = 0

    def __init__(self, text: bytes) -> None:
        self._text = text
        if (n_tags := text.count(b"<")) > MAX_TAGS:
            raise ValueError(f"it has {n_tags:,} tags, and the limit is {MAX_TAGS:,}")
        # The tail stops every inner loop, and lets it look a few bytes ahead.
        padded = np.frombuffer(text + b" <><><>", np.uint8)
        problem, offset, self._elements, self._values, self._word_offsets = _tokenise(padded, len(text), n_tags)
        if problem:
            self._fail_at(offset, _PROBLEMS[problem])
        self._names, self._parents = self._elements[:, _NAME].copy(), self._elements[:, _PARENT].copy()

    def fail(self, at: int, message: str) -> NoReturn:
        """Raise a ValueError that names the line of element ``at``."""
        self._fail_at(self._elements[at, _OFFSET], message)

    def _fail_at(self, offset: int, message: str) -> NoReturn:
        line = self._text.count(b"\n", 0, offset) + 1
        raise ValueError(f"line {line}: {message}")

    def _owners(self, parents: np.ndarray, candidates: np.ndarray | slice) -> np.ndarray:
        places = np.full(len(self._parents) + 1, -1, np.int32)
        places[parents] = np.arange(len(parents))
        places[-1] = -1
        return places[self._parents[candidates]]

    def items(self, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All the children of ``parents``, in file order, and how many each has."""
        owners = self._owners(parents, slice(None))
        children = np.flatnonzero(owners >= 0)
        return children, np.bincount(owners[children], minlength=len(parents))

    def optional(self, parents: np.ndarray, name: str) -> np.ndarray:
        """Each parent's first child of that name, or -1."""
        named = (self._names == _hash(name)).nonzero()[0][::-1]
        children = np.full(len(parents) + 1, -1)
        children[self._owners(parents, named)] = named
        return children[:-1]

    def required(self, parents: np.ndarray, name: str) -> np.ndarray:
        """Each parent's first child of that name."""
        children = self.optional(parents, name)
        if (children < 0).any():
            self.fail(parents[np.argmin(children)], f"this element has no <{name}>")
        return children

    def word(self, at: int) -> str:
        """The first word in an element, without quotes."""
        first, end = self._elements[at, [_FIRST_WORD, _END_WORD]]
        return self._word(first).strip("\"'") if first < end else ""

    def _word(self, index: int) -> str:
        found = _WORD.match(self._text, self._word_offsets[index])
        return found[0][:400].decode("ascii", "replace") if found else ""

    def lists(self, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers in ``elements``, joined, and how many each has."""
        ends = self._elements[:, _END_WORD][elements]
        counts = ends - self._elements[:, _FIRST_WORD][elements]
        words = (ends - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
        values = self._values[words]
        for index in np.isnan(values).nonzero()[0]:
            values[index] = self._unusual_number(words[index])
        return values, counts

    def numbers(self, elements: np.ndarray, count: int) -> np.ndarray:
        """The (elements, count) numbers of elements that each hold ``count``."""
        values, counts = self.lists(elements)
        for wrong in (counts != count).nonzero()[0]:
            self.fail(elements[wrong], f"expected {count} number{'s' * (count > 1)}, found {counts[wrong]}")
        return values.reshape(len(elements), count)

    def scalars(self, elements: np.ndarray) -> np.ndarray:
        """The one number in each element, or 0 where the element is -1."""
        values = np.zeros(len(elements))
        values[elements >= 0] = self.numbers(elements[elements >= 0], 1)[:, 0]
        return values

    def _unusual_number(self, index: int) -> float:
        word = self._word(index).lower()
        try:
            if re.fullmatch(r"[+-]?(0\d{1,20}|0x\w{1,16})", word):
                return int(word, 16 if "x" in word else 8)
            return float(word.replace(".inf", "inf"))
        except ValueError:
            self._fail_at(self._word_offsets[index], f"expected a number, found {word[:40]!r}")


@cache
def _hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value * _HASH_FACTOR + byte) & _HASH_MASK
    return value


@inlined
def _digits(text: np.ndarray, at: int, value: int) -> tuple[int, int, int]:
    """Read digits on to ``value`` while they fit. Returns the end, the value and how many were taken."""
    taken = 0
    while 0 <= element(text, at) - _ZERO <= 9:
        if value < 10**17:
            value = value * 10 + element(text, at) - _ZERO
            taken += 1
        at += 1
    return at, value, taken


@inlined
def _read_word(text: np.ndarray, start: int) -> tuple[int, float]:
    """The end of a word, and its value. NaN leaves the word to Python: it is no plain decimal, or a close call."""
    first = start + (element(text, start) == _MINUS or element(text, start) == _PLUS)
    at, digits, n_whole = _digits(text, first, np.int64(0))
    n_decimals = exponent = 0
    usual = at - first == n_whole and (n_whole < 2 or element(text, first) != _ZERO)
    if element(text, at) == _POINT:
        at, digits, n_decimals = _digits(text, at + 1, digits)
    if element(text, at) == _SMALL_E:
        sign = element(text, at + 1)
        at, exponent, taken = _digits(text, at + 1 + (sign == _MINUS) + (sign == _PLUS), np.int64(0))
        exponent = -exponent if sign == _MINUS else exponent
        usual &= taken > 0
    exponent -= n_decimals
    while element(text, at) > _SPACE and element(text, at) != _LESS:
        at, usual = at + 1, False
    if not usual or n_whole + n_decimals == 0 or abs(exponent) >= len(_POWERS_OF_TEN):
        return at, np.nan
    value = digits * _POWERS_OF_TEN[exponent] if exponent >= 0 else digits / _POWERS_OF_TEN[-exponent]
    # A rounded value may be two float64 steps out, which matters only next to the midpoint of two float32.
    if (exponent != 0 or digits > 2**53) and np.float32(value * (1 - 1e-15)) != np.float32(value * (1 + 1e-15)):
        return at, np.nan
    return at, -value if element(text, start) == _MINUS else value


@inlined
def _comment_end(text: np.ndarray, at: int, length: int) -> int:
    while at < length and not (text[at] == _GREATER and text[at - 1] == _MINUS and text[at - 2] == _MINUS):
        at += 1
    return at


@compiled
def _tokenise(text: np.ndarray, length: int, n_tags: int) -> tuple[Any, ...]:
    """Returns a problem and its offset, the table of elements, and the value and offset of every word."""
    # Room for the most that the text could hold. Pages that stay untouched cost nothing.
    elements = np.empty((n_tags + 1, 5), np.int64)
    values, offsets = np.empty(length // 2 + 1, np.float64), np.empty(length // 2 + 1, np.int64)
    elements[0, _NAME] = elements[0, _PARENT] = -1
    elements[0, _FIRST_WORD] = elements[0, _END_WORD] = elements[0, _OFFSET] = 0
    n_elements, n_words, current, depth, at, problem = 1, 0, 0, 0, np.int64(0), _FINE
    while at < length and problem == _FINE:
        byte, following = element(text, at), element(text, at + 1)
        if byte <= _SPACE:
            at += 1
        elif byte != _LESS:
            offsets[n_words] = at
            at, values[n_words] = _read_word(text, at)
            n_words += 1
        elif following == _BANG:
            if text[at + 2] == _MINUS and text[at + 3] == _MINUS:
                at = _comment_end(text, at + 6, length) + 1
            else:
                problem = _DECLARATION
        else:
            start, name = at, 0
            at += 1 + (following == _SLASH)
            while element(text, at) > _SPACE and element(text, at) != _GREATER and element(text, at) != _SLASH:
                name = (name * _HASH_FACTOR + element(text, at)) & _HASH_MASK
                at += 1
            while element(text, at) != _GREATER:
                at += 1
            if at >= length:
                problem = _CUT_SHORT
            elif following == _SLASH:
                if elements[current, _NAME] != name:
                    problem = _MISMATCH
                else:
                    elements[current, _END_WORD] = n_words
                    current, depth = elements[current, _PARENT], depth - 1
            elif following != _QUESTION:
                elements[n_elements, _NAME], elements[n_elements, _PARENT] = name, current
                elements[n_elements, _FIRST_WORD] = elements[n_elements, _END_WORD] = n_words
                elements[n_elements, _OFFSET] = start
                if element(text, at - 1) != _SLASH:
                    current, depth = n_elements, depth + 1
                    problem = _TOO_DEEP if depth > MAX_DEPTH else _FINE
                n_elements += 1
            at += 1
    if problem == _FINE and (depth > 0 or at > length):
        problem = _CUT_SHORT
    return problem, at, elements[:n_elements], values[:n_words], offsets[:n_words]
