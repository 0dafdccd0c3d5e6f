"""Laying panels out in a figure. matplotlib is imported only when something is drawn."""

import io
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under colour blindness.
DATA, MODEL, CONTRAST, ACCENT = "#9aa0a6", "#0072b2", "#d55e00", "#009e73"

_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.edgecolor": "none",
    "lines.linewidth": 1.3,
    "text.parse_math": False,  # a dollar sign in a channel's name is no formula
}
_style_lock = threading.RLock()  # matplotlib's settings are global


class Panel(NamedTuple):
    """A titled plot. Two share a row, unless one is ``wide``."""

    title: str
    draw: Callable[["Axes"], object]
    wide: bool = False


def figure(panels: Sequence[Panel], *, managed: bool = True) -> "Figure":
    """Draw the panels. pyplot knows a ``managed`` figure, so that ``plt.show()`` shows it."""
    import matplotlib
    from matplotlib.figure import Figure

    rows = _rows(panels)
    with _style_lock, matplotlib.rc_context(_STYLE):
        create: Any = Figure
        if managed:
            from matplotlib import pyplot

            create = pyplot.figure
        canvas = create(figsize=(10, 3 * len(rows)), layout="constrained")
        for panel, axes in zip(panels, canvas.subplot_mosaic(rows).values(), strict=True):
            axes.set_title(panel.title)
            panel.draw(axes)
    return canvas


def png(panels: Sequence[Panel]) -> bytes:
    """The panels as an image, whose size does not grow with the data."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from PIL import Image

    canvas, file = FigureCanvasAgg(figure(panels, managed=False)), io.BytesIO()
    canvas.figure.set_dpi(120)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    # A palette takes a third of the room. This method keeps white exact.
    picture.quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(file, "png")
    return file.getvalue()


def _rows(panels: Sequence[Panel]) -> list[list[int]]:
    """A mosaic of the panels' positions. A panel with no neighbour takes the whole row."""
    rows: list[list[int]] = []
    for index, panel in enumerate(panels):
        if rows and rows[-1][0] == rows[-1][1] and not (panel.wide or panels[index - 1].wide):
            rows[-1][1] = index
        else:
            rows.append([index, index])
    return rows
