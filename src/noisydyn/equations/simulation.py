"""Running a system forward from its initial values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from noisydyn.core.errors import InputError
from noisydyn.core.seeds import generator
from noisydyn.core.types import Array, Data
from noisydyn.equations import codegen, integrators, steppers, trees
from noisydyn.equations.clock import as_start, as_times, first_date
from noisydyn.equations.schedule import (
    Schedule,
    checked_doses,
    checked_inputs,
    default_start,
    schedule,
)
from noisydyn.equations.system import System
from noisydyn.equations.values import check_complete, noise_levels, numbers

MAX_STEPS = 10**8  # beyond a few for each stop
_TOLERANCE = 1e-10


def simulate(
    system: System,
    params: Mapping[str, float],
    t: Data,
    t0: Any,
    noise_std: float | Sequence[float],
    seed: int,
    inputs: Any,
    doses: Any,
    states: bool,
) -> Array:
    """See ``System.simulate``."""
    values = all_constants(system, params)
    origin, rng = first_date(t), generator(seed)
    times, levels = as_times(t, origin), noise_levels(noise_std, len(system.outputs))
    start = as_start(t0, origin, default_start(system, times))
    driven = checked_inputs(system, inputs, times, origin), checked_doses(system, doses, origin)
    plan = schedule(system, start, [times] * len(system.outputs), values, *driven)
    if system.process_noise:
        from noisydyn.equations import stochastic

        stochastic.check_undriven(system, driven[1])
        path = stochastic.simulate_states(system, values, plan.times, start, rng)
    else:
        path = integrate(system, values, plan)
    y = path[:, : len(system.states)] if states else outputs(system, values, plan, path)
    del path  # a long record's copies add up
    if not np.array_equal(plan.times, times):
        y = y[np.searchsorted(plan.times, times)]
    if states:
        return y
    if levels.any():
        y += levels * rng.standard_normal(y.shape)
    return y[:, 0] if y.shape[1] == 1 else y


def all_constants(system: System, params: Any) -> dict[str, float]:
    """A number for each of the system's constants. Other names, as a fit has them, are ignored."""
    values = numbers("params", params)
    check_complete(values, system.constants)
    return {name: values[name] for name in system.constants}


def integrate(system: System, values: Mapping[str, float], plan: Schedule) -> Array:
    """The states and accumulators at each stop."""
    n = plan.doses.shape[1]
    path = np.empty((len(plan.times), n))
    path[0] = np.append(system.initial_state(values), [0.0] * len(system.accumulators))
    path[0] += plan.doses[0]
    p = np.array([*(values[name] for name in system.constants), *[0.0] * len(system.inputs)])
    codes = codegen.address(system, "rates"), codegen.address(system, "rates", slopes=True)
    memory, work = new_memory(plan), steppers.new_work(n, n * (1 + n + len(system.parameters)))
    stop, batch, status = 0, 10**6 // n, steppers.EXHAUSTED
    for _ in range(1 + (MAX_STEPS // n + 20 * len(path)) // batch):  # in batches, for Ctrl-C
        if status == steppers.EXHAUSTED:
            memory[steppers.BUDGET] = batch
            status, stop = integrators.run(
                codes, tuple(plan), stop, p, path, memory, work, _TOLERANCE
            )
    if status != steppers.FINISHED:
        cause = "blows up or is undefined" if status == steppers.DIVERGED else "varies too fast"
        raise InputError(
            f"The solution {cause} near t = {plan.times[stop] + memory[steppers.ELAPSED]:g}. "
            "Check the parameters and initial values, or end the times before that."
        )
    return path


def new_memory(plan: Schedule) -> Array:
    """What the integrator remembers, before its first step."""
    memory = np.zeros(steppers.PEAKS + plan.doses.shape[1])
    # A trial step over a whole interval could meet a periodic force at its zeros only.
    memory[steppers.STEP] = 0.37 * (plan.times[:2][-1] - plan.times[0])
    return memory


def outputs(system: System, values: Mapping[str, float], plan: Schedule, path: Array) -> Array:
    """The observables at each stop, a column each."""
    names = (*system.states, *(each.name for each in system.accumulators))
    known = {**values, trees.TIME: plan.times} | dict(zip(names, path.T, strict=True))
    known |= dict(zip(system.inputs, plan.inputs[:, :, 0].T, strict=True))
    return np.column_stack([trees.evaluate(tree, known) for tree in system.outputs])
