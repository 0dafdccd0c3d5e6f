"""Checking a Gaussian filter's optimum against the particle likelihood, and going on from it."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from noisydyn.core.gaussian import Z95
from noisydyn.core.threads import thread_map
from noisydyn.core.types import Array
from noisydyn.filters.particle import particle_filter
from noisydyn.fitting.errors import covariance
from noisydyn.sde import likelihood, search
from noisydyn.sde.likelihood import Estimate
from noisydyn.sde.model import SDE
from noisydyn.sde.samples import Samples
from noisydyn.sde.space import Free, Space
from noisydyn.sde.surface import Summit, climb, unskewed

_FEWEST, _MOST = 512, 8192  # particles
_STEPS = 64  # the most sub-steps, unless particles show that they need more
_WORK = 2**18  # the most particle sub-steps a sample
_HEAD = 10_000  # samples on which the sub-step is chosen
_APPROACH = 1500  # samples on which the climb of a far longer record begins
_NEAR = 3.0  # the log-likelihood that its top may lose on each such stretch
_VARIANCE = 3e-3  # of one run's log-likelihood, per sample
_GAIN = 2.0  # in log-likelihood, that is worth more process noise
_SHARP = 0.3  # the error of a log-likelihood that can show where an interval ends
_WIDEST = 2.0  # the factor by which that may move an end
_LOOSE = 0.1  # a coordinate's standard error, beyond which the likelihood is notably skewed
_RUNS = 8  # behind a reported log-likelihood


class Refined(NamedTuple):
    """The particle filter's optimum."""

    space: Space
    summit: Summit
    estimate: Estimate
    settled: bool  # whether halving the sub-step left the likelihood as it was

    @property
    def model(self) -> SDE:
        """The model there."""
        return self.space.model(self.summit.x)


class Particles:
    """The particle filter on one record. Each run has its own seed, whichever thread takes it.

    ``substeps`` and ``particles`` are the caller's choices, or None.
    """

    def __init__(
        self, samples: Samples, substeps: int | None, particles: int | None, seed: int,
        tick: search.Tick,
    ) -> None:  # fmt: skip
        self.samples, self.substeps, self.particles, self.tick = samples, substeps, particles, tick
        self.least = 2  # sub-steps
        self.seeds = np.random.SeedSequence(seed)
        self.rng = np.random.default_rng(self.seeds.spawn(1)[0])

    def measure(self, model: SDE, runs: int = _RUNS) -> Estimate:
        """The log-likelihood with its error."""
        self.tick()
        task = likelihood.problem(model, self.samples)
        return likelihood.estimate(task, model.particles, self.seeds.spawn(runs))

    def pilot(self, model: SDE) -> tuple[SDE, Estimate]:
        """A Gaussian filter's model under a small cloud, and its log-likelihood."""
        model = replace(model, method="particle", particles=self.particles or _FEWEST)
        model = self._stepped(model)
        found = self.measure(model)
        for _ in range(3 * (self.substeps is None)):
            if found.value == -math.inf:  # the tails, which sigma points miss, may be stiffer
                self.least = 2 * (model.substeps or 1)
                model = replace(model, substeps=self.least)
                found = self.measure(model)
        return model, found

    def departure(self, model: SDE, gaussian: SDE) -> float:
        """How far the Gaussian filter's predictions are from the particles', in nats.

        This is half the sum of the squared differences of their log-densities, which can't cancel
        by chance as the plain sum can. Products of independent runs leave their noise out.
        """
        task = likelihood.problem(model, self.samples)
        run = partial(particle_filter, task, model.particles)
        runs = np.array([each.log_densities for each in thread_map(run, self.seeds.spawn(4))])
        terms = likelihood.gaussian_densities(likelihood.gaussian(gaussian, self.samples))
        first, second = runs.reshape(2, 2, -1).mean(axis=1) - np.nansum(terms, axis=1)
        return float(np.nansum(first * second)) / 2

    def livelier(self, space: Space, model: SDE, found: Estimate) -> tuple[SDE, Estimate]:
        """The model with more process noise, as long as particles that lose track gain by it.

        A Gaussian filter's own errors can stand in for that noise, and leave it at zero.
        """
        free = space.free
        while free.process.any() and not self.precise(found):
            values = free.read(model)
            raised = np.minimum(np.maximum(2 * values, space.scale), free.upper)
            louder = free.write(model, np.where(free.process, raised, values))
            other = self.measure(louder)
            if not other.value > found.value + _GAIN:
                break
            model, found = louder, other
        return model, found

    def sized(self, model: SDE, found: Estimate | None = None) -> tuple[SDE, Estimate]:
        """The model with enough particles, as runs with fewer show, and its log-likelihood."""
        found = found or self.measure(model)
        most = min(_MOST, _WORK // (model.substeps or 1))
        while True:
            excess = max(self._excess(found), 1.6 * bool(found.collapses.size))
            if self.particles or excess <= 1 or model.particles >= most:
                return model, found
            more = model.particles * min(1.25 * excess, 4.0)
            model = replace(model, particles=min(64 * math.ceil(more / 64), most))
            found = self.measure(model)

    def refine(self, free: Free, model: SDE, found: Estimate) -> Refined:
        """Climb with few particles, size the cloud near the top, and settle there."""
        space = Space.around(free, model, self.samples)
        model, information, pilot = self._approach(space, found)
        for again in range(3):
            model, pilot = self.sized(model, None if again else pilot)
            space = replace(space, base=model)
            summit = self._climb(space, information, 2 * pilot.error, settle=True)
            model, found = self.sized(space.model(summit.x))
            space = replace(space, base=model)
            model = replace(model, substeps=2 * (model.substeps or 1))
            if self.substeps or self._agree(found, self.measure(model, runs=4)):
                return Refined(space, summit, found, True)
            information = summit.information
        return Refined(space, summit, found, False)

    def reach(self, refined: Refined, spread: Array) -> Array:
        """How far each coordinate's 95% interval reaches below and above the top, in two rows.

        A short record's likelihood is skewed. It is also precise, so it can be tried at the
        quadratic's ends, which move out where it has not yet fallen as far as it should.
        """
        space, top = refined.space, refined.estimate
        errors = np.sqrt(np.diag(spread))
        reach = np.tile(Z95 * errors, (2, 1))
        tried = ~space.free.amplitude & (top.error < _SHARP) & (errors < 1)
        for side, index in product((0, 1), np.flatnonzero(tried)):
            end = refined.summit.x + (2 * side - 1) * Z95 * spread[index] / errors[index]
            fall = top.value - self.measure(space.model(np.clip(end, *space.bounds)), 4).value
            reach[side, index] /= math.sqrt(np.clip(2 * fall / Z95**2, 1 / _WIDEST**2, 1))
        return reach

    def precise(self, found: Estimate) -> bool:
        """Whether there were enough particles, or nearly."""
        return self._excess(found) <= 2

    def _approach(self, space: Space, found: Estimate) -> tuple[SDE, Array, Estimate]:
        """A model near the top, with its information and log-likelihood.

        The beginning of a long record leads there, unless it proves to be unlike the rest.
        """
        parts = [self.samples.head(_APPROACH)] * (len(self.samples.y) > 2 * _APPROACH)
        for part in (*parts, self.samples):
            share, cloud = len(part.y) / len(self.samples.y), copy(self)
            cloud.samples, noise = part, 2 * found.error * math.sqrt(share)
            summit = cloud._climb(space, _first_information(space, part), noise, settle=False)
            model = self._stepped(space.model(summit.x))
            near = self.measure(model)
            if near.value > found.value - _NEAR * (1 / share + found.error):
                break
        return model, summit.information / share, near

    def _stepped(self, model: SDE) -> SDE:
        """With the sub-steps that the unscented filter needs; ``refine`` checks them."""
        if self.substeps:
            return model
        chosen, _ = likelihood.choose_substeps(model, self.samples.head(_HEAD), least=self.least)
        return replace(model, substeps=min(chosen, max(_STEPS, self.least)))

    def _excess(self, found: Estimate) -> float:
        return _RUNS * found.error**2 / (_VARIANCE * max(len(self.samples.y), 200))

    def _agree(self, first: Estimate, second: Estimate) -> bool:
        slack = 1e-3 * max(len(self.samples.y), 1000) + 3 * math.hypot(first.error, second.error)
        return abs(first.value - second.value) <= slack

    def _climb(self, space: Space, information: Array, noise: float, settle: bool) -> Summit:
        """Each evaluation is two runs, which show its bias and its error."""
        if not space.free.names:
            return Summit(space.start, information, 0.0, noise)
        floor = likelihood.NOISE_FLOOR * likelihood.prediction_std(space.base, self.samples)

        def one(job: tuple[Array, Sequence[np.random.SeedSequence]]) -> tuple[float, float]:
            model = space.model(job[0])
            task = likelihood.problem(model, self.samples, floor)
            found = likelihood.estimate(task, model.particles, job[1], map)
            self.tick()
            return found.value, found.error**2

        def evaluate(points: Sequence[Array]) -> tuple[Array, Array]:
            found = np.array(thread_map(one, [(x, self.seeds.spawn(2)) for x in points]))
            return found[:, 0], found[:, 1]

        first = space.start, information, space.bounds, min(noise, 100.0)
        summit = climb(evaluate, *first, self.rng, settle=settle)
        loose = np.diag(covariance(summit.information))[~space.free.amplitude] > _LOOSE**2
        if settle and summit.error < math.inf and loose.any():
            return unskewed(evaluate, summit, space.bounds, self.rng)
        return summit


def _first_information(space: Space, samples: Samples) -> Array:
    """The unscented filter's, unless that has lost track and claims far too much."""
    information, count = search.score(space, samples, space.start)[2], len(samples.y)
    sane = np.isfinite(information).all() and np.diag(information).max(initial=0) < 100 * count
    return information if sane else 0.1 * count * np.eye(len(information))
