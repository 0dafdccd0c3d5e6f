"""Objects as plain data, for JSON.

A ``Stored`` class is saved as its name and its constructor's arguments. Those names are the file
format: to rename or remove one, raise ``FORMAT`` and add a migration in ``workflows/loading.py``.
A new argument with a default needs neither.
"""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from noisydyn.core.files import PathLike, write_text
from noisydyn.core.version import __version__

FORMAT = 1


class Stored:
    """Base of whatever a saved fit may hold. Only subclasses of this are ever built on loading."""

    classes: ClassVar[dict[str, type["Stored"]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        Stored.classes[cls.__name__] = cls

    def _arguments(self) -> dict[str, Any]:
        """The keyword arguments that rebuild this object; for a dataclass, its fields."""
        fields = dataclasses.fields(self)  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in fields if field.init}

    def save(self, path: PathLike) -> None:
        """Write JSON that ``noisydyn.load`` reads back."""
        document = {"noisydyn": __version__, "format": FORMAT, "content": encode(self)}
        write_text(path, json.dumps(document, allow_nan=False))


def encode(value: Any) -> Any:
    """Tagged plain data from which ``decode`` rebuilds ``value``. Sequences return as tuples."""
    if isinstance(value, Stored):
        return {"$type": type(value).__name__, **encode(value._arguments())}
    if isinstance(value, np.ndarray):
        items = value.astype(object)
        items[~np.isfinite(value)] = value[~np.isfinite(value)].astype(str).tolist()
        return {"$array": items.ravel().tolist(), "dtype": value.dtype.name, "shape": value.shape}
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return {"$float": str(value)}
    return value.item() if isinstance(value, np.generic) else value


def decode(data: Any) -> Any:
    """The inverse of ``encode``."""
    if isinstance(data, list):
        return tuple(decode(item) for item in data)
    if not isinstance(data, dict):
        return data
    if "$array" in data:
        return np.array(data["$array"], dtype=data["dtype"]).reshape(data["shape"])
    if "$float" in data:
        return float(data["$float"])
    fields = {key: decode(item) for key, item in data.items() if key != "$type"}
    return Stored.classes[data["$type"]](**fields) if "$type" in data else fields


def plain(value: Any) -> Any:
    """Untagged data for other programs: strict JSON, with null for NaN and infinity."""
    if hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if isinstance(value, Stored):
        return plain(value._arguments())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
