"""``fit_map``: the options, and the way to each basis."""

from noisydyn.core.door import as_signal
from noisydyn.core.errors import InputError, check_choice, check_count
from noisydyn.core.types import Data
from noisydyn.maps import local
from noisydyn.maps.fields import BASES, fit_fields, local_fields, shared_options
from noisydyn.maps.fit import MapFit
from noisydyn.maps.networks import MOST_UNITS
from noisydyn.maps.orbit import MOST_SHOT
from noisydyn.maps.polynomial import HIGHEST_DEGREE

_SIZES = {"rbf": MOST_UNITS, "sigmoid": MOST_UNITS // 4, "local_linear": local.MOST_NEIGHBOURS}


def fit_map(
    y: Data,
    order: int | None = None,
    basis: str = "polynomial",
    degree: int | None = None,
    delay: int = 1,
    method: str = "auto",
    *,
    size: int | None = None,
    max_order: int | None = None,
    criterion: str = "bic",
    prune: bool = True,
    fs: float | None = None,
    dt: float | None = None,
    seed: int = 0,
) -> MapFit:
    """Fit x(t) = f(x(t−delay), …, x(t−order·delay)) + noise to a noisy series.

    Parameters
    ----------
    y
        One channel. NaN marks a gap.
    order
        The number of past values. By default it is chosen, up to ``max_order`` (6).
    basis
        "polynomial", "rbf", "sigmoid" or "local_linear".
    degree
        A polynomial's highest degree. By default it is chosen, up to 4.
    delay
        The samples between past values. For an oscillation, take about a quarter period.
    method
        "likelihood" estimates observation and dynamical noise with the map. "least_squares" ignores
        observation noise, which flattens the map. "auto" takes the first where a test finds such
        noise. "multiple_shooting" fits a polynomial map that has no dynamical noise.
    size
        The number of radial functions, sigmoids or neighbours. By default it is chosen.
    criterion
        "bic" or "aic".
    prune
        Whether terms that the data don't support are dropped.
    fs, dt
        The sampling rate or step of a plain array.
    seed
        For the places of radial functions and sigmoids, and multiple shooting's bootstrap.
    """
    check_choice("basis", basis, [*BASES, "local_linear"])
    check_choice("method", method, ["auto", "least_squares", "likelihood", "multiple_shooting"])
    if degree is not None:
        _check_applies(f"degree={degree!r}", basis, basis == "polynomial")
        degree = check_count("degree", degree, high=HIGHEST_DEGREE)
    if size is not None:
        _check_applies(f"size={size!r}", basis, basis in _SIZES)
        size = check_count("size", size, 1 + (basis == "local_linear"), _SIZES[basis])
    _check_applies(f"method={method!r}", basis, method != "likelihood" or basis in BASES)
    _check_applies(
        f"method={method!r}", basis, method != "multiple_shooting" or basis == "polynomial"
    )
    options = shared_options(order, max_order, criterion, seed)
    options |= {"basis": basis, "degree": degree, "delay": check_count("delay", delay)}
    options |= {"method": method, "size": size, "prune": bool(prune)}
    signal = as_signal(y, fs=fs, dt=dt, minimum=10)
    if basis == "local_linear":
        return MapFit(**local_fields(signal, options))
    if method == "multiple_shooting" and len(signal) > MOST_SHOT:
        raise InputError(
            f"Multiple shooting takes up to {MOST_SHOT:,} samples. "
            'Give a shorter stretch, or use method="auto".'
        )
    return MapFit(**fit_fields(signal, options))


def _check_applies(option: str, basis: str, applies: bool) -> None:
    if not applies:
        raise InputError(
            f"{option} does not apply to basis={basis!r}. Leave it out, or change the basis."
        )
