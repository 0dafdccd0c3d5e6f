"""The verdict: a kind of dynamics with its evidence, and how it is told."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from noisydyn.core.stored import Stored, plain
from noisydyn.plots.figure import CONTRAST, DATA, MODEL, Panel
from noisydyn.report.content import Article, Section, Table
from noisydyn.report.result import Reportable
from noisydyn.stats import Linearity
from noisydyn.workflows.comparison import ModelScore

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# kind: the verdict in words, and the call to try next
_KINDS = {
    "white_noise": ("The data are consistent with white noise.", ""),
    "linear_stochastic": (
        "The dynamics are consistent with a linear stochastic process.",
        "nd.fit_state_space(signal)",
    ),
    "linear_deterministic": (
        "The dynamics are consistent with a linear deterministic system: sinusoids in noise.",
        "nd.fit_damped_sinusoids(signal)",
    ),
    "nonlinear_stochastic": (
        "The dynamics are nonlinear, and driven by noise.",
        "nd.fit_map(signal)",
    ),
    "nonlinear_deterministic": (
        "The dynamics are nonlinear, and consistent with a deterministic system.",
        "nd.fit_map(signal)",
    ),
    "nonlinear": (
        "The dynamics are nonlinear; the data don't tell whether noise drives them.",
        "nd.fit_map(signal)",
    ),
    "undecided": ("The data don't tell which kind of dynamics this is.", ""),
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Verdict(Stored, Reportable):
    """A recording's place in Timmer's table.

    Where the recording is not ``stationary``, the kind is that of its longest steady stretch.
    """

    kind: str
    stationary: bool = True
    evidence: tuple[str, ...] = ()
    change_points: tuple[float, ...] = ()  # on the signal's clock
    linearity: Linearity | None = None
    comparison: tuple[ModelScore, ...] = ()  # on held-out samples, best first
    advice: str = ""  # a call that suits this recording better than its kind's usual one

    @property
    def sentence(self) -> str:
        """The verdict in plain words."""
        said = _KINDS[self.kind][0]
        if self.stationary:
            return said
        scope = "" if self.kind == "undecided" else " In its longest steady stretch,"
        said = said[0].lower() + said[1:] if scope else said
        return f"The recording is not stationary: track shows how it changes.{scope} {said}"

    @property
    def next_call(self) -> str:
        """What to try next; empty if there is nothing."""
        return self.advice or _KINDS[self.kind][1]

    def to_dict(self) -> dict[str, Any]:
        """The verdict as plain data."""
        names = ("kind", "stationary", "evidence", "change_points", "comparison", "next_call")
        p = self.linearity.p if self.linearity else None
        return plain({name: getattr(self, name) for name in names} | {"linearity_p": p})

    def section(self) -> Section:
        """The verdict's part of a report."""
        said = [*self.evidence, *([f"Try next: {self.next_call}"] if self.next_call else [])]
        panels = [Panel("The data among their surrogates", self._draw_tests)] * bool(self.linearity)
        tables = []
        if self.comparison:
            columns = (f"model, on {self.comparison[0].samples:,} held-out samples", *_COLUMNS)
            rows = [
                (each.model, each.log_likelihood, each.difference, each.difference_stderr)
                for each in self.comparison
            ]
            tables.append(Table(columns, rows))
            panels.append(Panel("Predicting held-out samples", self._draw_comparison))
        return Section("Which kind of dynamics?", said, tables, panels)

    def article(self) -> Article:
        """The verdict by itself."""
        return Article("Verdict", self.sentence, [self.section()])

    def _draw_tests(self, axes: "Axes") -> None:
        tests = self.linearity.tests if self.linearity else ()
        for row, test in enumerate(tests):
            centre, spread = test.simulated.mean(), test.simulated.std() or 1.0
            rows = row + np.linspace(-0.2, 0.2, len(test.simulated))
            axes.plot((test.simulated - centre) / spread, rows, ".", color=DATA, markersize=3)
            axes.plot((test.observed - centre) / spread, row, "D", color=CONTRAST)
        axes.legend(["surrogates", "data"], loc="upper right", ncols=2)
        axes.set_yticks(range(len(tests)), [test.name.replace(" ", "\n") for test in tests])
        axes.set_ylim(len(tests) - 0.5, -0.9)
        axes.set_xlabel("standard deviations above the surrogates' mean")

    def _draw_comparison(self, axes: "Axes") -> None:
        scores = [each for each in self.comparison if np.isfinite(each.difference)]
        floor = next((each for each in scores if each.model == "white noise"), scores[-1])
        scores.remove(floor)
        gains = [(each.difference - floor.difference) / each.samples for each in scores]
        axes.barh([each.model for each in scores], gains, 0.6, color=MODEL)
        axes.invert_yaxis()
        axes.set_xlabel(f"log-likelihood per sample, above {floor.model}")

    def __repr__(self) -> str:
        return f"<Verdict: {self.kind}{'' if self.stationary else ', not stationary'}>"


_COLUMNS = ("log-likelihood", "below the best", "std. error")
