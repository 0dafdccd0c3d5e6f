import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import noisydyn as nd
from benchmarks import systems
from benchmarks.oscillators import holes, oscillator
from benchmarks.verdict import ring_down
from noisydyn.workflows.verdict import judge

T = np.arange(3000)


def record(system, noise=0.1, seed=0, n=3000, **options):
    rng = np.random.default_rng(seed)
    return systems.noisy(system(rng, n, **options), noise, rng)


def verdict(y, fs=250):
    return judge(nd.Signal(y, fs))


@pytest.mark.parametrize(
    ("system", "kinds"),
    [
        (lambda rng, n: rng.standard_t(4, n), {"white_noise"}),
        (systems.oscillator, {"linear_stochastic"}),
        (systems.sinusoids, {"linear_deterministic"}),
        (systems.henon, {"nonlinear_deterministic"}),
        (systems.driven_logistic, {"nonlinear_stochastic"}),
        (systems.lorenz, {"nonlinear", "nonlinear_deterministic"}),
        (systems.van_der_pol, {"nonlinear", "nonlinear_stochastic"}),
        (systems.expar, {"nonlinear", "nonlinear_stochastic"}),
    ],
)
def test_each_system_gets_its_kind(system, kinds):
    assert sum(verdict(record(system, seed=seed)).kind in kinds for seed in range(4)) >= 3


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (np.tanh, "monotone distortion"),
        (lambda y: np.round(y.clip(-1.2, 1.2) * 2), "monotone distortion"),
        (lambda y: y + T / 100, "trend"),
        (lambda y: y + 3 * np.sin(0.4 * np.pi * T + np.sin(T / 400)), "samples"),
        (lambda y: y + np.sin(T), "39.79 Hz"),
        (lambda y: np.where((T % 11 == 0) | (abs(T - 900) < 100), np.nan, y), "samples"),
    ],
)
def test_what_measuring_adds_is_not_nonlinearity(spoil, words):
    found = nd.analyze(spoil(record(systems.oscillator, 0.3)), fs=250).verdict
    assert found.kind == "linear_stochastic"
    assert words in " ".join(found.evidence)


def test_a_change_of_variance_is_not_nonlinearity_and_points_to_track():
    found = verdict(record(systems.oscillator, 0.3) * np.where(T < 2000, 1, 4))
    assert (found.kind, found.stationary) == ("linear_stochastic", False)
    assert found.change_points == pytest.approx([8], abs=0.4)
    assert "not stationary" in found.sentence
    assert found.next_call.startswith("nd.track")


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_free_decay_is_linear_and_deterministic(noise):
    y = np.exp(-T / 400) * np.sin(T / 5) + noise * np.random.default_rng(0).standard_normal(3000)
    assert verdict(y).kind == "linear_deterministic"


@pytest.mark.parametrize(
    "signal",
    [
        nd.Signal(record(systems.oscillator, n=60)),
        nd.Signal(np.where(T % 3, np.nan, record(systems.oscillator))),
        nd.Signal(record(systems.oscillator), times=T**1.1),
    ],
    ids=["short", "gappy", "uneven"],
)
def test_what_cannot_be_judged_is_undecided_with_a_reason(signal):
    found = judge(signal)
    assert found.kind == "undecided"
    assert "can't be run" in found.summary()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([100, 130, 300, 9000]), st.integers(0, 5))
def test_odd_records_never_raise(seed, n, shape):
    rng = np.random.default_rng(seed)
    y = [
        rng.random(n) < 0.02,
        np.arange(n) % rng.integers(2, 9),
        np.exp(np.arange(n) * 30 / n),
        np.where(np.arange(n) < 0.9 * n, 0, rng.standard_normal(n)),
        rng.standard_cauchy(n) ** 3,
        np.where(np.cumsum(rng.standard_normal(n)) > 0, np.nan, record(systems.henon, 0, seed, n)),
    ][shape]
    found = verdict(y)
    assert found.evidence
    json.dumps(found.to_dict(), allow_nan=False)


def test_a_long_oversampled_record_is_thinned_to_a_bounded_excerpt():
    found = verdict(record(systems.van_der_pol, n=300_000, dt=0.01))
    assert found.kind.startswith("nonlinear")
    assert "4,096 samples, one in" in " ".join(found.evidence)


@settings(max_examples=4)
@given(st.integers(-9, 9), st.floats(-1e3, 1e3), st.sampled_from([0.1, 3.0]))
def test_units_and_offset_change_nothing(power, offset, fs):
    y = record(systems.henon, n=1000)
    first, second = verdict(y, 1), verdict((y + offset) * 10.0**power, fs)
    assert first.kind == second.kind
    assert first.linearity.p == second.linearity.p
    assert [each.difference for each in second.comparison] == pytest.approx(
        [each.difference for each in first.comparison], abs=2
    )


def test_the_verdict_is_saved_with_its_analysis_and_reported(tmp_path):
    analysis = nd.analyze(nd.example("henon"))
    analysis.save(tmp_path / "saved.json")
    for copy in (nd.load(tmp_path / "saved.json"), pickle.loads(pickle.dumps(analysis))):
        assert copy.verdict.to_dict() == analysis.verdict.to_dict()
    assert analysis.verdict.comparison[0].model == "polynomial map"
    page = analysis.verdict.to_html()
    assert "held-out samples" in page
    assert "nd.fit_map(signal)" in page


def test_bonn_seizures_are_nonlinear_and_healthy_eeg_is_not(data):
    def share(letter):
        files = sorted((data / "eeg/bonn").glob(f"{letter}*"))[:6]
        return np.mean([judge(nd.read(f, fs=173.61)[0]).kind.startswith("non") for f in files])

    assert share("S") > 0.8
    assert share("Z") < 0.2


def test_a_ring_down_of_any_length_is_linear_and_deterministic():
    kinds = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        kinds.append(nd.analyze(systems.noisy(ring_down(rng, 1500), 0.3, rng)).verdict.kind)
    assert kinds.count("linear_deterministic") >= 18


def test_gaps_in_a_steep_trend_are_no_change():
    alarms = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        y = oscillator(10_240, 40, 92, rng) + rng.standard_normal(10_240)
        y = holes(y + np.linspace(0, 200, len(y)), rng)
        alarms += not nd.stats.stationarity_test(y).stationary
    assert alarms <= 3  # the test's level is 2%
