"""``noisydyn analyze`` and ``noisydyn fit oscillators``."""

import noisydyn as nd
from noisydyn.cli.output import PRINT, Output
from noisydyn.cli.source import Source


def analyze(
    source: Source,
    *,
    band: tuple[float, float] | None = None,
    joint: bool = False,
    seed: int = 0,
    output: Output = PRINT,
) -> None:
    """Find what oscillates in each channel, how it is damped, and whether the model fits.

    Parameters
    ----------
    band
        Report only the oscillations between these two frequencies, and that band's whole RMS.
    joint
        Give one answer for all chosen channels, such as the three axes of an accelerometer.
    seed
        For the surrogates, and for the draws that fill gaps.
    """
    recording = source.recording()
    if joint:
        result = nd.Survey((nd.analyze(recording, band, seed=seed),))
    else:
        result = nd.survey(recording, band, seed=seed)
    output.deliver(result, source.file)


def oscillators(
    source: Source,
    *,
    count: int | None = None,
    band: tuple[float, float] | None = None,
    seed: int = 0,
    output: Output = PRINT,
) -> None:
    """Fit oscillators and relaxators over a noise floor. Several channels share their modes.

    Parameters
    ----------
    count
        How many oscillations to report. By default, all that the data support.
    band
        Report only the oscillations between these two frequencies.
    seed
        For the draws that fill gaps.
    """
    output.deliver(nd.fit_oscillators(source.recording(), count, band, seed=seed), source.file)
