"""From users' channels to the standardised data that the state space search takes, and back."""

from typing import NamedTuple

import numpy as np

from noisydyn.core.door import check_samples, stack_channels, standardize
from noisydyn.core.errors import InputError
from noisydyn.core.signal import Signal
from noisydyn.core.types import Array
from noisydyn.linear.sections import Layout
from noisydyn.stats.spectra import welch

_MOST_CHANNELS = 16
_STEEP = 500  # the fall of a spectrum over two octaves; an oscillator's flank stays below 400


class Units(NamedTuple):
    """The way back from standardised data: y = mean + mixing·z, and likewise for the inputs."""

    fs: float
    mean: Array
    mixing: Array
    input_mean: Array
    input_scale: Array


def standardized(
    signals: list[Signal], drives: Array | None, minimum: int
) -> tuple[Array, Array, Units]:
    """Channels and inputs of unit variance. Channels that share their gaps become their principal
    components, so that the fit does not depend on how a sensor is turned."""
    if len(signals) > _MOST_CHANNELS:
        raise InputError(f"There are {len(signals)} channels. Pick at most {_MOST_CHANNELS}.")
    z, mean, scale = _standardized_columns(stack_channels(signals), minimum)
    u, input_mean, input_scale = np.zeros((len(z), 0)), np.zeros(0), np.zeros(0)
    if drives is not None:
        if len(drives) != len(z):
            raise InputError(f"The inputs have {len(drives):,} samples. Give {len(z):,} of each.")
        u, input_mean, input_scale = _standardized_columns(drives, minimum)
    mixing = np.diag(scale)
    if len(signals) > 1:
        gaps = np.isnan(z)
        whole = z[~gaps.any(axis=1)]
        if len(whole) > 4 * len(signals) and np.linalg.cond(whole.T @ whole) > 1e12:
            raise InputError("One channel is a copy or a sum of others. Leave it out.")
        if (gaps == gaps[:, :1]).all():
            axes, sizes, _ = np.linalg.svd(
                mixing @ np.linalg.cholesky(whole.T @ whole / len(whole))
            )
            z, mixing = z @ (mixing @ axes / sizes), axes * sizes
    return z, u, Units(signals[0].rate, mean, mixing, input_mean, input_scale)


def _standardized_columns(columns: Array, minimum: int) -> tuple[Array, Array, Array]:
    for column in columns.T:
        check_samples(column, minimum)
    values, means, scales = zip(*map(standardize, columns.T), strict=True)
    joined = values[0][:, None] if len(values) == 1 else np.column_stack(values)
    return joined, np.array(means), np.array(scales)


def matrices(layout: Layout, stack: Array, units: Units) -> tuple[Array, ...]:
    """A, Q, C, R, B and D in the user's units, for a stack of parameters."""
    A, Q, C, R, B, D, _ = layout.systems(stack)
    state, noise = slice(layout.order), slice(layout.order, None)
    R = (
        R[:, None]
        if layout.channels == 1
        else C[..., noise] @ Q[:, noise, noise] @ C[..., noise].mT
    )
    return (
        A[:, state, state],
        Q[:, state, state],
        units.mixing @ C[..., state],
        units.mixing @ R @ units.mixing.T,
        B[:, state] / units.input_scale,
        units.mixing @ D / units.input_scale,
    )


def thinned(signals: list[Signal]) -> tuple[list[Signal], tuple[str, ...]]:
    """Every few samples of channels that were sampled far above their filter's band, and a note.

    Independent modes can't follow such a roll-off, and as it fills most of the spectrum, the
    likelihood would bend them all to try. The samples that are left out tell next to nothing new.
    """
    columns = stack_channels(signals)
    for column in columns.T:
        check_samples(column)
    if len(columns) < 512:
        return signals, ()
    spectra = [welch(column) for column in (columns / np.nanmax(np.abs(columns))).T]
    frequencies, density = spectra[0][0], np.sum([each for _, each in spectra], axis=0)
    # Two lower frequencies, since one may lie on a peak.
    *low, high = (np.median(density[np.abs(frequencies - f) < 0.015]) for f in (0.025, 0.1, 0.4))
    # The spectrum of the differences, in which a trend counts for little.
    power = np.cumsum(density * frequencies**2)
    step = min(
        int(0.5 / frequencies[np.searchsorted(power, 0.95 * power[-1])]), len(columns) // 256
    )
    if min(low) <= _STEEP * high or step < 2:
        return signals, ()
    kept = [signal[::step] for signal in signals]
    return kept, (
        f"Above {kept[0].rate / 2:.3g} {kept[0].frequency_unit} the spectrum is a filter's "
        f"roll-off, so one sample in {step} was fitted. The model and residuals have that rate.",
    )
