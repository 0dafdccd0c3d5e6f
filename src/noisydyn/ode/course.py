"""One experiment cut into segments, ready for the integrator."""

from typing import Any

import numpy as np

from noisydyn.core.types import Array, Mask
from noisydyn.equations import System, codegen, integrators, steppers
from noisydyn.equations.schedule import schedule
from noisydyn.equations.simulation import new_memory
from noisydyn.fitting.unknowns import Unknowns
from noisydyn.ode.experiments import ODERecord


class Course:
    """Gives row r as quantity ``picks[r]`` at ``times[r]``, in order of time, with its slopes.

    A pick is an observable's position, or ``~i`` for state i. Counts restart at ``clocks``.
    """

    def __init__(
        self,
        system: System,
        record: ODERecord,
        unknowns: Unknowns,
        node_times: Array,
        times: Array,
        picks: Array,
        clocks: list[Array] | None = None,
    ) -> None:
        self.system, self.picks = system, picks
        labels = record.labels
        fixed = {k: unknowns.fixed[label] for k, label in labels.items() if label in unknowns.fixed}
        clocks = clocks or [signal.times for signal in record.signals]
        further = np.concatenate([node_times, times])
        self.plan = schedule(system, record.t0, clocks, fixed, record.inputs, record.doses, further)
        self.node_stops = np.searchsorted(self.plan.times, [*node_times, further.max()])
        self.first_sample = np.searchsorted(times, np.append(self.plan.times, np.inf))
        self.first_row = np.append(0, self.first_sample[self.node_stops[1:-1] + 1])
        self.p = np.array([fixed.get(k, 0.0) for k in (*system.constants, *system.inputs)])
        place = {label: index for index, label in enumerate(unknowns.names)}
        self.columns = np.array([place.get(labels[k], -1) for k in system.constants], np.int64)
        self.free = np.flatnonzero(self.columns >= 0)
        self.n = n = self.plan.doses.shape[1]
        self._sources = self.columns[self.free]
        self._start = np.zeros((n, n + len(place) + 1))
        self._memory, self._plain_plan = new_memory(self.plan), tuple(self.plan)
        width = (n + len(system.outputs)) * (1 + n + len(system.parameters))
        self._work = steppers.new_work(n, width)
        self._varied = self.columns[: len(system.parameters)]
        self._codes = tuple(codegen.address(system, k, slopes=True) for k in ("rates", "outputs"))
        self._prepare_start()

    def _prepare_start(self) -> None:
        """Initial values that are plain constants need no code."""
        system, self._start_code = self.system, 0
        if all(tree.op == "name" for tree in system.starts):
            self._origins = np.array([system.constants.index(tree.value) for tree in system.starts])
            for state, column in enumerate(self.columns[self._origins]):
                self._start[state, self.n + column] = column >= 0
        else:
            self._start_code = codegen.address(system, "starts", slopes=True)

    def start(self, p: Array) -> Array:
        """The initial state with its slopes, laid out as a link. The next call overwrites it."""
        start = self._start
        if self._start_code:
            width = self.n * (1 + len(self.columns))
            blocks = integrators.evaluate(self._start_code, p, width).reshape(-1, self.n)
            start[:, -1], start[:, self.n + self._sources] = blocks[0], blocks[1 + self.free].T
        else:
            start[: len(self._origins), -1] = p[self._origins]
        return start

    def constants(self, theta: Array) -> Array:
        """What generated code knows as ``p``."""
        p = self.p.copy()
        p[self.free] = theta[self._sources]
        return p

    def shoot(
        self,
        nodes: Array,
        theta: Array,
        carried: Mask,
        tolerance: float,
        budget: float,
        rows: Any,
        links: Any,
    ) -> tuple[int, float]:
        """Fill ``rows`` and ``links``: the integrator's status, and the steps that it took."""
        p, memory = self.constants(theta), self._memory.copy()
        memory[steppers.BUDGET] = budget
        status = integrators.shoot(
            self._codes,
            self._plain_plan,
            self.node_stops,
            self.first_sample,
            self.picks,
            nodes,
            p,
            self._varied,
            self.start(p),
            carried,
            memory,
            self._work,
            tolerance,
            rows,
            links,
        )
        return status, budget - memory[steppers.BUDGET]
