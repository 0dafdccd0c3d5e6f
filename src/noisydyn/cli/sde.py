"""``noisydyn fit sde``."""

from typing import Any, Literal

import noisydyn as nd
from noisydyn.cli.equations import constants, equations_text, one_or_each, pairs
from noisydyn.cli.output import PRINT, Output
from noisydyn.cli.source import Source
from noisydyn.core.errors import InputError


def sde(
    source: Source,
    *,
    system: str | None = None,
    equations: str | None = None,
    observe: list[str] | None = None,
    process_noise: list[str] | None = None,
    guess: list[str] | None = None,
    fixed: list[str] | None = None,
    bounds: list[str] | None = None,
    t0: float | None = None,
    noise_std: list[float] | None = None,
    method: Literal["auto", "ekf", "ukf", "particle"] = "auto",
    substeps: int | None = None,
    particles: int | None = None,
    seed: int = 0,
    output: Output = PRINT,
) -> None:
    """Fit a stochastic system, with its process noise and the observation noise.

    Parameters
    ----------
    system
        A ready-made one: van-der-pol, duffing, hopf, double-well or fitzhugh-nagumo.
    equations
        Your own instead, such as "x' = v; v' = -k*x - c*v", or a file that holds them.
    observe
        What a column measures, as x or "position = x". By default, every state.
    process_noise
        What multiplies dW in a state's equation, as "v=sigma" or "x=sigma*sqrt(x)".
    guess
        Rough values, as "k=1, c=0.1, sigma=0.5". A ready-made system needs none.
    fixed
        Known values, as "offset=0".
    bounds
        Limits, as "c=0:, k=0:10".
    t0
        When initial values such as x(0) hold; by default the first time.
    noise_std
        The observation noise, if it is known: once, or once for each observable.
    method
        auto checks the unscented Kalman filter, and goes on with particles where it fails.
    substeps
        Integration steps per sample; by default chosen by halving.
    particles
        The size of the cloud; by default chosen by pilot runs.
    seed
        The seed of the particles and the starts.
    """
    if (system is None) == (equations is None) or (system and (observe or process_noise)):
        raise InputError(
            "Give either --system, as in --system van-der-pol, or --equations with --observe and "
            "--process-noise."
        )
    chosen: Any = system
    if equations is not None:
        noise = dict(pairs("process-noise", process_noise))
        chosen = nd.System(equations_text(equations, output), observe=observe, process_noise=noise)
    fit = nd.fit_sde(
        chosen,
        source.recording(),
        **constants(guess, fixed, bounds),
        t0=t0,
        noise_std=one_or_each(noise_std),
        method=method,
        substeps=substeps,
        particles=particles,
        seed=seed,
    )
    output.deliver(fit, source.file)
