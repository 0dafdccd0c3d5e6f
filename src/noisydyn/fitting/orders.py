"""Timmer's order table: how a model's fit improves as its order rises."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from noisydyn.core.stored import Stored
from noisydyn.fitting import criteria
from noisydyn.plots.figure import CONTRAST, DATA, MODEL, Panel
from noisydyn.report.content import Section, Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class OrderScore(Stored):
    """One order's row. All rows of a table must be scored on the same samples."""

    order: int
    log_likelihood: float
    parameter_count: float
    observations: int
    residual_variance: float
    whiteness_statistic: float = math.nan
    whiteness_p: float = math.nan
    whiteness_critical: float = math.nan

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return criteria.aic(self.log_likelihood, self.parameter_count)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return criteria.bic(self.log_likelihood, self.parameter_count, self.observations)

    @property
    def mdl(self) -> float:
        """Rissanen's description length in nats: BIC's leading terms, and (k/2 + 1)·ln(k + 2)."""
        return self.bic / 2 + (self.parameter_count / 2 + 1) * math.log(self.parameter_count + 2)


_COLUMNS = {
    "order": "order",
    "residual_variance": "residual variance",
    "log_likelihood": "log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "mdl": "MDL",
    "whiteness_statistic": "whiteness D",
    "whiteness_p": "whiteness p",
}


def knee(scores: Sequence[OrderScore]) -> int:
    """The lowest order that has 95% of the table's whole fall in log residual variance."""
    level = np.log([max(score.residual_variance, np.finfo(float).tiny) for score in scores])
    return scores[int(np.argmax(level - level.min() <= 0.05 * np.ptp(level)))].order


def order_frame(scores: Sequence[OrderScore]) -> "pd.DataFrame":
    """The table as users get it, indexed by order."""
    import pandas as pd

    frame = pd.DataFrame(_rows(scores), columns=list(_COLUMNS)).set_index("order")
    return frame.assign(knee=frame.index == knee(scores))


def order_section(scores: Sequence[OrderScore], chosen: int) -> Section:
    """The table, with the figures of the knee and of the whiteness statistic."""
    orders = [score.order for score in scores]

    def curve(axes: "Axes", name: str) -> None:
        axes.plot(orders, [getattr(score, name) for score in scores], "o-", color=MODEL)
        axes.axvline(chosen, color=DATA, linestyle=":", label="order used")
        axes.set(xlabel="order", ylabel=_COLUMNS[name])
        axes.locator_params(axis="x", integer=True)
        if name == "whiteness_statistic":
            axes.axhline(scores[0].whiteness_critical, color=CONTRAST, label="5% level")
        axes.legend()

    panels = [
        Panel("Residual variance by order", lambda axes: curve(axes, "residual_variance")),
        Panel("Distance from white residuals", lambda axes: curve(axes, "whiteness_statistic")),
    ]
    text = f"Order {chosen} is used. The residual variance has its knee at order {knee(scores)}."
    return Section("Order", [text], [Table(list(_COLUMNS.values()), _rows(scores))], panels)


def _rows(scores: Sequence[OrderScore]) -> list[list[Any]]:
    return [[getattr(score, name) for name in _COLUMNS] for score in scores]
