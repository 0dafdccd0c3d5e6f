"""``noisydyn fit ar``, ``arma``, ``state-space`` and ``damped-sinusoids``."""

from dataclasses import replace
from typing import Annotated, Literal

from cyclopts import Parameter

import noisydyn as nd
from noisydyn.cli.output import PRINT, Output
from noisydyn.cli.source import Source


def ar(
    source: Source,
    *,
    order: int | None = None,
    method: Literal["burg", "yule_walker"] = "burg",
    output: Output = PRINT,
) -> None:
    """Fit an autoregression to one channel. It ignores observation noise.

    Parameters
    ----------
    order
        The number of past samples. By default the one with the lowest BIC.
    method
        Burg's recursion, or Durbin and Levinson's on the autocovariances.
    """
    output.deliver(nd.fit_ar(source.recording(), order, method), source.file)


def arma(source: Source, *, order: tuple[int, int], output: Output = PRINT) -> None:
    """Fit an ARMA model to one channel by exact likelihood.

    Parameters
    ----------
    order
        The numbers of AR and MA coefficients, as in --order 2 1.
    """
    output.deliver(nd.fit_arma(source.recording(), order), source.file)


def state_space(
    source: Source,
    *,
    order: int | None = None,
    method: Literal["ml", "em"] = "ml",
    inputs: Annotated[list[str] | None, Parameter(name="--input")] = None,
    output: Output = PRINT,
) -> None:
    """Fit the linear state space model to one channel, or to several that share their modes.

    Parameters
    ----------
    order
        The number of states: two for each oscillator and one for each relaxator. By default the
        one with the lowest BIC.
    method
        Direct maximum likelihood, or expectation-maximisation.
    inputs
        A channel that drives the state, such as an EMG. Repeat it for several.
    """
    recording = source.recording()
    drives = replace(source, channel=inputs).recording() if inputs else None
    driven = [signal for signal in recording if not drives or signal.name not in drives.channels]
    if not driven:
        raise nd.InputError("Every channel is an input. Name the response with --channel.")
    output.deliver(nd.fit_state_space(driven, order, method, inputs=drives), source.file)


def damped_sinusoids(source: Source, *, count: int | None = None, output: Output = PRINT) -> None:
    """Fit damped sinusoids in white noise to one channel.

    Parameters
    ----------
    count
        The number of terms. By default as many as the data support.
    """
    output.deliver(nd.fit_damped_sinusoids(source.recording(), count), source.file)
