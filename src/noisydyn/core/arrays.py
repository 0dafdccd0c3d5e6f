"""Users' containers as the one array type that the kernels are compiled for."""

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.types import Array, Data


def as_floats(y: Data, what: str = "The data") -> Array:
    """A writable, contiguous float64 array with NaN where masked. Copies only where it must."""
    try:
        raw = y.to_numpy(na_value=np.nan) if _is_nullable(y) else np.asanyarray(y)
        if raw.dtype.kind not in "biufO" or raw.ndim == 0 or _holds_text(raw):
            raise TypeError
        values = np.ma.filled(raw.astype(float), np.nan) if np.ma.isMaskedArray(raw) else raw
        return np.require(values, np.float64, ["C", "W", "E", "A"])
    except (TypeError, ValueError):
        raise InputError(
            f"{what} must be a series of real numbers, not complex, text or dates. "
            "Open a file with noisydyn.read, and mark a missing sample with NaN."
        ) from None


def as_values(y: Data) -> Array:
    """One channel without infinities, as a model takes it."""
    values = as_column(as_floats(y))
    check_finite(values)
    return values


def as_column(values: Array) -> Array:
    """One channel as a flat array."""
    if values.size == 0:
        raise InputError("The data are empty. Give a series with samples in it.")
    if values.size != max(values.shape):
        raise InputError(
            f"The data have shape {values.shape}, but one channel is needed. Select one column."
        )
    return values.reshape(-1)


def check_finite(values: Array) -> None:
    """Refuse infinities, without a temporary array."""
    if np.isinf(value_range(values)).any():
        raise InputError("The data hold infinite values. Replace them with NaN to mark a gap.")


def value_range(values: Array) -> tuple[float, float]:
    """The smallest and largest sample; NaN if all are missing."""
    return np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)


def count_valid(values: Array) -> int:
    """The number of samples that are not missing."""
    return values.size - int(np.count_nonzero(np.isnan(values)))


def without_gaps(values: Array) -> Array:
    """The valid samples, closed up."""
    return values[~np.isnan(values)]


def bridged(values: Array) -> Array:
    """Gaps filled by straight lines, so that slow wander leaves no steps at their edges."""
    index, valid = np.arange(len(values)), ~np.isnan(values)
    return values if valid.all() else np.interp(index, index[valid], values[valid])


def _is_nullable(y: Data) -> bool:
    """Whether this is a pandas object that may hold ``pd.NA``."""
    return hasattr(y, "isna") and not isinstance(getattr(y, "dtype", None), np.dtype)


def _holds_text(raw: np.ndarray) -> bool:
    return raw.dtype.kind == "O" and any(isinstance(item, str | bytes) for item in raw.flat)
