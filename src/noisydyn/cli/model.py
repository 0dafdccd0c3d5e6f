"""The options that say which fit ``track`` and ``batch`` run."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from cyclopts import Parameter

import noisydyn as nd
from noisydyn.core.errors import InputError


@Parameter(name="*")
@dataclass(kw_only=True, frozen=True)
class Model:
    """The fit."""

    model: Literal[
        "analyze",
        "oscillators",
        "state-space",
        "ar",
        "arma",
        "damped-sinusoids",
        "drift-diffusion",
        "expar",
        "map",
    ] = "analyze"
    """What to fit."""
    band: tuple[float, float] | None = None
    """The frequencies to look at, as in --band 3 8."""
    order: int | None = None
    """The model's order."""
    method: str | None = None
    """The fit's method."""
    option: list[str] | None = None
    """Any other keyword of the fit, as in --option degree=3. Repeat it for several."""
    joint: bool = False
    """Take the channels as one sensor."""
    jobs: int | None = None
    """The number of processes; by default one for each core."""

    def keywords(self) -> dict[str, Any]:
        """These options as ``track`` and ``batch`` take them."""
        name = self.model if self.model == "analyze" else f"fit_{self.model.replace('-', '_')}"
        given = {"band": self.band, "order": self.order, "method": self.method}
        given = {key: value for key, value in given.items() if value is not None}
        given |= dict(map(_keyword, self.option or ()))
        return given | {"fit": getattr(nd, name), "joint": self.joint, "jobs": self.jobs}


ANALYZE = Model()  # the commands' default


def _keyword(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--option {text} has no value. Write it as in --option degree=3.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
