import numpy as np
import pytest
from scipy import integrate, special, stats

import noisydyn as nd

GRID = np.linspace(-6, 6, 601)


def linear(noise_std=0.0, fs=5.0, **options):
    """An Ornstein–Uhlenbeck process with rate 1 and variance 1."""
    return nd.langevin.Langevin(GRID, -GRID, 1 + 0 * GRID, fs, noise_std, **options)


def wells():
    x = GRID / 2
    return nd.langevin.Langevin(x, x - x**3, 0.25 + 0.1 * x**2, fs=10)


def test_density_potential_and_fixed_points():
    at = np.linspace(-2, 2, 9)
    np.testing.assert_allclose(linear().stationary_density(at), stats.norm.pdf(at), rtol=1e-3)
    np.testing.assert_allclose(wells().potential(at), (at**2 - 1) ** 2 / 4, atol=1e-3)
    expected = [(-1, True, -2), (0, False, 1), (1, True, -2)]
    np.testing.assert_allclose([p[:3] for p in wells().fixed_points], expected, atol=0.03)


def test_escape_time_matches_the_closed_form():
    expected = integrate.quad(lambda x: special.ndtr(x) / stats.norm.pdf(x), 0, 2)[0]
    assert linear().escape_time(0, 2) == pytest.approx(expected, rel=1e-3)
    assert linear().escape_time(0, -2) == pytest.approx(expected, rel=1e-3)
    assert linear().escape_time(1, 1) == 0


def test_simulation_has_the_stationary_density_and_the_escape_time():
    model = wells()
    path = model.simulate(400_000, seed=1)
    counts, edges = np.histogram(path, 30, (-2, 2), density=True)
    np.testing.assert_allclose(
        counts, model.stationary_density((edges[1:] + edges[:-1]) / 2), atol=0.02
    )
    sides = np.sign(path[abs(path) > 0.9])  # sampling misses brief visits, so ask for a little less
    assert 40_000 / np.count_nonzero(np.diff(sides)) == pytest.approx(
        model.escape_time(-1, 1), rel=0.1
    )
    assert np.array_equal(model.simulate(9, seed=3), model.simulate(9, seed=3))
    assert model.simulate(1, start=2.5)[0] > 1


def test_log_densities_are_the_exact_or_the_euler_transition():
    y, pole = linear().simulate(3000), np.exp(-0.2)
    exact = stats.norm.logpdf(y[1:], pole * y[:-1], np.sqrt(1 - pole**2))
    assert np.mean(abs(linear().log_densities(y)[1:] - exact)) < 0.01
    euler = stats.norm.logpdf(y[1:], 0.8 * y[:-1], np.sqrt(0.4))
    np.testing.assert_allclose(linear(exact=False).log_densities(y), np.append(np.nan, euler))


@pytest.mark.parametrize("noise", [0.0, 0.05, 0.7])
def test_forecast_and_smoother_match_a_dense_gaussian(noise):
    model = linear(noise)
    y = model.simulate(80)
    y[[40, 79]] = np.nan
    seen = np.flatnonzero(~np.isnan(y))
    prior = np.exp(-0.2 * abs(np.arange(85) - np.arange(85)[:, None]))
    gain = prior[:, seen] @ np.linalg.inv(prior[np.ix_(seen, seen)] + noise**2 * np.eye(78))
    mean, spread = gain @ y[seen], np.diag(prior - gain @ prior[seen])[80:] + noise**2
    forecast = model.forecast(y, 5)
    np.testing.assert_allclose(forecast.mean, mean[80:], atol=0.06)
    np.testing.assert_allclose(forecast.std, np.sqrt(spread), rtol=0.05)
    np.testing.assert_allclose(model.smooth(y)[15:], mean[15:80], atol=0.02)


def test_spectrum_is_that_of_an_autoregression_in_noise():
    f, pole = np.linspace(0, 2.5, 20), np.exp(-0.2)
    expected = (1 - pole**2) / abs(1 - pole * np.exp(-2j * np.pi * f / 5)) ** 2 + 0.09
    np.testing.assert_allclose(linear(0.3).spectrum(f), 2 * expected / 5, rtol=0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda: nd.langevin.Langevin([0, 1], [0], [1, 1]),
        lambda: nd.langevin.Langevin([1, 0], [0, 0], [1, 1]),
        lambda: nd.langevin.Langevin([0, 1], [0, 0], [0, 0]).simulate(5),
        lambda: linear().simulate(0),
        lambda: linear().simulate(5, start=7),
        lambda: linear().forecast([np.nan], 1),
    ],
)
def test_bad_input(call):
    with pytest.raises(nd.InputError):
        call()


@pytest.mark.parametrize("options", [{"n": 10, "seed": -1}, {"n": 10, "seed": "a"}, {"n": 10**12}])
def test_a_simulation_refuses_what_the_other_families_refuse(options):
    with pytest.raises(nd.InputError, match="Give a whole number"):
        linear().simulate(**options)
