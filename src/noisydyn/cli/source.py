"""The options that say which data a command works on."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Annotated

from cyclopts import Parameter

import noisydyn as nd


@Parameter(name="*")
@dataclass
class Source:
    """The data."""

    file: Annotated[str, Parameter(name="FILE")]
    """A recording, or a simulated example such as example:tremor."""
    _: KW_ONLY
    fs: float | None = None
    """The sampling rate in Hz, where the file has no clock."""
    channel: list[str] | None = None
    """A channel's name or position, or a bipolar pair such as F7-T3. Repeat it for several."""
    start: float | None = None
    """Begin at this time, on the recording's clock."""
    stop: float | None = None
    """End before this time."""
    exclude: list[str] | None = None
    """Leave out a span such as 10-20, or the annotations with this text. Repeat it for several."""
    decimate: int | None = None
    """Lower the rate by this whole factor, after an anti-alias filter."""
    join: list[str] | None = None
    """A further file of the same recording. Repeat it for several."""
    time: str | None = None
    """The name or position of a table's clock column, or none to ignore its clock."""
    time_unit: str | None = None
    """The unit of the clock column, such as ms, where the file doesn't say."""
    keep_times: bool = False
    """Keep a table's own times instead of putting them on a regular grid."""
    sheet: str | None = None
    """The name or position of a sheet, or of an array in a MAT or npz file."""

    def recording(self) -> "nd.Recording":
        """The chosen channels, or all of them."""
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        files = [options.pop("file"), *(options.pop("join") or ())]
        if self.file.startswith("example:") and not self.join:
            return nd.read(nd.example(self.file.removeprefix("example:")), **options)
        return nd.read(files, **options)
