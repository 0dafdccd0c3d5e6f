"""Arrays in npy, npz and MAT files. No pickle is ever loaded."""

import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from noisydyn.core.arrays import as_floats
from noisydyn.core.errors import InputError
from noisydyn.core.recording import Recording
from noisydyn.core.tables.assembly import tabulate
from noisydyn.core.tables.clock import Timing
from noisydyn.core.tables.columns import Column
from noisydyn.core.tables.headings import clock_rank
from noisydyn.io.limits import check_size, library, reading
from noisydyn.io.parts import choose_part

_RATE = re.compile(r"(?i)f_?s(_?hz)?|sr|s_?rate|s_?freq|fsamp(le)?|rate|sampl\w*(rate|freq)\w*")
_LABELS = re.compile(r"(?i)(ch(an(nel)?)?s?_?)?(label|name)s|label|chan(nel)?s|columns|ch\w*name")


def read_npy(path: Path, timing: Timing) -> Recording:
    """One array: a series, a matrix with a channel a row or a column, or named fields."""
    with reading("a NumPy array"), path.open("rb") as file:
        array = _array(file)
    if array.dtype.names:
        return _from_variables({name: array[name] for name in array.dtype.names}, timing, None)
    return tabulate(_columns(array, "", []), timing)


def read_npz(path: Path, timing: Timing, variable: str | int | None) -> Recording:
    """Named arrays."""
    variables = {}
    with reading("a NumPy archive"), zipfile.ZipFile(path) as archive:
        check_size(samples=sum(member.file_size for member in archive.infolist()) / 8)
        for name in archive.namelist():
            with archive.open(name) as file:
                variables[name.removesuffix(".npy")] = _array(file)
    return _from_variables(variables, timing, variable)


def read_mat(path: Path, timing: Timing, variable: str | int | None) -> Recording:
    """Variables, and the fields of structs, of a MAT file up to version 7.3."""
    reader = library("pymatreader")
    with reading("a MAT file"):
        check_mat(path)
        content = reader.read_mat(str(path))
    return _from_variables(dict(_flattened(content, "")), timing, variable)


def check_mat(path: Path) -> None:
    """Refuse a MAT file whose variables claim to be too large."""
    from scipy.io import matlab

    if matlab.matfile_version(str(path), appendmat=False)[0] < 2:
        sizes = [math.prod(shape) for _, shape, _ in matlab.whosmat(str(path), appendmat=False)]
    else:
        sizes = []
        with library("h5py").File(path) as file:
            file.visititems(lambda _, item: sizes.append(getattr(item, "size", 0) or 0))
    check_size(samples=sum(sizes))


def _array(file: Any) -> np.ndarray:
    version = np.lib.format.read_magic(file)
    read_header = getattr(np.lib.format, f"read_array_header_{min(version[0], 2)}_0")
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(
            "The file holds pickled objects, which are never loaded because they can run code. "
            "Save plain arrays of numbers."
        )
    check_size(samples=math.prod(shape) * max(dtype.itemsize / 8, 1))
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _flattened(value: Any, path: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each array under its dotted path."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if not key.startswith("__"):
                yield from _flattened(item, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list) and not all(isinstance(item, str) for item in value):
        for at, item in enumerate(value):
            yield from _flattened(item, f"{path}.{at}")
    elif isinstance(value, np.ndarray | list | int | float):
        yield path, np.asarray(value)


def _from_variables(
    variables: dict[str, np.ndarray], timing: Timing, wanted: str | int | None
) -> Recording:
    """The largest array and those as long beside it, with the rate and labels that go with them."""
    variables = {path: np.squeeze(array) for path, array in variables.items()}
    series = {p: a for p, a in variables.items() if a.dtype.kind in "biufcM" and a.size > 1}
    data = [path for path in series if not clock_rank(_leaf(path), "")] or list(series)
    if not data:
        raise InputError("The file holds no array of numbers. Save the samples as one.")
    main = max(data, key=lambda path: series[path].size)
    main = main if wanted is None else choose_part(wanted, list(series), "variable")
    near = sorted(variables, key=lambda path: -_kinship(path, main))
    rates = [float(variables[path]) for path in near if _is_rate(path, variables[path])]
    labels = [_texts(variables[path]) for path in near if _LABELS.fullmatch(_leaf(path))]
    length = _length(series[main], labels)
    chosen = [
        path
        for path, array in series.items()
        if path == main
        or (length in array.shape and array.ndim <= 2 and _beside(path, main, wanted is None))
    ]
    columns = []
    for path in chosen:
        many = sum(series[other].ndim > 1 for other in chosen) > 1
        name = _leaf(path) if many or series[path].ndim == 1 else ""
        columns += _columns(series[path], name, labels if path == main else [], length)
    units = _units(variables)
    columns = [column._replace(unit=units.get(column.name, "")) for column in columns]
    others = any(path not in chosen and max(series[path].shape) > length / 2 for path in data)
    notes = ["The file holds other arrays too. Choose one with sheet."] if others else []
    return tabulate(columns, timing._replace(rates=rates[:1]), notes=notes)


def _is_rate(path: str, array: np.ndarray) -> bool:
    number = array.shape == () and array.dtype.kind in "iuf"
    return bool(_RATE.fullmatch(_leaf(path)) and number and 0 < array < np.inf)


def _texts(array: np.ndarray) -> list[str]:
    listed = array.ndim == 1 and array.dtype.kind in "US"
    return [text.strip() for text in array.astype(str).tolist()] if listed else []


def _units(variables: dict[str, np.ndarray]) -> dict[str, str]:
    """Each label's unit, where a list of units stands beside a list of labels."""
    labels = [path for path in variables if _LABELS.fullmatch(_leaf(path))]
    units = [path for path in variables if re.fullmatch(r"(?i)(chan\w*)?units?", _leaf(path))]
    return {
        label: unit
        for names in labels
        for path in units
        if _beside(path, names, any_name=True) and variables[path].shape == variables[names].shape
        for label, unit in zip(_texts(variables[names]), _texts(variables[path]), strict=False)
        if unit != "unknown"
    }


def _leaf(path: str) -> str:
    return next((part for part in reversed(path.split(".")) if not part.isdigit()), path)


def _kinship(path: str, other: str) -> int:
    """How many leading parts the paths share, less how far ``path`` goes on from there."""
    parts, others = path.split("."), other.split(".")
    shared = next(
        (at for at, (a, b) in enumerate(zip(parts, others, strict=False)) if a != b), len(parts)
    )
    return 10 * shared - len(parts)


def _beside(path: str, main: str, any_name: bool) -> bool:
    """Whether two arrays are fields of one struct, and in the same cell if they are in cells."""
    same_place = path.replace(_leaf(path), "") == main.replace(_leaf(main), "")
    return same_place and (any_name or clock_rank(_leaf(path), "") > 0)


def _length(array: np.ndarray, labels: list[list[str]]) -> int:
    """The number of samples: the longer axis, unless the labels count that one."""
    short, long = min(array.shape), max(array.shape)
    counts = {len(names) for names in labels}
    return short if array.ndim == 2 and long in counts and short not in counts else long


def _columns(
    array: np.ndarray, name: str, labels: list[list[str]], length: int = 0
) -> list[Column]:
    array = np.atleast_1d(np.squeeze(array))
    if array.ndim > 2 or array.size == 0:
        raise InputError(
            f"The array has shape {array.shape}. Save samples, or a matrix of samples and channels."
        )
    if array.dtype.kind == "M" and array.ndim == 1:
        return [Column(name, array)]
    if array.ndim == 1:
        return [Column(name, as_floats(array))]
    rows = array.T if len(array) == (length or max(array.shape)) else array
    check_size(channels=len(rows))
    numbered = [f"{name} {at}" if name else "" for at in range(len(rows))]
    names = next((names for names in labels if len(names) == len(rows)), numbered)
    return [Column(label, as_floats(row)) for label, row in zip(names, rows, strict=True)]
