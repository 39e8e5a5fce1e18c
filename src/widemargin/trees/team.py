"""Threads that grow one tree together, inside compiled code.

A node's work takes microseconds, far less than waking a thread. So the members stay in one compiled loop for the
whole tree and meet at a `board` of counters. The first to arrive leads: it plans a job of numbered tasks, which any
member may claim, and plans the next when all are finished. Nobody waits for a member that has not claimed a task.

    member = join(board)
    while (task := next_task(board, member)) != DISMISSED:
        if task == PLAN: ...  # post(board, n_tasks, shared) or dismiss(board)
        else: ...; finish(board, member)
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.atomics import atomic_load, atomic_store, compare_and_swap, fetch_add, pause
from widemargin._runtime.jit import inlined
from widemargin._runtime.threads import run_tasks
from widemargin.trees.intrinsics import yield_core

Board = NDArray[np.int64]

PLAN, DISMISSED = -1, -2
# Counters that different members write lie 128 bytes apart. From _SHARES on, each member has a share of the job: one
# word with its next task in the low half and its stop in the high half.
_MEMBERS, _OVER, _UNFINISHED, _NEXT_SOLO, _N_SOLO, _SHARES, _APART = 0, 1, 16, 32, 33, 48, 16
_SPINS_BEFORE_YIELD = 2000
_FIRST_TRIAL, _TRIAL_SPACING, _SURELY_SHARED_SECONDS = 3, 5, 0.005


class Team:
    """Runs one tree after another, on all its threads or on one, whichever proves quicker.

    Sharing jobs this short can lose: where the cores have no cache in common, a tree of 0.3 ms took 0.5 ms on two.
    The same holds on a busy machine. The tree is the same either way.
    """

    def __init__(self, n_members: int) -> None:
        self._board = np.zeros(_SHARES + _APART * n_members, np.int64)
        self._n_members, self._together = n_members, True
        self._n_trees, self._next_trial, self._usual_time = 0, _FIRST_TRIAL, 0.0

    def run(self, loop: Callable[..., None], arguments: tuple[Any, ...], is_done: Callable[[], bool]) -> None:
        """Call ``loop(board, *arguments)`` on each member until the tree `is_done`."""
        board, on_trial, start = self._board, self._n_trees >= self._next_trial, perf_counter()
        n_threads = self._n_members if self._together != on_trial else 1
        while not is_done():
            board.fill(0)
            if n_threads == 1:
                loop(board, *arguments)
            else:
                run_tasks(lambda _: loop(board, *arguments), range(n_threads), n_threads)
        elapsed = perf_counter() - start
        # A trial is two trees, of which the first only moves the data to the right caches.
        if not on_trial:
            self._usual_time = elapsed
            self._next_trial += self._together and elapsed > _SURELY_SHARED_SECONDS
        elif self._n_trees > self._next_trial:
            self._together ^= elapsed < self._usual_time
            self._next_trial *= _TRIAL_SPACING
        self._n_trees += 1


@inlined
def has_helpers(board: Board) -> bool:
    return atomic_load(board, _MEMBERS) > 1


@inlined
def join(board: Board) -> int:
    """This thread's member number; the leader's is 0."""
    return fetch_add(board, _MEMBERS, 1)


@inlined
def post(board: Board, n_tasks: int, shared: bool) -> None:
    """Start a job. The leader does all of one that is not `shared`."""
    shared = shared and has_helpers(board)
    board[_NEXT_SOLO] = 0
    board[_N_SOLO] = 0 if shared else n_tasks
    if shared:
        board[_UNFINISHED], n_shares = n_tasks, (len(board) - _SHARES) // _APART
        for share in range(n_shares - 1, -1, -1):
            first, stop = (
                (n_tasks * share + n_shares - 1) // n_shares,
                (n_tasks * (share + 1) + n_shares - 1) // n_shares,
            )
            atomic_store(board, _SHARES + _APART * share, stop << 32 | first)


@inlined
def dismiss(board: Board) -> None:
    board[_N_SOLO] = 0
    atomic_store(board, _OVER, 1)


@inlined
def finish(board: Board, member: int) -> None:
    if member or board[_N_SOLO] == 0:
        fetch_add(board, _UNFINISHED, -1)


@inlined
def next_task(board: Board, member: int) -> int:
    """Wait for a task's number, for PLAN (the leader only) or for DISMISSED."""
    if member == 0 and board[_NEXT_SOLO] < board[_N_SOLO]:
        board[_NEXT_SOLO] += 1
        return board[_NEXT_SOLO] - 1
    if member == 0 and board[_N_SOLO]:
        return PLAN
    spins, n_shares = 0, (len(board) - _SHARES) // _APART
    while not atomic_load(board, _OVER):
        # A member takes its own share from the front, and then others' from the back. So it keeps getting the same
        # tasks, whose data are in its cache.
        for turn in range(n_shares):
            place = _SHARES + _APART * (member + turn - n_shares * (member + turn >= n_shares))
            share = atomic_load(board, place)
            first, stop = share & 0xFFFF_FFFF, share >> 32
            if first < stop and compare_and_swap(board, place, share, share - (1 << 32) if turn else share + 1):
                return stop - 1 if turn else first
        if member == 0 and atomic_load(board, _UNFINISHED) == 0:
            return PLAN
        if spins < _SPINS_BEFORE_YIELD:
            spins += 1
            pause()
        else:
            yield_core()
    return DISMISSED
