"""``noisydyn simulate``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import noisydyn as nd
from noisydyn.cli.output import check_targets
from noisydyn.core.errors import check_count, check_seed

_MOST_SAMPLES = 10**8
_DEFAULT_SAMPLES = 1000  # of a model that was saved without its data


def simulate(
    source: Annotated[str, Parameter(name="SOURCE")],
    *,
    samples: Annotated[int | None, Parameter(name=["--samples", "-n"])] = None,
    seed: int = 0,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
) -> None:
    """Simulate a saved fit or model, observation noise included, as CSV with a time column.

    Parameters
    ----------
    source
        A file that --save or save() wrote, or an example such as example:tremor.
    samples
        How many. By default as many as were fitted. Those of a fitted ODE span its data's times.
    seed
        The same seed gives the same series.
    output
        Write to this file instead of stdout.
    """
    import pandas as pd

    from noisydyn.report.csv import csv_text, write_csv

    check_targets(source, output)
    check_seed(seed)
    if samples is not None:
        check_count("samples", samples, high=_MOST_SAMPLES)
    if source.startswith("example:"):
        times, values, like = _example(source.removeprefix("example:"), samples, seed)
    else:
        times, values, like = _saved(nd.load(source), samples, seed)
    columns = values.reshape(len(times), -1)
    names = [f"{signal.name} ({signal.unit})" if signal.unit else signal.name for signal in like]
    if len(names) != columns.shape[1]:
        names = [f"y{index + 1}" for index in range(columns.shape[1])]
    table = pd.DataFrame(columns, columns=names)
    table.insert(0, f"time ({like[0].time_unit})" if like else "time", times, allow_duplicates=True)
    if output:
        write_csv(output, table)
    else:
        print(csv_text(table), end="")


def _example(name: str, samples: int | None, seed: int) -> tuple[Any, Any, tuple[Any, ...]]:
    signal = nd.example(name, seed=seed)
    if samples and samples > len(signal):
        raise nd.InputError(
            f"This example has {len(signal):,} samples. Ask for fewer, or fit it with --save and "
            "simulate the saved fit."
        )
    return signal.times[:samples], signal.values[:samples], (signal,)


def _saved(saved: Any, samples: int | None, seed: int) -> tuple[Any, Any, tuple[Any, ...]]:
    """The times, the simulated values, and the signals that they resemble, if any were saved."""
    import numpy as np

    fit = getattr(saved, "fit", saved)  # an analysis holds a fit, and a fit holds a model
    model, like = getattr(fit, "model", fit), getattr(fit, "signals", ())
    if not hasattr(model, "simulate") or isinstance(model, nd.System):
        raise nd.InputError("This file holds no model to simulate. Give a saved fit or model.")
    if hasattr(model, "times"):  # a trajectory, which is known only where it was fitted
        times = np.unique(model.times)
        times = np.linspace(times[0], times[-1], samples) if samples else times
        return times, model.simulate(t=times, seed=seed), like
    if like and like[0].fs is None and not samples:
        return like[0].times, model.simulate(t=like[0].times, seed=seed), like
    count = samples or (len(like[0]) if like else _DEFAULT_SAMPLES)
    rate = (like[0].fs if like else None) or getattr(model, "fs", 1 / getattr(model, "dt", 1))
    inputs = getattr(fit, "inputs", None)
    driven = {"inputs": inputs[:count]} if isinstance(inputs, np.ndarray) else {}
    times = (like[0].start if like else 0) + np.arange(count) / rate
    return times, model.simulate(count, seed=seed, **driven), like
