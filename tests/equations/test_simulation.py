import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.integrate import DOP853, solve_ivp

import noisydyn as nd
from noisydyn.equations import tableaus

DECAY = nd.System("x' = -k*x")


def test_an_oscillator_agrees_with_its_formula_at_unsorted_and_repeated_times():
    t = np.array([30.0, 1.0, 1.0, 0.0, 7.5])
    x = nd.System("x' = v; v' = -x").simulate({"x(0)": 1, "v(0)": 0}, t)
    assert x == pytest.approx(np.column_stack([np.cos(t), -np.sin(t)]), abs=1e-8)


def test_the_pair_of_order_eight_has_the_published_weights():
    for stage, expected in enumerate([*DOP853.A[1:], DOP853.B]):
        assert tableaus.WEIGHTS[tableaus.EIGHTH][stage] == pytest.approx(
            expected[: stage + 1], 1e-14
        )
    assert tableaus.ERRORS[tableaus.EIGHTH] == pytest.approx(
        np.array([DOP853.E5, DOP853.E3]), 1e-14
    )


def test_a_long_orbit_keeps_its_invariant():
    system = nd.System("x' = x - x*y; y' = x*y - 2*y")
    x, y = system.simulate({"x(0)": 0.45, "y(0)": 1.2}, 0.2 * np.arange(100_000)).T
    assert np.ptp(x + y - 2 * np.log(x) - np.log(y)) < 1e-7


def test_kinks_do_not_mislead_the_steps():
    x = nd.System("x' = abs(sin(t))").simulate({"x(0)": 0}, [0, 20 * np.pi])
    assert x[1] == pytest.approx(40, rel=1e-7)


def test_stiff_kinetics_agree_with_radau():
    def rates(t, x):
        slow, fast = 0.04 * x[0] - 1e4 * x[1] * x[2], 3e7 * x[1] ** 2
        return [-slow, slow - fast, fast]

    t = np.logspace(-4, 9, 14)
    expected = solve_ivp(rates, (0, 1e9), [1, 0, 0], "Radau", t, rtol=1e-9, atol=1e-20).y.T
    system = nd.System("a' = -k1*a + k3*b*c; b' = k1*a - k3*b*c - k2*b^2; c' = k2*b^2")
    params = {"k1": 0.04, "k2": 3e7, "k3": 1e4, "a(0)": 1, "b(0)": 0, "c(0)": 0}
    assert system.simulate(params, t, t0=0) == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_stiff_system_follows_its_forcing():
    t = np.linspace(0, 10, 11)
    x = nd.System("x' = -1e8*(x - sin(t)) + cos(t)").simulate({"x(0)": 0}, t)
    assert x == pytest.approx(np.sin(t), abs=1e-7)


def test_a_narrow_pulse_is_never_stepped_over():
    system = nd.System("x' = 1e6*pulse(t, at, at + 1e-6) + step(t - 90)")
    assert system.simulate({"at": 33.3, "x(0)": 0}, [0, 100])[1] == pytest.approx(11, rel=1e-7)


def test_inputs_are_lines_that_jump_at_a_repeated_time():
    u = ([2, 4, 4, 5], [0, 2, -1, -1])
    x = nd.System("x' = u", inputs="u").simulate({"x(0)": 0}, [0, 3, 10], inputs={"u": u})
    assert x == pytest.approx([0, 0.5, -4])


def test_a_sample_at_a_dose_sees_it():
    x = DECAY.simulate({"k": 1, "x(0)": 0}, [0, 1, 2], doses={"x": [(0, 1), (0.5, 2), (2, 4)]})
    assert x == pytest.approx([1, np.exp(-1) + 2 * np.exp(-0.5), np.exp(-2) + 2 * np.exp(-1.5) + 4])


def test_counts_cover_one_interval_each():
    system, params = nd.System("x' = -x", observe="accumulate(x)"), {"x(0)": 1}
    assert system.simulate(params, [1, 2, 3]) == pytest.approx(-np.diff(np.exp([0, -1, -2, -3])))
    assert system.simulate(params, [2, 3], t0=0) == pytest.approx(-np.diff(np.exp([-1, -2, -3])))
    uneven = system.simulate(params, [2, 3, 7], t0=0)
    assert uneven == pytest.approx(-np.diff(np.exp([0, -2, -3, -7])))


def test_one_long_interval_is_run_in_batches():
    x = nd.System("x' = v; v' = -x").simulate({"x(0)": 1, "v(0)": 0}, [0, 4e4])
    assert x[1] == pytest.approx([np.cos(4e4), -np.sin(4e4)], abs=1e-5)


def test_a_blow_up_is_reported_with_its_time():
    with pytest.raises(nd.InputError, match=r"blows up .* near t = 1\."):
        nd.System("x' = x^2").simulate({"x(0)": 1}, [0, 2])


def test_a_missing_constant_is_named():
    with pytest.raises(nd.InputError, match=r"no value for x\(0\)"):
        DECAY.simulate({"k": 1}, [0, 1])


def run_elsewhere(cache):
    code = (
        "import sys, noisydyn as nd\n"
        "x = nd.System('dx/dt = -x').simulate({'x(0)': 1}, [0, 1])\n"
        "print(round(x[1], 6), 'sympy' in sys.modules)"
    )
    environment = os.environ | {"NOISYDYN_CACHE": str(cache)}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()


def test_a_second_process_takes_the_code_from_the_cache(tmp_path):
    assert run_elsewhere(tmp_path) == ["0.367879", "True"]
    assert run_elsewhere(tmp_path) == ["0.367879", "False"]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NOISYDYN_CACHE", str(tmp_path / "file"))
    assert nd.System("x' = 0.123").simulate({"x(0)": 0}, [0, 1])[1] == pytest.approx(0.123)
