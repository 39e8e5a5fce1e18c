"""Threads that grow one tree together, inside compiled code.

A node's work takes microseconds, far less than waking a thread. So the members stay in one compiled loop for the
whole tree and meet at a `board` of counters. The first to arrive leads: it plans a job of numbered tasks, which any
member may claim, and plans the next when all are finished. Nobody waits for a member that has not claimed a task.

    member = join(board)
    while (task := next_task(board, member)) != DISMISSED:
        if task == PLAN: ...  # post(board, n_tasks, shared) or dismiss(board)
        else: ...; finish(board)
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin._runtime.atomics import atomic_load, atomic_store, compare_and_swap, fetch_add, pause
from widemargin._runtime.jit import inlined
from widemargin._runtime.threads import run_tasks
from widemargin.trees.intrinsics import yield_core

Board = NDArray[np.int64]

PLAN, DISMISSED = -1, -2
# Tickets number the shared tasks of all jobs in a row. Counters that different members write lie 128 bytes apart.
_MEMBERS, _OVER, _FIRST_TICKET, _LAST_TICKET, _NEXT_TICKET, _FINISHED = 0, 1, 2, 3, 4, 16
_SHARED, _NEXT_SOLO, _N_SOLO = 32, 33, 34
_SPINS_BEFORE_YIELD = 2000


def new_board() -> Board:
    return np.zeros(48, np.int64)


def work_together(loop: Callable[..., None], board: Board, arguments: tuple[Any, ...], n_members: int) -> None:
    """Run ``loop(board, *arguments)`` on up to `n_members` threads."""
    board.fill(0)
    if n_members == 1:
        loop(board, *arguments)
    else:
        run_tasks(lambda _: loop(board, *arguments), range(n_members), n_members)


@inlined
def join(board: Board) -> int:
    """This thread's member number; the leader's is 0."""
    return fetch_add(board, _MEMBERS, 1)


@inlined
def post(board: Board, n_tasks: int, shared: bool) -> None:
    """Start a job. The leader does all of one that is not `shared`."""
    board[_SHARED] = shared
    board[_NEXT_SOLO] = 0
    board[_N_SOLO] = 0 if shared else n_tasks
    if shared:
        board[_FIRST_TICKET] = board[_LAST_TICKET]
        atomic_store(board, _LAST_TICKET, board[_LAST_TICKET] + n_tasks)


@inlined
def dismiss(board: Board) -> None:
    board[_N_SOLO] = 0
    atomic_store(board, _OVER, 1)


@inlined
def finish(board: Board) -> None:
    if board[_SHARED]:
        fetch_add(board, _FINISHED, 1)


@inlined
def next_task(board: Board, member: int) -> int:
    """Wait for a task's number, for PLAN (the leader only) or for DISMISSED."""
    if member == 0 and board[_NEXT_SOLO] < board[_N_SOLO]:
        board[_NEXT_SOLO] += 1
        return board[_NEXT_SOLO] - 1
    spins = 0
    while not atomic_load(board, _OVER):
        ticket, last = atomic_load(board, _NEXT_TICKET), atomic_load(board, _LAST_TICKET)
        if ticket < last:
            if compare_and_swap(board, _NEXT_TICKET, ticket, ticket + 1):
                return ticket - board[_FIRST_TICKET]
        elif member == 0 and atomic_load(board, _FINISHED) == last:
            return PLAN
        elif spins < _SPINS_BEFORE_YIELD:
            spins += 1
            pause()
        else:
            yield_core()
    return DISMISSED
