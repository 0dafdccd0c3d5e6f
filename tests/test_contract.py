"""What every fit promises, whatever its family."""

import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy.signal import lfilter

import noisydyn as nd

RNG = np.random.default_rng(0)
STEPS = np.arange(400)


def noisy(clean, level):
    """Whole numbers, so that every container holds them exactly."""
    return np.rint(1000 * (clean / clean.std() + level * RNG.standard_normal(len(clean))))


RINGING = noisy(lfilter([1], [1, -1.7, 0.9], RNG.standard_normal(400)), 0.3)
RELAXING = noisy(lfilter([1], [1, -0.9], RNG.standard_normal(400)), 0.0)
DECAYING = noisy(np.exp(-STEPS / 200) * np.cos(0.3 * STEPS), 0.2)
CHAOTIC = noisy(nd.example("henon").values[:400], 0.0)


def fit_ode(y, **options):
    system = nd.System("x' = v; v' = -k*x - d*v", observe="x")
    return nd.fit_ode(system, y, guess={"k": 0.08, "d": 0.02}, **options)


def fit_sde(y, **options):
    system = nd.System("x' = -k*x", observe="x", process_noise={"x": "sigma"})
    return nd.fit_sde(system, y, guess={"k": 0.2, "sigma": 300}, method="ekf", **options)


FITS = {
    "ar": (nd.fit_ar, RINGING),
    "arma": (partial(nd.fit_arma, order=(2, 1)), RINGING),
    "state_space": (partial(nd.fit_state_space, order=2), RINGING),
    "state_space_em": (partial(nd.fit_state_space, order=2, method="em"), RINGING),
    "oscillators": (nd.fit_oscillators, RINGING),
    "damped_sinusoids": (nd.fit_damped_sinusoids, DECAYING),
    "drift_diffusion": (nd.fit_drift_diffusion, RELAXING),
    "drift_diffusion_kernel": (partial(nd.fit_drift_diffusion, method="kernel"), RELAXING),
    "expar": (partial(nd.fit_expar, order=2), RINGING),
    "map": (partial(nd.fit_map, order=2, degree=2), CHAOTIC),
    "map_unpruned": (partial(nd.fit_map, order=2, degree=2, prune=False), CHAOTIC),
    "map_rbf": (partial(nd.fit_map, order=2, basis="rbf", method="least_squares"), CHAOTIC),
    "map_local_linear": (partial(nd.fit_map, order=2, basis="local_linear"), CHAOTIC),
    "ode": (fit_ode, DECAYING),
    "sde": (fit_sde, RELAXING),
}
# Equations fix the data's offset and unit themselves, and which monomials vanish depends on both.
FREE_OF_UNITS = [name for name in FITS if name not in ("ode", "sde", "map")]
every_fit = pytest.mark.parametrize("name", FITS)


@cache
def fitted(name):
    fit, y = FITS[name]
    return fit(y)


def same(first, second):
    return first.params == pytest.approx(second.params, rel=1e-9, nan_ok=True)


@every_fit
def test_a_fit_has_the_common_members(name):
    fit = fitted(name)
    assert fit.converged is True
    assert set(fit.stderr) == set(fit.params)
    assert np.isfinite([fit.log_likelihood, fit.aic, fit.bic]).all()
    assert fit.residuals.shape == (400,)
    assert 0 <= fit.diagnostics["whiteness_p"] <= 1
    assert fit.title in fit.summary()
    assert "<table>" in fit._repr_html_()
    assert json.loads(json.dumps(fit.to_dict(), allow_nan=False))["converged"] is True
    assert fit.plot().axes
    pyplot.close("all")
    assert 0 < fit.check_feature(np.nanstd, simulations=9).p <= 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.converged = False
    with pytest.raises(TypeError):
        fit.params["new"] = 1.0


@every_fit
def test_containers_give_the_same_fit(name):
    fit, y = FITS[name]
    frozen = y.copy()
    frozen.flags.writeable = False
    strided, whole = np.repeat(y, 2)[::2], y.astype(np.int16)
    for data in list(y), whole, y.astype("f4"), pd.Series(y), strided, frozen, nd.Signal(y):
        assert same(fit(data), fitted(name))


@every_fit
def test_nan_and_masks_mark_the_same_gaps(name):
    fit, y = FITS[name]
    missing = (STEPS % 97 == 50) | (STEPS // 10 == 20)
    gapped = fit(np.where(missing, np.nan, y))
    assert gapped.converged
    assert np.isnan(gapped.residuals[missing]).all()
    assert same(fit(np.ma.array(y, mask=missing)), gapped)
    assert same(fit(pd.Series(y, dtype="Int64").mask(missing)), gapped)


@pytest.mark.parametrize(
    "call", [*(fit for fit, _ in FITS.values()), nd.analyze], ids=[*FITS, "analyze"]
)
@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        ([], {}, "empty"),
        (np.ones(400), {}, "constant"),
        ([1.0, 2.0], {}, "too short"),
        (np.full(400, np.nan), {}, "too short"),
        (np.append(RINGING, np.inf), {}, "infinite"),
        (RINGING * 1j, {}, "real numbers"),
        (["a", "b"] * 200, {}, "real numbers"),
        (None, {}, "real numbers"),
        (RINGING, {"fs": 0}, "above zero"),
        (RINGING, {"fs": 1, "dt": 1}, "only one"),
    ],
)
def test_bad_input_is_refused_in_the_same_words(call, y, options, cause):
    with pytest.raises(nd.InputError, match=cause):
        call(y, **options)


@every_fit
def test_the_caller_s_array_and_the_fit_leave_each_other_alone(name):
    fit, y = FITS[name]
    own = y.copy()
    result = fit(own)
    np.testing.assert_array_equal(own, y)
    own[:] = 0
    np.testing.assert_allclose(result.residuals, fitted(name).residuals)


@pytest.mark.parametrize("name", FREE_OF_UNITS)
@settings(max_examples=4)
@given(log_scale=st.floats(-9, 6), offset=st.floats(-1e6, 1e6), log_rate=st.floats(-3, 1))
def test_units_and_offset_change_nothing(name, log_scale, offset, log_rate):
    (fit, y), plain, scale = FITS[name], fitted(name), 10**log_scale
    other = fit((y + offset) * scale, fs=10**log_rate)
    np.testing.assert_allclose(other.residuals / scale, plain.residuals, atol=2e-3 * y.std())
    shift = other.observations * np.log(scale)
    assert other.log_likelihood + shift == pytest.approx(plain.log_likelihood, abs=0.05)


@every_fit
def test_a_fit_survives_saving_and_pickling(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit.json")
    for copy in nd.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit)):
        assert type(copy) is type(fit)
        assert copy.to_dict() == fit.to_dict()
        assert copy.summary() == fit.summary()
        np.testing.assert_array_equal(copy.residuals, fit.residuals)


def test_fits_in_threads_give_the_same_answers():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda name: FITS[name][0](FITS[name][1]), [*FITS, *FITS]))
    assert all(map(same, results, map(fitted, [*FITS, *FITS])))
