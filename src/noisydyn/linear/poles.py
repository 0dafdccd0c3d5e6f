"""From a linear system's matrices to its modes, with standard errors."""

import numpy as np

from noisydyn.core.types import Array
from noisydyn.fitting.errors import propagate_stack
from noisydyn.linear.modes import Mode, arrange

_WHITE = 1e-8  # a pole below this is part of the white noise


def modes_of(
    A: Array, P: Array, C: Array, fs: float, spread: Array | None = None
) -> tuple[Mode, ...]:
    """The modes of the first of a stack of systems whose states have covariance P.

    With ``spread``, the stack holds the systems at the parameters' ``neighbours``.
    """
    if not A.size:
        return ()
    poles, variances = _decompose(A, P, C)
    kept = np.flatnonzero((poles[0].imag >= 0) & (np.abs(poles[0]) > _WHITE))
    # The solver's order of poles may change from one system to the next.
    matched = np.argmin(np.abs(poles[:, None, :] - poles[0, kept, None]), axis=2)
    matched[0] = kept
    stack = np.arange(len(A))[:, None]
    poles, variances = poles[stack, matched], variances[stack, matched]
    paired = poles[0].imag > 0
    shares = _settled(np.trace(variances, axis1=2, axis2=3) * (1 + paired), poles[0])
    rates = -np.log(np.abs(poles).clip(_WHITE / 2, 1 - 1e-16)) * fs
    figures = np.hstack([np.abs(np.angle(poles)) * paired * fs / (2 * np.pi), rates, shares**0.5])
    errors = figures[0] * np.nan if spread is None else propagate_stack(figures, spread)
    values, errors = figures[0].reshape(3, -1).T.tolist(), errors.reshape(3, -1).T.tolist()
    return arrange(
        Mode(
            frequency=frequency,
            relaxation_time=1 / rate,
            rms=rms,
            frequency_stderr=error[0],
            relaxation_time_stderr=error[1] / rate / rate,
            rms_stderr=error[2],
            direction=_direction(variance) if len(variance) > 1 else None,
            alternating=bool(pole.imag == 0 and pole.real < 0),
        )
        for (frequency, rate, rms), error, pole, variance in zip(
            values, errors, poles[0], variances[0], strict=True
        )
    )


def projection(A: Array, mode: Mode, fs: float) -> Array:
    """The matrix that keeps a mode's part of the state."""
    poles, vectors = np.linalg.eig(A)
    pole = np.exp((2j * np.pi * mode.frequency - 1 / mode.relaxation_time) / fs)
    nearest = np.argmin(np.abs(poles - (-pole if mode.alternating else pole)))
    half = np.outer(vectors[:, nearest], np.linalg.pinv(vectors)[nearest]).real
    return 2 * half if mode.frequency else half


def _decompose(A: Array, P: Array, C: Array) -> tuple[np.ndarray, Array]:
    """The poles, and each one's term in the partial fractions of the channels' covariance."""
    poles, vectors = np.linalg.eig(A)
    if np.linalg.cond(vectors[0]) > 1e12:
        # A repeated pole has too few eigenvectors. Split it by a little more than rounding.
        poles, vectors = np.linalg.eig(A + np.diag(np.linspace(0, _WHITE, A.shape[1])))
    try:
        right = np.linalg.solve(vectors, P @ C.mT)
    except np.linalg.LinAlgError:
        right = np.linalg.pinv(vectors) @ P @ C.mT
    return poles.astype(complex), np.einsum("sjp,spk->spjk", C @ vectors, right).real


def _settled(shares: Array, poles: np.ndarray) -> Array:
    """Variances that are not negative and keep their sum.

    A pole with a negative share only steepens the flanks of others, so it is set against the
    nearest of those.
    """
    for debtor in np.flatnonzero(shares[0] < 0):
        for other in np.argsort(np.abs(poles - poles[debtor])):
            paid = np.minimum(shares[:, other].clip(0), -shares[:, debtor])
            shares[:, other] -= paid
            shares[:, debtor] += paid
            if shares[0, debtor] >= 0:
                break
    return shares.clip(0)


def _direction(variance: Array) -> tuple[float, ...]:
    """The long axis of the mode's motion, with its largest loading positive."""
    values, vectors = np.linalg.eigh(variance + variance.T)
    axis = vectors[:, np.argmax(np.abs(values))]
    return tuple((axis * np.sign(axis[np.argmax(np.abs(axis))])).tolist())
