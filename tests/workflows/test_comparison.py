import numpy as np
import pytest
from scipy.stats import norm

import noisydyn as nd


@pytest.fixture(scope="module")
def henon():
    return nd.example("henon")


def test_models_are_scored_on_the_samples_that_all_predict(henon):
    y = henon.values
    fits = {"AR": nd.fit_ar(y, 1), "map": nd.fit_map(y, 4, degree=2, method="least_squares")}
    table = nd.compare(fits)
    p = fits["AR"].params
    expected = norm.logpdf(
        y[4:], p["mean"] + p["a1"] * (y[3:-1] - p["mean"]), p["process_noise_std"]
    ).sum()
    assert table.index.tolist() == ["map", "AR"]
    assert table["samples"].tolist() == [1996, 1996]
    assert table.loc["AR", "log_likelihood"] == pytest.approx(expected)
    assert table.loc["AR", "bic"] == pytest.approx(3 * np.log(1996) - 2 * expected)


def test_held_out_samples_are_never_fitted(henon):
    table = nd.compare([nd.fit_ar(henon, 2), nd.fit_ar(henon, 200)], held_out=0.7)
    early = nd.fit_ar(henon[:600], 200).model
    assert table.index.tolist() == ["Autoregression, order 2", "Autoregression, order 200"]
    assert table["log_likelihood"].iloc[1] == pytest.approx(early.log_densities(henon)[600:].sum())
    assert table["difference"].iloc[1] < -3 * table["difference_stderr"].iloc[1]
    assert "bic" not in table


def test_every_family_is_fitted_again():
    signal = nd.example("van-der-pol")[:500]
    system = nd.System("x' = v; v' = mu*(1 - x**2)*v - x", observe="x", process_noise={"v": "s"})
    fits = [
        nd.analyze(signal),
        nd.fit_arma(signal, (2, 1)),
        nd.fit_state_space(signal, 2),
        nd.fit_damped_sinusoids(signal, 1),
        nd.fit_drift_diffusion(signal, "kernel"),
        nd.fit_expar(signal, 2),
        nd.fit_map(signal, 2),
        nd.fit_sde(system, signal, guess={"mu": 2, "s": 1}, method="ukf"),
    ]
    table = nd.compare(fits, held_out=0.3)
    assert table["error"].isna().all()
    assert table["difference"].filter(like="Stochastic").item() > (
        table["difference"].filter(like="State space").item()
    )


def test_new_data_can_be_scored_and_twins_get_distinct_names(henon):
    other = nd.example("henon", seed=1)
    fits = [nd.fit_ar(henon, 2), nd.fit_ar(3 * other.values, 2)]
    assert nd.compare(fits, held_out=other[:500]).index[0] == "Autoregression, order 2 #1"
    with pytest.raises(nd.InputError, match="different data"):
        nd.compare(fits)


def test_the_standard_error_of_a_difference_is_its_scatter_over_records():
    tremor = [nd.example("tremor", seed=seed)[:2000] for seed in range(41)]
    fits = {"good": nd.fit_state_space(tremor[0], 2), "poor": nd.fit_ar(tremor[0], 4)}
    rows = [nd.compare(fits, held_out=each).loc["poor"] for each in tremor[1:]]
    stated = np.mean([row["difference_stderr"] for row in rows])
    assert stated == pytest.approx(np.std([row["difference"] for row in rows]), rel=0.35)


def test_bad_calls_are_refused(henon):
    fit = nd.fit_ar(henon, 2)
    for fits in ([], fit, [fit.model]):
        with pytest.raises(nd.InputError, match="no fits"):
            nd.compare(fits)
    with pytest.raises(nd.InputError, match="share"):
        nd.compare([fit], held_out=30)
