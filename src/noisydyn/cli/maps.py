"""``noisydyn fit expar`` and ``noisydyn fit map``."""

from typing import Literal

import noisydyn as nd
from noisydyn.cli.output import PRINT, Output
from noisydyn.cli.source import Source


def expar(
    source: Source,
    *,
    order: int | None = None,
    method: Literal["auto", "profile", "ga_rls", "likelihood"] = "auto",
    degree: int = 0,
    max_order: int | None = None,
    criterion: Literal["bic", "aic"] = "bic",
    seed: int = 0,
    output: Output = PRINT,
) -> None:
    """Fit an exponential autoregression, and compare it with AR.

    Parameters
    ----------
    order
        The number of lags. By default it is chosen from the data.
    method
        profile and ga_rls are least squares; likelihood allows for observation noise; auto tests
        which is needed.
    degree
        Above 0, Ozaki's extended form with polynomials of this degree.
    max_order
        The highest order to try, by default 20.
    criterion
        What chooses the order.
    seed
        For the genetic algorithm.
    """
    fit = nd.fit_expar(
        source.recording(),
        order,
        method=method,
        degree=degree,
        max_order=max_order,
        criterion=criterion,
        seed=seed,
    )
    output.deliver(fit, source.file)


def map_(
    source: Source,
    *,
    order: int | None = None,
    basis: Literal["polynomial", "rbf", "sigmoid", "local_linear"] = "polynomial",
    degree: int | None = None,
    delay: int = 1,
    method: Literal["auto", "least_squares", "likelihood", "multiple_shooting"] = "auto",
    size: int | None = None,
    max_order: int | None = None,
    criterion: Literal["bic", "aic"] = "bic",
    all_terms: bool = False,
    seed: int = 0,
    output: Output = PRINT,
) -> None:
    """Fit a nonlinear map on delay vectors.

    Parameters
    ----------
    order
        The number of past values. By default it is chosen from the data.
    basis
        The kind of function.
    degree
        A polynomial's highest degree. By default it is chosen, up to 4.
    delay
        The samples between past values: for an oscillation, about a quarter period.
    method
        likelihood allows for observation noise; auto tests whether that is needed;
        multiple_shooting is for a map without dynamical noise.
    size
        The number of radial functions, sigmoids or neighbours. By default it is chosen.
    max_order
        The highest order to try, by default 6.
    criterion
        What chooses the order and the terms.
    all_terms
        Keep the terms that the data don't support.
    seed
        For the places of radial functions and sigmoids, and multiple shooting's bootstrap.
    """
    fit = nd.fit_map(
        source.recording(),
        order,
        basis=basis,
        degree=degree,
        delay=delay,
        method=method,
        size=size,
        max_order=max_order,
        criterion=criterion,
        prune=not all_terms,
        seed=seed,
    )
    output.deliver(fit, source.file)
