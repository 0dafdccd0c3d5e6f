"""The result that every estimator returns."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar

import numpy as np

from noisydyn.core.arrays import count_valid
from noisydyn.core.errors import InputError, check_count, check_seed
from noisydyn.core.gaussian import Z95
from noisydyn.core.signal import Signal
from noisydyn.core.stored import Stored, plain
from noisydyn.core.types import Array
from noisydyn.fitting import criteria
from noisydyn.plots import panels
from noisydyn.report.content import Article, Section, Table, p_value
from noisydyn.report.result import Reportable
from noisydyn.stats import checks

M = TypeVar("M", bound=Any)


class FrozenDict(dict[str, Any]):
    """A dict that can't be changed and, unlike a mapping proxy, can be pickled and dumped."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A fit can't be changed. Copy this with dict() first.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Stored, Reportable, Generic[M]):
    """A fitted model with its uncertainty and its checks.

    A family subclasses this with the same decorator, and gives ``title``, ``residuals``,
    ``_lead`` and ``_sections``. Whatever costs more than the estimate is a cached property.
    """

    title: ClassVar[str]

    model: M
    signals: tuple[Signal, ...]  # the channels or trials that were fitted
    method: str  # the one that was used, never "auto"
    params: Mapping[str, float]
    stderr: Mapping[str, float]
    parameter_count: float  # the free ones, as AIC and BIC count them
    converged: bool  # true only at a checked optimum; otherwise a note says what to try
    notes: tuple[str, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # as the caller gave them

    def __post_init__(self) -> None:
        for name in ("params", "stderr"):
            numbers = {key: float(value) for key, value in getattr(self, name).items()}
            object.__setattr__(self, name, FrozenDict(numbers))
        object.__setattr__(self, "options", FrozenDict(self.options))
        object.__setattr__(self, "converged", bool(self.converged))

    def _remember(self, **computed: Any) -> Self:
        """Fill cached properties that the estimator has worked out already."""
        vars(self).update(computed)
        return self

    @property
    def signal(self) -> Signal:
        """The data, or their first channel or trial."""
        return self.signals[0]

    @cached_property
    @abstractmethod
    def residuals(self) -> Array:
        """Prediction errors in the data's shape and units; NaN where there is none."""

    @cached_property
    def standardized_residuals(self) -> Array:
        """Residuals that are standard normal and white if the model is right."""
        return self.residuals / (np.sqrt(np.nanmean(self.residuals**2, axis=0)) + 1e-300)

    @cached_property
    def log_likelihood(self) -> float:
        """The log-density of the data in their own units, with constants."""
        return float(self.model.log_likelihood(self.signal.values))

    @cached_property
    def observations(self) -> int:
        """How many values the log-likelihood covers."""
        return count_valid(self.residuals)

    @property
    def coverage(self) -> str:
        """What the log-likelihood covers. Fits that differ in this can't be compared by it."""
        return f"{self.observations:,} samples"

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return criteria.aic(self.log_likelihood, self.parameter_count)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return criteria.bic(self.log_likelihood, self.parameter_count, self.observations)

    @cached_property
    def diagnostics(self) -> Mapping[str, float]:
        """p-values of the adequacy checks. A small one speaks against the model."""
        return FrozenDict(self._diagnostics())

    @property
    def headline(self) -> dict[str, float]:
        """The figures that a row of ``track`` or ``batch`` holds beside the parameters."""
        return {}

    def interval(self, name: str) -> tuple[float, float]:
        """The 95% confidence interval of a parameter."""
        if name not in self.params:
            raise InputError(f"There is no parameter {name!r}. Choose from {list(self.params)}.")
        reach = Z95 * self.stderr.get(name, math.nan)
        return self.params[name] - reach, self.params[name] + reach

    def check_feature(
        self, feature: Callable[[Array], float], *, simulations: int = 199, seed: int = 0
    ) -> checks.FeatureCheck:
        """Place a feature of the data among its values in simulations with the same gaps."""
        values = self.signal.values
        count = check_count("simulations", simulations)
        seeds = np.random.SeedSequence(check_seed(seed)).generate_state(count)
        runs = (np.where(np.isnan(values), np.nan, self._simulate(int(each))) for each in seeds)
        return checks.feature_check(feature, values, runs)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain data, with None for what is not finite."""
        names = ["method", "converged", "params", "stderr", "log_likelihood", "coverage", "aic"]
        names += ["bic", "diagnostics", "notes", "options"]
        about = {"model": self.title, "time_unit": self.signal.time_unit}
        return plain(about | {name: getattr(self, name) for name in names} | self.headline)

    def article(self) -> Article:
        """The answer, the family's own sections, and the checks."""
        names = ", ".join(dict.fromkeys(signal.name for signal in self.signals))
        caveat = "" if self.converged else "The fit did not converge, so don't rely on it. "
        notes = dict.fromkeys([*self.notes, *(n for each in self.signals for n in each.notes)])
        sections = [Section("Notes", list(notes)), *self._sections(), self.checks_section()]
        return Article(f"{self.title}: {names}", caveat + self._lead(), sections)

    def parameter_table(self) -> Table:
        """Estimates with standard errors and intervals."""
        rows = [(k, v, self.stderr.get(k), *self.interval(k)) for k, v in self.params.items()]
        return Table(("parameter", "estimate", "std. error", "95% from", "to"), rows)

    def checks_section(self) -> Section:
        """Whether the model fits, in words, figures and panels."""
        scores = Table(
            ("method", "converged", "log-likelihood", "of", "AIC", "BIC"),
            [(self.method, self.converged, self.log_likelihood, self.coverage, self.aic, self.bic)],
        )
        said = [
            f"The residuals {'differ from' if p < 0.05 else 'are consistent with'} {what} "
            f"({p_value(p)})."
            for name, what in (("whiteness_p", "white noise"), ("normality_p", "Gaussian noise"))
            if not math.isnan(p := self.diagnostics.get(name, math.nan))
        ]
        shown = []
        if said:
            shown = [
                panels.whiteness(self._cumulative_periodogram, self._whiteness.critical),
                panels.quantiles(*checks.normal_quantiles(self.standardized_residuals)),
            ]
        return Section("Does the model fit?", said, [scores], shown)

    @abstractmethod
    def _lead(self) -> str:
        """The answer in a plain sentence or two."""

    @abstractmethod
    def _sections(self) -> list[Section]:
        """The family's own tables and panels."""

    def _simulate(self, seed: int) -> Array:
        """A record like the data, observation noise included."""
        return np.asarray(self.model.simulate(len(self.signal), seed=seed))

    @cached_property
    def _cumulative_periodogram(self) -> Array:
        return checks.cumulative_periodogram(self.standardized_residuals.T)

    @property
    def _whiteness(self) -> checks.Whiteness:
        return checks.flatness(self._cumulative_periodogram)

    def _diagnostics(self) -> dict[str, float]:
        return {
            "whiteness_p": self._whiteness.p,
            "normality_p": checks.normality_p(self.standardized_residuals),
        }

    def __repr__(self) -> str:
        return f"<{self.title} of {self.signal.name!r}, converged={self.converged}>"


def noise_names(channels: Sequence[str]) -> tuple[str, ...]:
    """The keys in ``params`` of the observation noise: noise_std, or noise_std[x] for each of
    several channels."""
    return tuple(f"noise_std[{name}]" if len(channels) > 1 else "noise_std" for name in channels)
