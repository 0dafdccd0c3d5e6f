"""The ``noisydyn`` command: arguments in, text out.

Modules here reach the library through its lazy public names, so that ``--help`` loads no numerics.
"""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from noisydyn.core.errors import InputError
from noisydyn.core.version import __version__

app = App(
    name="noisydyn",
    help="Find the dynamics behind a noisy recording.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    help_format="plaintext",
)
fit = App(name="fit", help="Fit one kind of model.")
app.command(fit)

for group, name, function, purpose in [
    (app, "analyze", "analyze:analyze", "What oscillates in a recording, and how sure that is."),
    (app, "track", "track:track", "Fit sliding windows, and find when the dynamics change."),
    (app, "batch", "batch:batch", "Analyse many files into one table."),
    (app, "simulate", "simulate:simulate", "Simulate a saved fit, or write an example."),
    (app, "info", "info:info", "Show how a file is understood."),
    (fit, "oscillators", "analyze:oscillators", "Oscillators and relaxators over a noise floor."),
    (fit, "state-space", "linear:state_space", "The linear state space model."),
    (fit, "ar", "linear:ar", "An autoregression, which ignores observation noise."),
    (fit, "arma", "linear:arma", "ARMA by exact likelihood."),
    (fit, "damped-sinusoids", "linear:damped_sinusoids", "Damped sinusoids in white noise."),
    (fit, "drift-diffusion", "langevin:drift_diffusion", "Drift and diffusion coefficients."),
    (fit, "expar", "maps:expar", "An exponential autoregression."),
    (fit, "map", "maps:map_", "A nonlinear map on delay vectors."),
    (fit, "ode", "ode:ode", "The parameters of differential equations."),
    (fit, "sde", "sde:sde", "The parameters of stochastic differential equations."),
]:
    group.command(f"noisydyn.cli.{function}", name=name, help=purpose)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Bad input is one line on stderr and exit status 2."""
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_none")
    except (InputError, CycloptsError) as error:
        print(f"noisydyn: {error}", file=sys.stderr)
        sys.exit(2)
