"""What users give a state space model, checked: its matrices, its data and its inputs."""

from typing import Any

import numpy as np

from noisydyn.core.arrays import as_column, as_floats
from noisydyn.core.door import as_channels, stack_channels
from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Data


def as_numbers(name: str, value: Any) -> Array:
    """A copy as finite real numbers."""
    try:
        if np.iscomplexobj(value):
            raise TypeError
        if not np.isfinite(array := np.array(value, float, order="C")).all():
            raise ValueError
    except (TypeError, ValueError):
        raise InputError(f"{name} can't be used. Give finite real numbers.") from None
    return array


def as_vector(name: str, value: Any, size: int) -> Array:
    """``size`` numbers. A single one stands for all."""
    array = as_numbers(name, value).ravel()
    if len(array) not in (1, size):
        raise InputError(f"{name} has {len(array)} values. Give one, or {size}.")
    return array * np.ones(size)


def as_matrix(name: str, value: Any, rows: int, columns: int) -> Array:
    """A matrix of this shape. A single row or column may be given flat."""
    array = as_numbers(name, value)
    flat = array.ndim < 2 and array.size == rows * columns and min(rows, columns) < 2
    if not flat and array.shape != (rows, columns):
        raise InputError(f"{name} has shape {array.shape}. Give it shape {(rows, columns)}.")
    return array.reshape(rows, columns)


def as_covariance(name: str, value: Any, size: int) -> Array:
    """A symmetric matrix without negative variances, up to rounding."""
    matrix = as_matrix(name, value, size, size)
    rounding = 1e-9 * np.abs(matrix).max(initial=0)
    if size and max(np.abs(matrix - matrix.T).max(), -np.linalg.eigvalsh(matrix)[0]) > rounding:
        raise InputError(f"{name} is no covariance. Make it symmetric, with no negative variance.")
    return (matrix + matrix.T) / 2


def check_inputs(inputs: Array) -> Array:
    """Refuse inputs with gaps, whose effect on the state would be unknown."""
    if not np.isfinite(inputs).all():
        raise InputError("The inputs have missing or infinite samples. Fill them in first.")
    return inputs


def as_columns(y: Data, channels: int) -> Array:
    """A column per channel. A plain array of floats is not copied, whatever its layout."""
    listed = isinstance(y, list | tuple) and len(y) > 0 and isinstance(y[0], Signal)
    if listed or isinstance(y, Recording | dict):
        y = stack_channels(as_channels(y))
    values = y if type(y) is np.ndarray and y.dtype.kind == "f" and y.ndim else as_floats(y)
    if channels == 1:
        return as_column(values)[:, None]
    if values.ndim != 2 or channels not in values.shape or not values.size:
        raise InputError(f"The data have shape {values.shape}. Give {channels} columns.")
    return values if values.shape[1] == channels else values.T
