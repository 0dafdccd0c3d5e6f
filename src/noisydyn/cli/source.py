"""The options that say which data a command works on."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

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
    """A channel's name or position. Repeat it for several."""

    def recording(self) -> Any:
        """The chosen channels, or all of them."""
        if self.file.startswith("example:"):
            recording = nd.Recording([nd.example(self.file.removeprefix("example:"))])
        else:
            recording = nd.read(self.file, fs=self.fs)
        return recording[self.channel] if self.channel else recording
