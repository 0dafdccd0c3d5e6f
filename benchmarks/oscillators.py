"""``fit_oscillators``, ``analyze`` and the report."""

from functools import partial

import numpy as np
from scipy import signal as scipy_signal

import noisydyn as nd
from benchmarks.jobs import COVERS, Load, Study


def oscillator(n, period, relaxation_time, rng):
    """An AR(2) process whose stationary variance is 1."""
    radius = np.exp(-1 / relaxation_time)
    a1, a2 = 2 * radius * np.cos(2 * np.pi / period), -(radius**2)
    variance = (1 - a2) / ((1 + a2) * ((1 - a2) ** 2 - a1**2))
    kicks = rng.standard_normal(n + int(10 * relaxation_time)) / np.sqrt(variance)
    return scipy_signal.lfilter([1], [1, -a1, -a2], kicks)[-n:]


def coloured(n, exponent, rng):
    """Noise of variance 1 whose spectrum falls as 1/f^exponent."""
    frequencies = np.fft.rfftfreq(n).clip(1 / n)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(n)) * frequencies ** (-exponent / 2), n)
    return noise / noise.std()


def clinical_filter(x, fs, design):
    """A band-pass from 1 to 35 Hz and a mains notch, in one of four usual designs."""
    if design % 4 == 3:
        taps = scipy_signal.firwin(int(3.3 * fs) | 1, [1, 35], pass_zero=False, fs=fs)
        x = scipy_signal.fftconvolve(x, taps, "same")
    else:
        sections = scipy_signal.butter([2, 4, 4][design % 4], [1, 35], "band", fs=fs, output="sos")
        x = (scipy_signal.sosfiltfilt if design % 4 == 2 else scipy_signal.sosfilt)(sections, x)
    return scipy_signal.filtfilt(*scipy_signal.iirnotch([50, 60][design // 4 % 2], 30, fs), x)


def recovery(seed, n=10_240, period=39.9, time=91.9, noise=1 / 0.93, spoil=None):
    rng = np.random.default_rng(seed)
    y = oscillator(n, period, time, rng) + noise * rng.standard_normal(n)
    fit = nd.fit_oscillators(spoil(y, rng) if spoil else y, fs=300)
    figures = {"one oscillation": len(fit.oscillations) == 1, "converged": fit.converged}
    nothing = nd.Mode(frequency=np.nan, relaxation_time=np.nan, rms=np.nan)
    mode = fit.oscillations[0] if fit.oscillations else nothing
    low, high = mode.relaxation_interval
    found = {
        "frequency bias": mode.frequency * period / 300 - 1,
        "log relaxation time bias": np.log(mode.relaxation_time * 300 / time),
        "frequency covered": abs(mode.frequency - 300 / period) < 1.96 * mode.frequency_stderr,
        "relaxation time covered": low < time / 300 < high,
        "RMS covered": abs(mode.rms - 1) < 1.96 * mode.rms_stderr,
        "noise covered": abs(fit.noise_std - noise) < 1.96 * fit.stderr["noise_std"],
        "whiteness rejected": fit.diagnostics["whiteness_p"] < 0.05,
    }
    if np.isnan(fit.noise_std) or len(fit.signals) > 1:
        del found["noise covered"]
    return figures | (found if fit.oscillations else dict.fromkeys(found, np.nan))


def dropouts(y, rng):
    return np.where(rng.random(len(y)) < 0.2, np.nan, y)


def holes(y, rng):
    return np.where(np.repeat(rng.random(len(y)) < 0.25, 300)[: len(y)], np.nan, y)


def hum_and_trend(y, rng):
    hum = 30 * np.sin(2 * np.pi * rng.uniform(49.9, 50.1) * np.arange(len(y)) / 300)
    return y + hum + 0.05 * rng.standard_normal(len(y)).cumsum() + np.linspace(0, 200, len(y))


def filtered(y, rng):
    return clinical_filter(y, 300, rng.integers(8))


def three_axes(y, rng):
    """The other axes hold noise of their own, and the total noise is not checked."""
    return (
        np.column_stack([y, *rng.standard_normal((2, len(y)))])
        @ np.linalg.qr(rng.random((3, 3)))[0]
    )


def spikes_and_pop(y, rng):
    y, (*spikes, pop) = y.copy(), rng.integers(len(y), size=4)
    size = 20 * np.nanstd(y)
    y[spikes] += 2 * size
    y[pop:] += size * np.exp(-np.arange(len(y) - pop) / 150)
    return y


def mixed_nuisances(seed):
    """A random oscillator through ``analyze``, with each nuisance in a third of the records."""
    rng = np.random.default_rng(seed)
    n, frequency, periods = rng.integers(6000, 30_000), rng.uniform(3, 14), rng.uniform(2, 15)
    y = oscillator(n, 300 / frequency, periods * 300 / frequency, rng)
    y += rng.choice([0.1, 0.5, 1]) * rng.standard_normal(n)
    y += rng.choice([0, 1, 10]) * coloured(n, 3, rng)
    for spoil in (hum_and_trend, filtered, spikes_and_pop, holes, dropouts):
        y = spoil(y, rng) if rng.random() < 1 / 3 else y
    found = nd.analyze(y, fs=300).oscillations
    right = bool(found) and abs(found[0].frequency / frequency - 1) < 0.06
    return {"first oscillation right": right, "further oscillations": len(found) > 1}


def false_alarm(seed, exponent, seconds, through_filter):
    rng, fs = np.random.default_rng(seed), [200, 256, 500][seed % 3]
    y = coloured(int((seconds + 20) * fs), exponent, rng)
    y = (clinical_filter(y, fs, seed) if through_filter else y)[10 * fs : -10 * fs]
    fit = nd.fit_oscillators(y, fs=fs)
    alarms = {"false oscillation": bool(fit.oscillations), "false mains": bool(fit.mains)}
    return alarms | {"noise not measurable": np.isnan(fit.noise_std), "converged": fit.converged}


def studies():
    names = ["frequency", "relaxation time", "RMS", "noise"]
    expect = {f"{name} covered": COVERS for name in names} | {"one oscillation": (0.95, 1)}
    expect["whiteness rejected"] = (0, 0.1)
    for case, settings in {
        "Timmer's oscillator": {},
        "short: 1,000 samples": {"n": 1000, "period": 15, "time": 30},
        "long: 200,000 samples": {"n": 200_000},
        "quiet: 10% noise": {"noise": 0.1},
        "noisy: 300% noise": {"noise": 3},
        "broad: relaxation time 0.6 periods": {"time": 24},
        "20% of samples missing": {"spoil": dropouts},
        "25% missing in 1 s holes": {"spoil": holes},
        "mains and trend": {"spoil": hum_and_trend},
        "clinical filter": {"spoil": filtered},
        "clinical filter, then holes": {"spoil": lambda y, rng: holes(filtered(y, rng), rng)},
        "mains, trend and dropouts": {"spoil": lambda y, rng: dropouts(hum_and_trend(y, rng), rng)},
        "mains, trend and holes": {"spoil": lambda y, rng: holes(hum_and_trend(y, rng), rng)},
        "three axes": {"spoil": three_axes},
    }.items():
        yield Study(case, partial(recovery, **settings), expect, 400)
    expect = {"first oscillation right": (0.98, 1), "further oscillations": (0, 0.05)}
    yield Study("mains, trend, filters, pops and gaps at random", mixed_nuisances, expect, 600)
    for name, exponent in (("white", 0), ("1/f", 1)):
        for seconds, through_filter in (
            (1, False),
            (60, False),
            (10, True),
            (60, True),
            (600, True),
        ):
            case = f"{name} noise, {seconds} s" + ", clinical filter" * through_filter
            trial = partial(
                false_alarm, exponent=exponent, seconds=seconds, through_filter=through_filter
            )
            yield Study(case, trial, {"false oscillation": (0, 0.05)})


def loads():
    def recording(n):
        rng = np.random.default_rng(1)
        y = oscillator(n, 17, 60, rng) + 0.4 * oscillator(n, 8.5, 30, rng) + rng.standard_normal(n)
        return nd.Signal(y, 100)

    yield Load("fit_oscillators", lambda n: partial(nd.fit_oscillators, recording(n)))
    yield Load(
        "analyze with its verdict", lambda n: partial(lambda y: nd.analyze(y).verdict, recording(n))
    )
    yield Load(
        "analyze with its report",
        lambda n: partial(lambda y: nd.analyze(y).to_html(), recording(n)),
    )
