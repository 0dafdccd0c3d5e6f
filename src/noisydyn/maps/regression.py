"""Least squares on a map's terms: solving, choosing terms, and pruning them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from noisydyn.core.types import Array, Mask
from noisydyn.maps.filtering import SINGLE, Slicing
from noisydyn.maps.kernels import EXPAR, Form
from noisydyn.maps.record import Record, terms

GAMMAS = 2.0**-10, 2.0**10  # the range of ExpAR's gamma times the data's variance
EXACT = 1e-22  # a residual variance that is only rounding, for data of variance 1
NO_NOISE = 100 * EXACT  # a noise variance below this is none
_DEPENDENT = 1e-11  # the share of its length that a term needs outside the span of the others


@dataclass(frozen=True)
class Estimate:
    """A map fitted to standardised data.

    The weights are ``base + span @ coordinates``. The columns of ``span`` are the directions that
    pruning has left free, each one least-squares standard error long, so they suit an optimiser.
    """

    form: Form
    span: Array
    coordinates: Array
    spread: Array  # the coordinates' covariance
    kept: Mask  # the terms that pruning has left
    observations: int
    log_likelihood: float
    process: float  # the variance of the dynamical noise
    noise: float = 0.0  # that of the observation noise
    gamma: float = 0.0
    stderr: tuple[float, ...] = (0.0, 0.0, 0.0)  # of log gamma and of the two variances
    base: Array | float = 0.0
    shapes: int = 0  # parameters that went into the form
    slicing: Slicing = SINGLE
    doubt: float = 1.0  # how far the filter's own error inflates the estimate's squared error
    work: int = 0  # terms that the filter evaluated for each row, on the way here
    filtered: bool = False
    converged: bool = True

    @property
    def weights(self) -> Array:
        """The terms' coefficients."""
        return self.base + self.span @ self.coordinates

    @property
    def lane(self) -> Array:
        """All parameters, as the filter takes them."""
        return np.append(self.weights, [self.gamma, self.process, self.noise])

    @property
    def parameter_count(self) -> int:
        """The free parameters, the noise levels included."""
        return len(self.coordinates) + self.shapes + (self.form.kind == EXPAR) + 1 + self.filtered

    def restarted(self, plain: "Estimate") -> "Estimate":
        """The same map as a start, free to move as ``plain`` is, whose form it must have."""
        free: dict[str, Any] = {"span": plain.span, "spread": plain.spread, "kept": plain.kept}
        return replace(self, base=self.weights, coordinates=0 * plain.coordinates, **free)

    def sharpened(self) -> "Estimate":
        """The same in coordinates no longer than their standard errors.

        Without dynamical noise a frequency is known far better than least squares supposes, and
        finite differences would be too coarse for it.
        """
        levels, vectors = np.linalg.eigh(self.spread)
        span = self.span @ (vectors * np.sqrt(levels.clip(_DEPENDENT, 1)))
        return self.restarted(replace(self, span=span, spread=np.diag(levels.clip(1))))

    def widened(self, factor: float) -> "Estimate":
        """With all squared standard errors multiplied by ``factor``."""
        if factor == 1:
            return self
        stderr = tuple(each * math.sqrt(factor) for each in self.stderr)
        return replace(self, spread=self.spread * factor, stderr=stderr)

    def errors_of(self, functionals: Array) -> Array:
        """The standard errors of ``functionals @ weights``."""
        slopes = functionals @ self.span
        return np.sqrt(((slopes @ self.spread) * slopes).sum(1).clip(0))


def triangle(record: Record, form: Form, gamma: float = 0.0) -> Array:
    """The triangular factor of the terms and then the targets. It stands in for all the rows."""
    factor = None
    for block in record.blocks(form.size):
        columns = np.empty((form.size + 1, len(block.rows)))
        terms(form, block.past(form.order), gamma, out=columns[:-1])
        columns[-1] = block.targets
        factor = _upper(columns.T if factor is None else np.hstack([factor.T, columns]).T)
    return np.zeros((0, form.size + 1)) if factor is None else factor


def _upper(matrix: Array) -> Array:
    """R of the QR decomposition, by LAPACK's routine for tall matrices. It spoils ``matrix``."""
    size = min(matrix.shape)
    return np.triu(
        lapack.dgeqrt(min(size, 8 if size < 64 else 32), matrix, overwrite_a=True)[0][:size]
    )


def regress(record: Record, form: Form, gamma: float = 0.0, kept: Mask | None = None) -> Estimate:
    """Least squares on a form's terms, or on those that are ``kept``."""
    return solve(form, triangle(record, form, gamma), len(record.rows), kept, gamma)


def solve(
    form: Form, factor: Array, count: int, kept: Mask | None = None, gamma: float = 0.0
) -> Estimate:
    """Least squares from a ``triangle`` of ``count`` rows. Terms that others imply are left out."""
    kept = np.ones(form.size, bool) if kept is None else kept.copy()
    while True:
        whole = kept.all() and len(factor) == form.size + 1
        part = factor if whole else _upper(factor[:, np.append(kept, True)])
        weak = np.abs(part.diagonal()[:-1]) <= _DEPENDENT * np.sqrt((part * part).sum(0)[:-1])
        if not weak.any():
            break
        kept[np.flatnonzero(kept)[weak.argmax()]] = False
    size, variance = len(part) - 1, max(part[-1, -1] ** 2 / count, EXACT)
    unit = math.sqrt(variance * count / (count - size))
    span = np.zeros((form.size, size))
    span[kept] = unit * lapack.dtrtri(part[:-1, :-1])[0] if size else 0
    score, stderr = gaussian_score(variance, count), (0.0, variance * math.sqrt(2 / count), 0.0)
    found = form, span, part[:-1, -1] / unit, np.eye(size), kept
    return Estimate(*found, count, score, variance, gamma=gamma, stderr=stderr)


def gaussian_score(variance: float, count: int) -> float:
    """The log-likelihood of ``count`` errors with that mean square."""
    return -count / 2 * (math.log(2 * math.pi * variance) + 1)


def forward(
    columns: Array, target: Array, count: int, penalty: float, start: list[int], most: int
) -> list[int]:
    """Add to ``start`` the rows of ``columns`` that explain most, while they earn their penalty.

    Each is made orthogonal to those before it, over the data, and so is judged alone. Two terms may
    pay only together, so the search looks three steps past the best.
    """
    lengths = np.einsum("ij,ij->i", columns, columns)
    rest, residual = lengths.copy(), target.copy()
    chosen: list[int] = []
    basis = np.empty((max(most, len(start)), len(target)))
    best, size = math.inf, len(start)
    while len(chosen) < min(size + 3, len(basis)):
        usable = rest > 1e-13 * lengths
        if len(chosen) < len(start):
            pick = start[len(chosen)]
        elif usable.any():
            pick = int(
                np.argmax(np.where(usable, (columns @ residual) ** 2, -1) / rest.clip(1e-300))
            )
        else:
            break
        new, earlier = columns[pick], basis[: len(chosen)]
        for _ in range(2):  # twice is enough to be orthogonal to rounding
            new = new - (earlier @ new) @ earlier
        new = basis[len(chosen)] = new / (math.sqrt(new @ new) or 1.0)
        chosen.append(pick)
        residual -= new * (new @ residual)
        rest -= (columns @ new) ** 2
        rest[pick] = 0
        variance = max(float(residual @ residual) / count, EXACT)
        cost = count * math.log(variance) + penalty * len(chosen)
        if len(chosen) >= len(start) and cost < best:
            best, size = cost, len(chosen)
    return chosen[:size]


def prune(
    estimate: Estimate, functionals: Array, penalty: float | Array, offset: float = 0.0
) -> Estimate:
    """Set to zero, one at a time, each of ``functionals @ weights`` whose t² is below its penalty.

    ``offset`` is added to the first. The result is exact for least squares; a filtered estimate is
    only a start for the next fit.
    """
    levels, vectors = np.linalg.eigh(estimate.spread)
    root = vectors * np.sqrt(levels.clip(1e-14 * levels.max(initial=0)))
    constraints, values = functionals @ estimate.span, functionals @ estimate.weights
    values[0] += offset
    slopes, coordinates = constraints @ root, estimate.coordinates
    kept, lost = estimate.kept.copy(), 0.0
    for _ in range(len(coordinates)):
        sizes = np.sqrt(np.einsum("ij,ij->i", slopes, slopes))
        t = np.divide(values, sizes, out=np.full(len(sizes), np.inf), where=kept & (sizes > 0))
        margins = np.abs(t) / np.sqrt(penalty)
        weakest = int(margins.argmin())
        if margins[weakest] >= 1:
            break
        normal = slopes[weakest] / sizes[weakest]
        values -= t[weakest] * (slopes @ normal)
        coordinates = coordinates - t[weakest] * (root @ normal)
        slopes, root = (each - np.outer(each @ normal, normal) for each in (slopes, root))
        kept[weakest], lost = False, lost + t[weakest] ** 2
    dropped = constraints[estimate.kept & ~kept]
    if not len(dropped):
        return estimate
    free = np.linalg.qr(dropped.T, mode="complete")[0][:, len(dropped) :]
    root, count, variance = free.T @ root, estimate.observations, estimate.process
    if not estimate.filtered:
        variance *= 1 + lost / (count - len(coordinates))
    return replace(
        estimate,
        base=estimate.base + estimate.span @ coordinates,
        span=estimate.span @ free,
        coordinates=np.zeros(free.shape[1]),
        spread=root @ root.T,
        kept=kept,
        process=variance,
        log_likelihood=math.nan if estimate.filtered else gaussian_score(variance, count),
    )
