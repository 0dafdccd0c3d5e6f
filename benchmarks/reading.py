"""Reading files: speed beside pandas and edfio, and what jitter and pops do to a fit."""

import tempfile
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import noisydyn as nd
from benchmarks.jobs import COVERS, Load, Race, Study

FOLDER = tempfile.TemporaryDirectory()
FS, FREQUENCY, RELAXATION, NOISE = 100, 5.0, 0.4, 0.5
FINE = 20  # simulated steps per sample, so that a sample can be taken off the grid


def write_csv(rows, jitter=0.0, dated=False):
    rng, path = np.random.default_rng(0), Path(FOLDER.name) / "table.csv"
    times = (np.arange(rows) + rng.uniform(0, jitter, rows)) / FS
    table = pd.DataFrame({"time": times, **{axis: rng.normal(size=rows) for axis in "xyz"}})
    table = table[rng.random(rows) >= 0.02 * bool(jitter)].round(6)
    if dated:
        table["time"] = pd.to_datetime(np.rint(1000 * table["time"]) + 1.7e12, unit="ms")
    table.to_csv(path, index=False)
    return path


def write_edf(samples, channels):
    """One record, repeated on disk, since a gigabyte need not be in memory to be written."""
    values, path = np.random.default_rng(0).normal(size=500), Path(FOLDER.name) / "long.edf"
    signals = [edfio.EdfSignal(values, 500, label=f"E{at}") for at in range(channels)]
    content, records = edfio.Edf(signals).to_bytes(), samples // 500
    header, record = content[: 256 * (channels + 1)], content[256 * (channels + 1) :]
    with path.open("wb") as file:
        file.write(header[:236] + f"{records:<8}".encode() + header[244:])
        for _ in range(records):
            file.write(record)
    return path


def races():
    for clock, options in {
        "an even clock": (2_700_000,),
        "jitter and dropped samples": (2_700_000, 0.3),
        "ISO dates": (1_900_000, 0.0, True),
    }.items():
        path = write_csv(*options)
        values = nd.read(path)["y"].values
        assert np.array_equal(values[~np.isnan(values)], pd.read_csv(path)["y"])
        yield Race(
            f"100 MB CSV with {clock}",
            lambda path=path: list(nd.read(path)),
            "pandas.read_csv",
            lambda path=path: pd.read_csv(path),
            target=1 / 1.3,
        )
    path = write_edf(8_000_000, 64)
    assert np.allclose(nd.read(path)["E7"].values, edfio.read_edf(path).get_signal("E7").data)
    yield Race(
        "one channel of a 1 GB EDF",
        lambda: nd.read(path)["E7"],
        "edfio",
        lambda: edfio.read_edf(path).get_signal("E7").data,
        target=1 / 1.3,
    )


def loads():
    def reading(write):
        return lambda n: (lambda path: lambda: nd.read(path)[0])(write(n))

    def calling(function):
        return lambda n: (lambda signal: lambda: function(signal))(white(n))

    def white(n):
        return nd.Signal(np.random.default_rng(0).normal(size=n), FS)

    yield Load("read, CSV", reading(write_csv))
    yield Load("read, CSV with jitter", reading(lambda n: write_csv(n, 0.3)))
    yield Load("read, one of 16 EDF channels", reading(lambda n: write_edf(n, 16)))
    yield Load("read, decimate=4", calling(lambda signal: nd.read(signal, decimate=4)[0]))
    yield Load("io.clean", calling(nd.io.clean))
    yield Load("io.skip_reason", calling(nd.io.skip_reason))


def oscillator(rng, ticks):
    """A noisy oscillator of unit variance, sampled at ``ticks`` (in samples)."""
    radius, angle = np.exp(-1 / (RELAXATION * FS * FINE)), 2 * np.pi * FREQUENCY / (FS * FINE)
    places = np.rint((ticks + 400) * FINE).astype(int)
    kicks = rng.normal(size=places.max() + 1)
    path = lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], kicks)
    return path[places] / path.std() + NOISE * rng.normal(size=len(ticks))


def figures(signal):
    fit = nd.fit_state_space(signal, order=2)
    mode = fit.modes[0]
    return {
        "frequency bias": mode.frequency / FREQUENCY - 1,
        "relaxation bias": mode.relaxation_time / RELAXATION - 1,
        "noise bias": fit.model.noise_std / NOISE - 1,
        "frequency covered": abs(mode.frequency - FREQUENCY) < 1.96 * mode.frequency_stderr,
        "relaxation covered": abs(mode.relaxation_time - RELAXATION)
        < 1.96 * mode.relaxation_time_stderr,
    }


def phone(clock, dropped):
    def trial(seed):
        rng = np.random.default_rng(seed)
        ticks = np.sort(clock(rng, 6000))
        table = pd.DataFrame({"time": ticks / FS, "x": oscillator(rng, ticks)})
        return figures(nd.read(table[rng.random(len(table)) >= dropped])[0])

    return trial


def popped(constant):
    def trial(seed):
        rng, k = np.random.default_rng(seed), np.arange(6000)
        values = oscillator(rng, k)
        for at in rng.integers(0, 1500, 3) + np.array([200, 2200, 4200]):
            values[at:] += rng.choice([-1, 1]) * rng.uniform(10, 60) * np.exp(-k[:-at] / constant)
        return figures(nd.io.clean(nd.Signal(values, FS)))

    return trial


def untouched(make):
    def trial(seed):
        signal = nd.Signal(make(np.random.default_rng(seed)), FS)
        return {"changed": nd.io.clean(signal) is not signal}

    return trial


def studies():
    right = {
        "frequency bias": (-0.003, 0.003),
        "relaxation bias": (-0.05, 0.05),
        "noise bias": (-0.01, 0.01),
        "frequency covered": COVERS,
        "relaxation covered": COVERS,
    }
    clocks = {
        "an even clock": lambda rng, n: np.arange(n),
        "jitter of 15% about a steady clock": lambda rng, n: rng.normal(np.arange(n), 0.15),
        "steps that vary by 10%": lambda rng, n: np.cumsum(rng.normal(1, 0.1, n)),
    }
    for name, clock in clocks.items():
        for dropped in (0, 0.02):
            yield Study(f"{name}, {dropped:.0%} dropped", phone(clock, dropped), right)
    for name, constant in [("spikes", 0.01), ("steps decaying in 0.5 s", 50)]:
        yield Study(f"three {name}, cleaned", popped(constant), right)
    for name, make in {
        "an oscillator": lambda rng: oscillator(rng, np.arange(6000)),
        "a short oscillator": lambda rng: oscillator(rng, np.arange(200)),
        "an oscillator in 7 levels": lambda rng: oscillator(rng, np.arange(6000)).round(),
        "Student's t noise, 3 degrees": lambda rng: rng.standard_t(3, 6000),
    }.items():
        yield Study(f"cleaning {name}", untouched(make), {"changed": (0, 0.05)})
