import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import noisydyn as nd
from benchmarks.oscillators import (
    coloured,
    dropouts,
    false_alarm,
    filtered,
    holes,
    hum_and_trend,
    oscillator,
    recovery,
)
from noisydyn.fitting.errors import jacobian
from noisydyn.linear.oscillators import mixture
from noisydyn.linear.oscillators.realization import realize

TIMES = np.arange(6000) / 100


def tremor(seed=0, n=6000):
    rng = np.random.default_rng(seed)
    return oscillator(n, 20, 100, rng) + 0.5 * rng.standard_normal(n)


def noise(seed=0):
    return np.random.default_rng(seed).standard_normal(len(TIMES))


def test_slopes_are_the_spectrum_s_derivatives():
    parts = (
        mixture.white(0.3).add(mixture.RELAXATOR, 0.2, -2).add(mixture.OSCILLATOR, 1, -3, 0.7, 0.3)
    )
    parts = parts.add(mixture.HIGH_PASS, -2, 1.2, -2).add(mixture.LOW_PASS, -3, 1.5, 0.3, 0.4)
    omega = np.linspace(0.01, 3.1, 60)
    numeric = jacobian(lambda x: parts.moved(x).density(omega), parts.rows.ravel()).T
    free = np.less(*parts.bounds(1000))
    np.testing.assert_allclose(parts.evaluate(omega)[1][free], numeric[free], atol=1e-7)


@given(st.floats(-7, 0.5), st.floats(0.01, 3.1), st.floats(0, 1))
def test_the_state_space_model_has_the_mixture_s_spectrum(log_decay, frequency, mix):
    parts = mixture.white(0.3).add(mixture.RELAXATOR, 1, log_decay)
    parts = parts.add(mixture.OSCILLATOR, 2, log_decay, frequency, mix)
    omega = np.linspace(0.01, 3.1, 60)
    expected = realize(parts).spectrum(omega / (2 * np.pi)) / 2
    np.testing.assert_allclose(parts.density(omega), expected, rtol=1e-7)


def test_timmer_s_oscillator_is_found_and_its_intervals_cover():
    means = pd.DataFrame([recovery(seed) for seed in range(100)]).astype(float).mean()
    assert means["one oscillation"] >= 0.95
    assert means["converged"] == 1
    assert abs(means["frequency bias"]) < 0.004
    assert abs(means["log relaxation time bias"]) < 0.05
    assert means.filter(like="covered").between(0.88, 0.995).all()


@pytest.mark.parametrize("spoil", [dropouts, holes, hum_and_trend, filtered])
def test_gaps_mains_trend_and_filters_leave_the_answer(spoil):
    means = pd.DataFrame([recovery(seed, spoil=spoil) for seed in range(16)]).astype(float).mean()
    assert means["one oscillation"] >= 0.9
    assert abs(means["frequency bias"]) < 0.015
    assert abs(means["log relaxation time bias"]) < 0.15
    assert means["RMS covered"] > 0.75


@pytest.mark.parametrize("period", [70, 40, 13])
def test_a_filter_is_never_put_in_a_strong_rhythm_s_place(period):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y = filtered(oscillator(10_240, period, 92, rng) + 0.25 * rng.standard_normal(10_240), rng)
        mode = nd.fit_oscillators(holes(y, rng), fs=300).oscillations[0]
        assert mode.frequency == pytest.approx(300 / period, abs=0.4)


@pytest.mark.parametrize("exponent", [0, 1])
@pytest.mark.parametrize("through_filter", [False, True])
def test_noise_has_no_oscillation(exponent, through_filter):
    trials = pd.DataFrame([false_alarm(seed, exponent, 30, through_filter) for seed in range(24)])
    assert trials["false oscillation"].sum() <= 1
    assert not trials["false mains"].any()
    assert trials["noise not measurable"].mean().round() == through_filter


@given(st.floats(-6, 6), st.floats(-1e3, 1e3), st.floats(-3, 1))
def test_scale_offset_and_unit_of_time_change_nothing(log_scale, offset, log_rate):
    scale, fs, y = 10**log_scale, 10**log_rate, tremor(n=1500)
    (plain,) = nd.fit_oscillators(y).oscillations
    fit = nd.fit_oscillators((y + offset) * scale, fs=fs)
    (mode,) = fit.oscillations
    found = mode.frequency / fs, mode.relaxation_time * fs, mode.rms / scale
    assert found == pytest.approx((plain.frequency, plain.relaxation_time, plain.rms), rel=1e-4)
    shift = fit.observations * np.log(scale)
    assert fit.log_likelihood + shift == pytest.approx(nd.fit_oscillators(y).log_likelihood)


def test_whittle_s_likelihood_is_near_the_exact_one():
    y = tremor()
    fit = nd.fit_oscillators(y)
    per_sample = fit.model.log_likelihood(y) / len(y)
    assert fit.log_likelihood / fit.observations == pytest.approx(per_sample, abs=0.01)


def test_gaps_get_the_exact_likelihood():
    y = dropouts(tremor(), np.random.default_rng(1))
    fit = nd.fit_oscillators(y)
    assert fit.method == "exact"
    assert np.array_equal(np.isnan(fit.residuals), np.isnan(y))
    assert fit.log_likelihood == pytest.approx(nd.fit_state_space(y, 2).log_likelihood, abs=8)


@pytest.mark.parametrize("level", [0, 1e-3, 1])
def test_a_sinusoid_gets_only_a_lower_bound_on_its_relaxation_time(level):
    fit = nd.fit_oscillators(np.sin(2 * np.pi * 5.037 * TIMES) + level * noise(), fs=100)
    mode = fit.oscillations[0]
    assert mode.frequency == pytest.approx(5.037, abs=0.01)
    assert mode.rms == pytest.approx(0.5**0.5, rel=0.06)
    assert mode.relaxation_interval[0] > 10
    assert mode.relaxation_interval[1] == np.inf


@given(st.floats(1, 45), st.booleans(), st.sampled_from([1000, 4000]))
def test_a_generator_s_pure_tone_is_one_oscillation(frequency, whole, n):
    frequency = round(frequency) if whole else frequency
    y = np.rint(30_000 * np.sin(2 * np.pi * frequency * np.arange(n) / 200 + 1))
    fit = nd.fit_oscillators(y, fs=200)
    assert fit.converged
    assert fit.oscillations[0].frequency == pytest.approx(frequency, abs=100 / n)
    assert fit.oscillations[0].rms == pytest.approx(y.std(), rel=0.02)


def test_a_gliding_frequency_is_one_wandering_rhythm():
    y = np.sin(2 * np.pi * (4 * TIMES + TIMES**2 / 120)) + 0.3 * noise()
    (mode,) = nd.fit_oscillators(y, fs=100).oscillations
    assert 4 < mode.frequency < 5
    assert mode.wandering


def test_close_lines_stay_apart():
    y = np.sin(2 * np.pi * 10 * TIMES) + 0.7 * np.sin(2 * np.pi * 10.3 * TIMES) + 0.3 * noise()
    found = [mode.frequency for mode in nd.fit_oscillators(y, fs=100).oscillations]
    assert found == pytest.approx([10, 10.3], abs=0.02)


def test_a_random_walk_is_trend():
    fit = nd.fit_oscillators(noise().cumsum(), fs=100)
    assert not fit.oscillations
    assert fit.trend > 0.5 * noise().cumsum().std()


def test_hum_is_set_apart_but_a_rhythm_at_its_frequency_is_not():
    rng, clean = np.random.default_rng(0), tremor()
    hum = 20 * np.sin(2 * np.pi * 59.95 * np.arange(6000) / 250)
    fit = nd.fit_oscillators(clean + hum, fs=250)
    assert [(line.frequency, line.rms) for line in fit.mains] == [
        pytest.approx((59.95, 14.14), rel=0.01)
    ]
    assert np.std(fit.without_mains[0].values - clean) < 0.3
    rhythm = nd.fit_oscillators(oscillator(6000, 5, 100, rng) + 0.5 * noise(1), fs=250)
    assert not rhythm.mains
    assert rhythm.oscillations[0].frequency == pytest.approx(50, abs=0.3)


@pytest.mark.parametrize("seed", range(5))
def test_harmonics_that_fold_onto_the_hum_are_not_counted_again(seed):
    rng = np.random.default_rng([seed, 1])  # tremor's own stream would tie the gaps to its noise
    fit = nd.fit_oscillators(dropouts(hum_and_trend(tremor(seed), rng), rng), fs=300)
    assert len(fit.mains) == 1
    assert fit.noise_std == pytest.approx(0.5, rel=0.08)


@pytest.mark.parametrize("seed", range(5))
def test_gaps_do_not_turn_the_mains_into_a_rhythm(seed):
    rng = np.random.default_rng([seed, 1])
    fit = nd.fit_oscillators(holes(hum_and_trend(tremor(seed), rng), rng), fs=300)
    assert [mode.frequency for mode in fit.oscillations] == pytest.approx([15], rel=0.03)
    assert [hum.rms for hum in fit.mains] == pytest.approx([30 / 2**0.5], rel=0.02)


def test_a_filter_does_not_take_the_place_of_a_quiet_rhythm_on_a_trend():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y = (
            oscillator(5000, 29, 340, rng)
            + coloured(5000, 3, rng)
            + 0.1 * rng.standard_normal(5000)
        )
        assert [m.period for m in nd.fit_oscillators(y).oscillations[:1]] == pytest.approx(
            [29], 0.03
        )


@pytest.mark.parametrize("time", [0.5, 1, 3])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_ring_down_is_not_hidden_by_the_taper(time, direction):
    ringing = np.exp(-TIMES / time) * np.cos(2 * np.pi * 5 * TIMES + 1)
    fit = nd.fit_oscillators((ringing + 0.02 * noise())[::direction], band=(2, 10), fs=100)
    (mode,) = fit.oscillations
    assert mode.frequency == pytest.approx(5, abs=0.05)
    assert mode.relaxation_time == pytest.approx(time, rel=0.2)
    assert mode.rms == pytest.approx(ringing.std(), rel=0.1)
    assert fit.band_rms == pytest.approx(ringing.std(), rel=0.1)


def test_the_noise_level_of_many_channels_has_the_error_of_all_their_samples():
    fit = nd.fit_oscillators(np.random.default_rng(0).standard_normal((4000, 9)))
    assert fit.stderr["noise_std"] / fit.noise_std == pytest.approx((2 * 36_000) ** -0.5, rel=0.15)


def test_a_long_record_of_prime_length_gives_the_whole_one_s_result():
    fit = nd.fit_oscillators(y := tremor(n=40_009))
    assert fit.oscillations[0].period == pytest.approx(20, rel=0.01)
    assert fit.denoised.shape == fit.residuals.shape == y.shape


def test_denoising_comes_near_the_hidden_signal():
    hidden = oscillator(6000, 40, 90, np.random.default_rng(5))
    assert np.std(nd.fit_oscillators(hidden + noise() + 7).denoised - 7 - hidden) < 0.33


def test_count_and_band_choose_among_the_oscillations():
    y = 2 * tremor() + oscillator(6000, 100 / 13, 100, np.random.default_rng(9))

    def frequencies(values, **options):
        return [
            mode.frequency for mode in nd.fit_oscillators(values, fs=100, **options).oscillations
        ]

    assert frequencies(y) == pytest.approx([5, 13], abs=0.15)
    assert frequencies(y, count=1) == pytest.approx([5], abs=0.15)
    assert frequencies(y, band=(8, 20)) == pytest.approx([13], abs=0.15)
    assert frequencies(y, band=(20, 30)) == []
    assert frequencies(noise(), count=2, band=(20, 30)) == pytest.approx([25, 25], abs=5)


def test_channels_share_modes_whatever_the_sensor_s_rotation():
    rng, direction = np.random.default_rng(2), np.array([0.6, 0.0, 0.8])
    axes = np.outer(oscillator(6000, 20, 100, rng), direction) + 0.3 * rng.standard_normal(
        (6000, 3)
    )
    turn = Rotation.random(random_state=1).as_matrix()
    (mode,), (turned,) = (nd.fit_oscillators(y, fs=100).oscillations for y in (axes, axes @ turn))
    assert mode.direction == pytest.approx(direction, abs=0.02)
    assert (turned.frequency, turned.rms) == pytest.approx((mode.frequency, mode.rms), rel=1e-4)
    assert abs(np.dot(turned.direction, mode.direction @ turn)) == pytest.approx(1)
    axes[1000:1500, 0] = axes[3000:3100, 2] = np.nan
    gapped = nd.fit_oscillators(axes, fs=100)
    assert gapped.oscillations[0].frequency == pytest.approx(5, abs=0.1)
    assert gapped.residuals.shape == axes.shape


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (TIMES, {}, "smooth curve"),
        (np.where(np.arange(6000) % 2, np.nan, noise()), {}, "one sample in 2"),
        (noise(), {"band": (8, 3)}, "low edge first"),
        (noise(), {"band": "alpha"}, "no band"),
        (noise(), {"count": -1}, "whole number"),
    ],
)
def test_what_can_t_be_fitted_is_named(y, options, cause):
    with pytest.raises(nd.InputError, match=cause):
        nd.fit_oscillators(y, fs=100, **options)


def test_a_weak_rhythm_shows_on_pink_noise():
    rng = np.random.default_rng(3)
    y = coloured(15_000, 1, rng) + 0.3 * oscillator(15_000, 25, 75, rng)
    assert nd.fit_oscillators(y, fs=250).oscillations[0].frequency == pytest.approx(10, abs=0.3)


def test_every_clear_tremor_is_found(data):
    listed = json.loads((data / "expected.json").read_text())
    clear = [each for each in listed if "tremordb" in each["path"] and each["peak_share"] >= 0.7]
    assert len(clear) == 15
    for each in clear:
        found = nd.analyze(nd.read(data / each["path"], fs=100))
        assert found.converged
        assert found.oscillations[0].frequency == pytest.approx(each["peak_hz"], abs=0.3)


@pytest.mark.parametrize("channel", ["EXG6", "EXG7"])
def test_alpha_is_found_under_mains_and_drift(data, channel):
    found = nd.analyze(nd.read(data / "eeg/openbci_alpha.csv")[channel])
    assert 10 < found.oscillations[0].frequency < 12
    assert found.mains[0].frequency == pytest.approx(60, abs=0.2)


def test_sunspots_and_lynx_have_their_cycles(data):
    spots = nd.read(data / "classic/sunspots_yearly.csv")["value"]
    lynx = nd.read(data / "classic/lynx.csv")["value"]
    assert 10 < nd.analyze(spots).oscillations[0].period < 11.5
    assert 9 < nd.analyze(np.log10(lynx.values)).oscillations[0].period < 10


def test_the_patient_s_three_axes_give_one_tremor_with_its_harmonic(data):
    recording = nd.read(data / "tremor/unm/820_1_10s-40s.csv")
    assert nd.analyze(recording["x"]).oscillations[0].frequency == pytest.approx(4.375, abs=0.3)
    first, second, *_ = nd.analyze(recording[["x", "y", "z"]]).oscillations
    assert (first.frequency, second.frequency) == pytest.approx((4.4, 8.8), abs=0.1)
    assert second.harmonic_of == first.frequency
    axes = np.column_stack([recording[name] for name in "xyz"])
    for seed in range(3):
        turned = nd.analyze(axes @ Rotation.random(random_state=seed).as_matrix(), fs=500)
        mode = turned.oscillations[0]
        assert (mode.frequency, mode.rms) == pytest.approx((first.frequency, first.rms), rel=0.01)


def test_a_filter_that_is_dropped_leaves_no_peak_behind():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        y = 0.5 * oscillator(3500, 42, 500, rng) + 0.8 * oscillator(3500, 6.5, 100, rng)
        y += 1.5 * coloured(3500, 2, rng) + rng.standard_normal(3500)
        assert any(abs(mode.period - 6.5) < 0.2 for mode in nd.fit_oscillators(y).oscillations)


def test_the_strongest_of_more_harmonics_than_components_are_reported():
    rng, phase = np.random.default_rng(1), 2 * np.pi * 0.01463 * np.arange(20_000)
    y = sum(np.sin(k * phase) / k for k in range(1, 25)) + 0.3 * coloured(len(phase), 2, rng)
    found = nd.fit_oscillators(y + 0.03 * rng.standard_normal(len(y))).oscillations
    assert [mode.frequency / 0.01463 for mode in found[:4]] == pytest.approx([1, 2, 3, 4], rel=1e-3)
