"""Newton steps on the free variables, for problems so ill-conditioned that SMO crawls.

With the Hessian factored as L L', the step is the gradient in the coordinates L^-1, made orthogonal to the
constraints. A variable that reaches a bound becomes one more constraint, so one factorisation serves many steps. A
ridge at the level of rounding error turns a flat direction into a long step, which ends at a bound.
"""

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from widemargin._runtime.threads import single_threaded_blas
from widemargin.svm.dual import Dual
from widemargin.svm.products import Array
from widemargin.svm.resources import Resources
from widemargin.svm.smo import Tile

LARGEST_FACTORISATION = 2500  # One of this size takes about 0.2 s, which Ctrl-C must wait for.


# Estimates in nanoseconds. They only balance Newton's effort against SMO's, and must not depend on a clock.
def factorisation_cost(size: int) -> float:
    return 100_000 + 10 * size**2 + size**3 / 100


def step_cost(size: int) -> float:
    return 40_000 + size**2 / 2


def take_newton_steps(dual: Dual, tile: Tile, resources: Resources) -> float:
    """Move the free variables to the optimum over them, or over those that stay free. Return the cost."""
    cost = 0.0
    with single_threaded_blas():
        while True:
            free = np.flatnonzero(dual.free() & (tile.lines[: len(dual)] >= 0))
            if not 2 <= len(free) <= LARGEST_FACTORISATION:
                return cost
            rows = tile.matrix[tile.lines[free], : len(dual)]
            face = dual.subset(free)
            n_steps, n_bounded = _walk(face, rows[:, free], resources)
            change = face.beta - dual.beta[free]
            dual.gradient -= np.einsum("i,ij->j", change, rows)
            dual.beta[free] = face.beta
            cost += factorisation_cost(len(free)) + n_steps * step_cost(len(free))
            if n_bounded < _most_bounded(len(free)):
                return cost


def _most_bounded(size: int) -> int:
    """After this many new constraints, a smaller factorisation is cheaper and more accurate."""
    return size // 3 + 1


def _factorise(hessian: Array, rounding: float) -> Array:
    diagonal = np.abs(hessian.diagonal())
    ridge = 4 * rounding * (diagonal + (np.median(diagonal) or diagonal.max() or 1.0))
    while True:  # A sigmoid kernel needs a large ridge, since it is not positive semi-definite.
        shifted = np.array(hessian, order="F")
        shifted[np.diag_indices(len(shifted))] += ridge
        factor, failed = dpotrf(shifted, lower=True, overwrite_a=True, clean=False)
        if not failed:
            return np.asarray(factor)
        ridge *= 30


def _walk(face: Dual, kernel: Array, resources: Resources) -> tuple[int, int]:
    """Step until the optimum or ``_most_bounded``. Return the counts of steps and of variables that met a bound."""
    beta, size = face.beta, len(face)
    hessian = kernel.astype(np.float64)
    factor = _factorise(hessian, float(np.finfo(kernel.dtype).eps))
    lower, upper = np.where(beta > 0, 0.0, face.lower), np.where(beta > 0, face.upper, 0.0)
    gradient = face.gradient - face.epsilon * np.sign(beta)
    moving = np.ones(size)
    constraints = np.zeros((_most_bounded(size) + 2, size))
    n_constraints = n_bounded = n_full_steps = 0

    def project(vector: Array) -> Array:
        whitened, basis = dtrsv(factor, vector, lower=True), constraints[:n_constraints]
        for _ in range(2):  # One round of Gram-Schmidt loses orthogonality at these condition numbers.
            whitened -= (basis @ whitened) @ basis
        return np.asarray(whitened)

    def constrain(members: slice) -> None:
        nonlocal n_constraints
        normal = np.zeros(size)
        normal[members] = 1
        normal = project(normal)
        constraints[n_constraints] = normal / (np.linalg.norm(normal) or 1.0)
        n_constraints += 1

    def feasible_part(vector: Array) -> Array:
        vector = vector * moving
        for group in face.groups:
            vector[group] -= vector[group].sum() / max(moving[group].sum(), 1) * moving[group]
        return vector

    for group in face.groups:
        constrain(group)
    while n_full_steps < 2 and n_bounded < _most_bounded(size):
        resources.check_cancelled()
        ascent = feasible_part(gradient)
        direction = feasible_part(dtrsv(factor, project(ascent), lower=True, trans=1))
        slope, response = ascent @ direction, hessian @ direction
        if not slope > 0:
            break
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            ends = np.where(direction > 0, upper, lower)
            room = np.where(direction != 0, (ends - beta) / direction, np.inf)
            step = slope / max(direction @ response, 0.0)
        blocking = int(room.argmin())
        step = min(step, room[blocking])
        np.clip(beta + step * direction, lower, upper, out=beta)
        gradient -= step * response
        if step == room[blocking]:
            beta[blocking], moving[blocking] = ends[blocking], 0
            constrain(slice(blocking, blocking + 1))
            n_bounded += 1
        else:
            n_full_steps += 1
    return n_full_steps + n_bounded, n_bounded
