"""Which channels are worth analysing, and which of their samples."""

import re

import numpy as np

from noisydyn.core.arrays import value_range, without_gaps
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array, Mask
from noisydyn.core.words import counted
from noisydyn.io.pops import mend_pops

_SHORTEST = 100  # fewer samples can't show what is usual for a signal
_FLAT_RUN = 10
_SIDE = 6  # the steps on each side of a run that show how lively the signal is there
_STATUS = re.compile(
    r"(?<![a-z])(status|trig(ger)?s?|markers?|events?|annotations?|flags?|sti ?\d+|stim|accuracy"
    r"|battery|not used|unused|labels?|class|quality)(?![a-z])",
    re.IGNORECASE,
)


@np.errstate(all="ignore")
def skip_reason(signal: Signal) -> str | None:
    """Why a channel is not worth analysing, or None if it is.

    The reason completes "Skipped, because ...". It holds one of the words empty, flat, status,
    flag and counter.
    """
    values = without_gaps(signal.values)
    if len(values) == 0:
        return "it is empty"
    if values.min() == values.max():
        return "it is flat"
    if len(values) < 20 or np.isinf(value_range(values)).any():
        return None
    steps = np.diff(values)
    changes = np.count_nonzero(steps)
    if changes < len(steps) / 4 or _STATUS.search(signal.name) or len(set(values[:50])) <= 2:
        levels = len(np.unique(values))
        if _STATUS.search(signal.name) and (levels <= 16 or changes < len(steps) / 4):
            return "it is a status channel"
        if levels <= (16 if changes < len(steps) / 50 else 3 if changes < len(steps) / 4 else 2):
            return f"it is a flag with only {levels} values"
    usual = np.median(steps[:1001])
    if usual != 0 and np.mean(np.abs(steps - usual) < 0.01 * abs(usual)) > 0.85:
        return "it is a counter"
    return None


@np.errstate(all="ignore")  # what overflows is no pop
def clean(signal: Signal) -> Signal:
    """The signal without flat stretches, clipped stretches and electrode pops.

    They become missing samples, a pop's slow decay is subtracted, and ``notes`` count each kind.
    A signal with none of them, with uneven times or under 100 samples is returned as it is.
    """
    low, high = value_range(signal.values)
    if signal.fs is None or len(signal) < _SHORTEST or not 0 < high - low < np.inf:
        return signal
    values = signal.values.copy()
    seen, flat = ~np.isnan(values), np.zeros(len(values), bool)
    flat[seen] = _flat(without_gaps(values))
    railed = flat & ((values == low) | (values == high))
    clipped = _clipped(np.where(flat & ~railed, np.nan, values), flat)
    flat &= ~clipped
    # A pop may run into the rail, so its onset has to stay in view.
    values[flat & ~railed] = np.nan
    pops = mend_pops(values, flat | clipped, signal.fs if signal.time_unit == "s" else None)
    popped = np.isnan(values) & seen & ~flat & ~clipped
    values[flat | clipped] = np.nan
    notes = [
        f"Left out {counted(number, kind)} ({counted(mask.sum(), 'sample')})."
        for number, kind, mask in [
            (_stretches(flat[seen]), "flat stretch", flat),
            (_stretches(clipped[seen]), "clipped stretch", clipped),
            (pops, "electrode pop", popped),
        ]
        if number
    ]
    return signal.replace(values=values, notes=(*signal.notes, *notes)) if notes else signal


def _flat(values: Array) -> Mask:
    """Runs of one value that the signal around them would not have produced by rounding."""
    first, stop = _runs(values[1:] == values[:-1])
    lengths = stop - first + 1
    # Runs that rounding makes grow ten times rarer with each such length.
    decade = np.quantile(lengths, 0.9) if len(lengths) >= 50 else 0
    shortest = max(_FLAT_RUN, decade * np.log10(100 * len(lengths) + 1))
    first, lengths = first[lengths >= shortest], lengths[lengths >= shortest]
    flat = np.zeros(len(values), bool)
    if len(first) == 0 or (len(first) > 15 and lengths.sum() > len(values) / 3):
        return flat  # where flat runs are the rule, they are the signal's baseline
    steps = np.pad(np.abs(np.diff(values)), _SIDE)
    if not steps.any():
        return flat
    sides = np.stack([first, first + lengths - 1 + _SIDE])[..., None] + np.arange(_SIDE)
    pace = np.median(steps[sides], axis=-1).max(axis=0)
    stuck = pace * lengths > 20 * steps[steps > 0].min()
    for begin, length in zip(first[stuck], lengths[stuck], strict=True):
        flat[begin : begin + length] = True
    return flat


def _clipped(values: Array, flat: Mask) -> Mask:
    """Samples that pile up at an extreme, far more than at the levels next to it."""
    low, high = value_range(values)
    top, bottom = _piled(values, high, flat), _piled(-values, -low, flat)
    if low == 0 and not top.any():
        return top  # counts and intensities rest at zero by nature
    clipped = top | bottom
    return clipped if clipped.mean() < 0.8 else np.zeros_like(top)


def _piled(values: Array, rail: float, flat: Mask) -> Mask:
    at_rail = values == rail
    count = np.count_nonzero(at_rail)
    held = np.count_nonzero(at_rail[1:] & at_rail[:-1]) > count / 4 or count > len(values) / 200
    if count >= 5 and held and (at_rail & ~flat).any():
        inside = values[values < rail]
        nearest = np.sort(inside)[-4 * count :]
        counts = np.unique(nearest, return_counts=True)[1]
        if len(counts) >= 4 and count > 4 * counts[-3:].max():
            return at_rail
    return np.zeros_like(at_rail)


def _runs(mask: Mask) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of True begins, and where it has ended."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _stretches(mask: Mask) -> int:
    return len(_runs(mask)[0])
