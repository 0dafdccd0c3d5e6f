"""Tracking, change points and batches."""

import atexit
import shutil
import tempfile
from pathlib import Path

import numpy as np

import noisydyn as nd
from benchmarks import systems
from benchmarks.jobs import Load, Race, Study

EEG_RATE = 256
HOUR = 3600 * EEG_RATE


def rhythm(rng, n, frequency=5.0, relaxation=0.4, noise=0.5, fs=100):
    return systems.noisy(systems.oscillator(rng, n, fs / frequency, fs * relaxation), noise, rng)


def eeg(n, seed=0):
    """An alpha rhythm over a slow background."""
    rng = np.random.default_rng(seed)
    alpha = rhythm(rng, n, 10, 0.2, 0.3, EEG_RATE)
    return nd.Signal(20 * (alpha + systems.noisy(systems.relaxator(rng, n), 0, rng)), EEG_RATE)


def scratch():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def minute_files(count):
    folder = scratch()
    for seed in range(count):
        np.save(folder / f"{seed}.npy", rhythm(np.random.default_rng(seed), 6000))
    return folder


def night(n, channels=21):
    """Track a simulated EDF file of ``n`` samples a channel into a report."""
    import edfio

    folder = scratch()
    made = (eeg(n, seed).values for seed in range(channels))
    signals = [edfio.EdfSignal(y, EEG_RATE, label=f"E{at}") for at, y in enumerate(made)]
    edfio.Edf(signals).write(folder / "night.edf")

    def call():
        recording = nd.read(folder / "night.edf")
        page = nd.track(recording, nd.fit_drift_diffusion, 10, 10, method="kernel").report()
        assert len(page) < 10e6
        return len(page)

    return call


def races():
    folder = minute_files(1000)

    def run(jobs):
        assert nd.batch(folder, nd.analyze, fs=100, jobs=jobs)["error"].isna().all()

    yield Race("batch of 1,000 minutes, two cores", lambda: run(2), "one core", lambda: run(1), 1.7)


def loads():
    def tracked(fit, **options):
        def prepare(n):
            signal = eeg(n)
            return lambda: nd.track(signal, fit, window=10, step=1, **options)

        return prepare

    def batched(n):
        folder = minute_files(n // 6000)
        return lambda: nd.batch(folder, nd.fit_ar, fs=100, order=2, jobs=1)

    sizes = HOUR // 100, HOUR, 10 * HOUR
    kernel = tracked(nd.fit_drift_diffusion, method="kernel")
    yield Load("track, kernel drift and diffusion (9e5 is an hour)", kernel, sizes)
    state_space = tracked(nd.fit_state_space, order=2)
    yield Load("track, state space of order 2", state_space, (HOUR // 100, HOUR // 10, HOUR))
    yield Load("track and report 21 EDF channels (7e6 is a night)", night, (HOUR // 10, 8 * HOUR))
    yield Load("batch, files of 6,000 samples", batched, (6 * 10**4, 6 * 10**5, 6 * 10**6))


def false_alarm(case, make, fit, seeds=200, **options):
    """The test uses windows that don't overlap, so a shorter step would give the same."""

    def trial(seed):
        table = nd.track(make(np.random.default_rng(seed)), fit, 10, 10, fs=100, jobs=1, **options)
        return {"false change point": bool(table.change_points)}

    return Study(f"stationary {case}", trial, {"false change point": (0, 0.05)}, seeds)


def step(after, seconds):
    def trial(seed):
        rng = np.random.default_rng(seed)
        split = int(rng.uniform(0.4, 0.6) * seconds * 100)
        y = np.r_[rhythm(rng, split), rhythm(rng, seconds * 100 - split, after)]
        table = nd.track(y, nd.fit_state_space, 10, 5, fs=100, order=2, jobs=1)
        misses = np.abs(np.array(table.change_points) - split / 100)
        return {"within a window": (misses <= 10).any(), "another": (misses > 10).any()}

    expect = {"within a window": (0.95, 1), "another": (0, 0.05)}
    return Study(f"step from 5 to {after} Hz in {seconds} s", trial, expect)


def studies():
    linear = {"fit": nd.fit_state_space, "order": 2}
    yield false_alarm("oscillator, 60 s", lambda rng: rhythm(rng, 6000), **linear)
    yield false_alarm("oscillator, 300 s", lambda rng: rhythm(rng, 30_000), **linear)
    yield false_alarm("sharp oscillator, 120 s", lambda rng: rhythm(rng, 12_000, 5, 3), **linear)
    yield false_alarm("weak oscillator, 120 s", lambda r: rhythm(r, 12_000, noise=2), **linear)
    yield false_alarm("oscillator, analyze, 60 s", lambda rng: rhythm(rng, 6000), nd.analyze)
    kernel = {"fit": nd.fit_drift_diffusion, "method": "kernel"}
    yield false_alarm("EEG, drift and diffusion, 300 s", lambda r: eeg(30_000, r).values, **kernel)
    yield step(7, 60)
    yield step(5.5, 120)
