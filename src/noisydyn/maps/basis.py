"""What the search needs of a kind of map: its least squares, its price and its pruning."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.gaussian import log_density
from noisydyn.core.types import Array
from noisydyn.fitting.orders import OrderScore
from noisydyn.maps.filtering import Bank
from noisydyn.maps.model import Map
from noisydyn.maps.record import EXCERPT, Record, terms, widened
from noisydyn.maps.regression import EXACT, Estimate, prune, regress
from noisydyn.stats.checks import whiteness

MOST_TERMS, MOST_FILTERED = 2000, 100  # the limits of least squares, and of the filter
NOISE_PENALTY = 5.41  # twice the log-likelihood ratio that shows a variance at the 1% level


@dataclass
class Basis(ABC):
    """A kind of map, as the search sees it. ``record`` has the rows that all orders share."""

    name: ClassVar[str]
    plain_method: ClassVar[str] = "least_squares"  # what its least squares is called
    slices: ClassVar[bool] = True  # whether a sum of Gaussians is worth its cost
    excerpt: ClassVar[int] = EXCERPT  # the rows on which a long record's map is chosen

    record: Record
    order: int  # the highest that will be asked for
    criterion: str = "bic"
    degree: int | None = None
    size: int | None = None
    prune: bool = True
    seed: int = 0
    method: str = "auto"

    @staticmethod
    @abstractmethod
    def demand(order: int, degree: int | None, size: int | None) -> int:
        """The fewest terms that a request needs."""

    @abstractmethod
    def regress(self, order: int) -> Estimate:
        """The best least-squares map of that order."""

    @abstractmethod
    def build(self, estimate: Estimate, mean: float, scale: float, **common: Any) -> Map:
        """The model in the data's units."""

    @abstractmethod
    def parameters(self, estimate: Estimate, mean: float, scale: float) -> dict[str, Any]:
        """Name to (value, standard error), in the data's units."""

    def notes(self, estimate: Estimate) -> tuple[str, ...]:
        """What the reader should know about this estimate."""
        return ()

    def penalty(self, count: int) -> float:
        """What a parameter costs, in twice the log-likelihood."""
        return self.overlap * (math.log(count / self.overlap) if self.criterion == "bic" else 2.0)

    @cached_property
    def overlap(self) -> float:
        """How many rows are worth one: with a delay, neighbours' errors may be nearly the same."""
        record = self.record
        if record.delay == 1:
            return 1.0
        past, z = record.past(self.order).T, np.nan_to_num(record.z)
        errors = np.zeros(len(z))
        errors[record.rows] = record.targets - past @ np.linalg.lstsq(past, record.targets)[0]
        lags = range(1, record.delay)
        shared = sum((errors[k:] @ errors[:-k]) * (z[k:] @ z[:-k]) for k in lags)
        most = min(record.delay, len(record.rows) / 3)
        return float(np.clip(1 + 2 * shared / ((errors @ errors) * (z @ z) + EXACT), 1, most))

    def price(self, estimate: Estimate) -> float:
        """What the map's parameters cost together."""
        return (estimate.parameter_count - estimate.filtered) * self.penalty(estimate.observations)

    def ladder(self, order: int) -> list[Estimate]:
        """Least-squares maps of that order, from the plainest up to the best."""
        return [self.regress(order)]

    def trimmed(self, estimate: Estimate) -> Estimate:
        """Without the highest lags, if pruning has left them unused."""
        return estimate

    def enlarged(self, estimate: Estimate) -> Estimate | None:
        """The same map as a start, with room for the nearest terms that it lacks, if any."""
        return None

    def pruned(self, estimate: Estimate, shift: float | None = None) -> Estimate:
        """Without the terms that the data don't support.

        ``shift`` comes with the last pruning: the data's mean, in standard deviations.
        """
        if not self.prune or self.size is not None:
            return estimate
        return prune(estimate, np.eye(estimate.form.size), self.penalty(estimate.observations))

    def whole(self, record: Record, estimate: Estimate, shift: float) -> Estimate:
        """Least squares on the chosen terms, over all of the record."""
        chosen = regress(record, estimate.form, estimate.gamma, estimate.kept)
        return replace(chosen, shapes=estimate.shapes)

    def errors(self, estimate: Estimate) -> tuple[Array, Array]:
        """The prediction errors on the shared rows, and their variances."""
        form, record = estimate.form, self.record
        if not estimate.noise:
            fitted = estimate.weights @ terms(form, record.past(form.order), estimate.gamma)
            return record.targets - fitted, np.array(estimate.process)
        bank = Bank(form, estimate.lane[:, None], widened(record.z), estimate.slicing)
        errors, variances = bank.by_sample(record)[:2, record.rows]
        return errors, variances

    def cost(self, estimate: Estimate, doubt: float = 1.0) -> float:
        """The criterion, in which observation noise pays by its own test."""
        paid = doubt * self.price(estimate) + NOISE_PENALTY * self.overlap * estimate.filtered
        return paid - 2 * estimate.log_likelihood + 1e-3 * estimate.form.order  # ties go down

    def table(self, estimates: list[Estimate], scale: float) -> tuple[OrderScore, ...]:
        """The order table, in the data's units."""
        return tuple(
            order_score(
                self.record, each.form.order, *self.errors(each), each.parameter_count, scale
            )
            for each in estimates
        )


def order_score(
    record: Record, order: int, errors: Array, variances: Any, count: int, scale: float
) -> OrderScore:
    """A row of the order table, from the errors on the record's rows.

    A map claims white errors only among samples a delay apart, so one such chain is tested.
    """
    z = errors / np.sqrt(variances)
    value = np.sum(log_density(errors, variances) - math.log(scale))
    variance = float(np.mean(errors**2)) * scale * scale
    chain = z[(record.rows - record.rows[0]) % record.delay == 0]
    return OrderScore(order, float(value), count, len(z), variance, *whiteness(chain))


def check_demand(count: int, samples: int, method: str) -> None:
    """Refuse a request with more terms than the limit, or than the data can carry."""
    most = MOST_FILTERED if method == "likelihood" else MOST_TERMS
    if count > most:
        raise InputError(
            f"This asks for {count:,} terms, and the limit is {most:,}. "
            "Lower the order, the degree or the size."
        )
    if samples < 2 * count + 4:
        raise InputError(
            f"The data are too short: {count:,} terms need {2 * count + 4:,} samples with all "
            f"their lags known, and there are {max(samples, 0):,}. Give a longer stretch with "
            "fewer gaps, or lower the order, the delay, the degree or the size."
        )
