import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import noisydyn as nd
from noisydyn.io import clean, skip_reason

K = np.arange(6000)


def tremor(seed=0, noise=0.5):
    rng = np.random.default_rng(seed)
    x = lfilter([1], [1, -1.94 * np.cos(0.35), 0.97**2], rng.normal(size=len(K)))
    return x / x.std() + noise * rng.normal(size=len(K))


def pop(height, constant, at=2000):
    return height * np.exp(-np.maximum(K - at, 0) / constant) * (at <= K)


def heartbeats(rng):
    beats = np.cumsum(rng.normal(90, 5, 70))
    return np.exp(-0.5 * (K[:, None] - beats) ** 2).sum(axis=1) + 0.02 * rng.normal(size=len(K))


@pytest.mark.parametrize(
    ("values", "name", "word"),
    [
        (K * np.nan, "x", "empty"),
        (K * 0 + 3, "x", "flat"),
        (K // 500 % 2, "x", "flag"),
        (K // 50, "Status", "status"),
        (K % 256, "x", "counter"),
        (K * 0.004, "x", "counter"),
    ],
)
def test_skip_reason(values, name, word):
    assert word in skip_reason(nd.Signal(values, name=name))


@pytest.mark.parametrize("values", [tremor(), tremor().round(), [0, 0, 1, 1, 2]], ids=range(3))
@pytest.mark.parametrize("name", ["x", "response"])
def test_signals_are_not_skipped(values, name):
    assert skip_reason(nd.Signal(values, name=name)) is None


@pytest.mark.parametrize("level", [0, 0.3, 50])
def test_flat_stretch(level):
    inside = (K >= 1000) & (K < 1300)
    cleaned = clean(nd.Signal(np.where(inside, level, tremor()), 100))
    assert np.isnan(cleaned.values[inside]).all()
    assert np.isnan(cleaned.values).sum() < 330
    assert "1 flat stretch (300 samples)" in cleaned.notes[0]


def test_clipping():
    x = tremor(noise=0.1)
    cleaned = clean(nd.Signal(np.clip(x, -1.8, 1.8), 100))
    assert_allclose(cleaned.values, np.where(abs(x) >= 1.8, np.nan, x))
    assert "clipped" in cleaned.notes[0]


@pytest.mark.parametrize("constant", [0.01, 5, 50, 300])
@pytest.mark.parametrize("height", [-15, 500])
@pytest.mark.parametrize("dropped", [0, 0.02])
def test_pops(height, constant, dropped):
    x = np.where(np.random.default_rng(5).random(len(K)) < dropped, np.nan, tremor())
    cleaned = clean(nd.Signal(x + pop(height, constant) + pop(height, constant, 4500), 100))
    assert "2 electrode pops" in cleaned.notes[0]
    assert np.nanstd(cleaned.values - x) < 0.1
    assert np.isnan(cleaned.values).mean() < dropped + 0.03


def gap(first, stop):
    return np.where((first <= K) & (stop > K), np.nan, 0)


FAULTS = {
    "two spikes close together": pop(40, 0.01) + pop(40, 0.01, 2016),
    "a pop on a decay": pop(30, 50) + pop(30, 50, 2040),
    "a spike on a decay": pop(30, 50) + pop(40, 0.01, 2030),
    "a late spike on a decay": pop(300, 50) + pop(40, 0.01, 2130),
    "an onset in a gap": pop(30, 50) + gap(1995, 2005),
    "a spike between gaps": pop(40, 0.01) + gap(1998, 2000) + gap(2001, 2002),
    "a spike beside gaps": pop(40, 0.01) + gap(1998, 1999) + gap(2001, 2003),
    "a pop at the end": pop(30, 50, 5970),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_pops_that_overlap_or_are_cut_off(fault):
    cleaned = clean(nd.Signal(tremor() + fault, 100)).values
    assert np.nanmax(abs(cleaned - tremor())) < 2
    assert np.isnan(cleaned).mean() < 0.04


def test_a_flat_stretch_goes_on_across_gaps():
    inside = (K >= 1000) & (K < 1300)
    values = np.where(K % 8 == 0, np.nan, np.where(inside, 0.3, tremor()))
    cleaned = clean(nd.Signal(values, 100))
    assert np.isnan(cleaned.values[inside]).all()
    assert "1 flat stretch" in cleaned.notes[0]


def test_a_pop_into_the_rail():
    x = tremor()
    cleaned = clean(nd.Signal(np.minimum(x + pop(100, 80), 40), 100))
    assert np.nanstd(cleaned.values - x) < 0.1


def slow_rhythm(seed):
    x = lfilter([1], np.poly([0.8, 0.8, 0.5]), np.random.default_rng(seed).normal(size=len(K)))
    return x / x.std()


SPIKE = np.interp(K, [2000, 2004, 2010], [0, -1, 0])  # 50 ms at 200 Hz, as an epileptic one


@pytest.mark.parametrize(
    ("event", "is_pop"),
    [
        (10 * SPIKE, False),
        (40 * SPIKE, True),
        (pop(10, 3), True),
        (lfilter([0.25] * 4, [1], pop(12, 200)), True),
    ],
    ids=["spike", "huge", "abrupt", "filtered and lasting"],
)
def test_a_gradual_spike_is_the_signals_own(event, is_pop):
    signals = [nd.Signal(slow_rhythm(seed) + event, 200) for seed in range(40)]
    assert np.mean([(clean(signal) is not signal) == is_pop for signal in signals]) >= 0.9


@pytest.mark.parametrize("constant", [0.01, 50])
def test_a_pop_is_taken_out_before_decimation_smears_it(constant):
    popped, plain = (
        nd.read(nd.Signal(tremor() + pop(height, constant), 300), decimate=3)[0]
        for height in (40, 0)
    )
    assert "1 electrode pop" in popped.notes[0]
    assert np.nanmax(abs(popped.values - plain.values)) < 1.5


UNTOUCHED = {
    "tremor": lambda rng: tremor(rng),
    "quantised": lambda rng: tremor(rng, 0).round(),
    "crests": lambda rng: np.round(rng.uniform(3, 300) * np.sin(K * rng.uniform(0.003, 0.5))),
    "heavy tails": lambda rng: lfilter([1], [1, -0.9], rng.standard_t(3, len(K))),
    "bursts": lambda rng: 10 * tremor(rng, 0) * (np.sin(K / 300) > 0.8) + 0.1 * tremor(rng),
    "ring-down": lambda rng: pop(20, 100) * np.cos(0.4 * K) + 0.1 * rng.normal(size=len(K)),
    "first ring": lambda rng: pop(1, 50, 0) * np.cos(0.3 * K + 1) + 0.01 * rng.normal(size=len(K)),
    "a pulse": lambda rng: tremor(rng) + 20 * (abs(K - 3000) < 100),
    "wander and gaps": lambda rng: (
        rng.normal(size=len(K)).cumsum() + np.where(K % 400 < 200, np.nan, 0)
    ),
    "heartbeats": heartbeats,
    "counts": lambda rng: rng.poisson(0.3, len(K)),
    "level shift": lambda rng: tremor(rng) + 20 * (K > 3000),
}


@pytest.mark.parametrize("make", UNTOUCHED.values(), ids=UNTOUCHED)
def test_signals_are_left_alone(make):
    signals = [nd.Signal(make(np.random.default_rng(seed)), 100) for seed in range(40)]
    assert np.mean([clean(signal) is signal for signal in signals]) >= 0.9


@given(scale=st.sampled_from([1e-12, -1, 1e9]), offset=st.floats(-1e3, 1e3))
def test_cleaning_does_not_depend_on_units(scale, offset):
    x = np.where(K > 5500, 1, tremor() + pop(30, 40))
    other = clean(nd.Signal((x + offset) * scale, 100)).values / scale - offset
    assert_allclose(other, clean(nd.Signal(x, 100)).values, atol=1e-6)
