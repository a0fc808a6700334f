"""Noise that is correlated in time, and dates as inputs."""

import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import linalg, signal
from statsmodels.tsa.arima.model import ARIMA

import confsets as cs
from confsets_delta.noise import timeline
from confsets_delta.noise.serial import SerialNoise
from samples import covers, table

FIT = cs.KernelModel.from_formula
AT = np.linspace(0.05, 0.95, 10)


def autoregressive(rng, shape, correlation):
    innovations = rng.normal(size=shape)
    innovations[..., 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], innovations).ravel()


def series(n=300, correlation=0.6, seed=0):
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, n)
    data = pd.DataFrame({"t": t, "date": pd.date_range("2020-01-01", periods=n)})
    data["x"] = autoregressive(rng, n, 0.8)
    return data.assign(y=np.sin(5 * t) + 0.4 * autoregressive(rng, n, correlation))


def correlation_of(res):
    found = re.search(r"serial correlation of (\S+)", " ".join(res.summary().notes))
    return float(found[1]) if found else 0.0


def test_a_lines_correlation_and_error_are_those_of_ar1_noise():
    data = series(3000).assign(y=lambda d: d.y - np.sin(5 * d.t) + d.x)
    res = FIT("y ~ x", data, kernel="linear").fit(time="date")
    peer = ARIMA(data.y, data.x, order=(1, 0, 0)).fit().params
    assert correlation_of(res) == pytest.approx(peer["ar.L1"], abs=0.015)
    weights = np.linalg.pinv(np.c_[np.ones(3000), data.x])[1]
    noise = peer.sigma2 / (1 - peer["ar.L1"] ** 2) * peer["ar.L1"] ** np.arange(3000)
    assert res.bse.item() ** 2 == pytest.approx(
        weights @ linalg.matmul_toeplitz(noise, weights), rel=0.1
    )


def test_an_even_grid_is_taken_for_a_series_unless_that_is_ruled_out():
    def trial(rng):
        model = FIT("y ~ t", series(200, seed=rng))
        fits = {"default": model.fit(), "ruled out": model.fit(time=False)}
        bounds = {k: res.get_prediction(AT).conf_int() for k, res in fits.items()}
        return {k: covers(found, np.sin(5 * AT)).mean() for k, found in bounds.items()}

    rates = cs.coverage_study(trial, 40, rng=0)["mean"]
    assert rates["default"] > 0.9 and rates["ruled out"] < 0.8


def test_independent_noise_and_fine_detail_are_no_correlation():
    data = series(2000, 0.0)
    model = FIT("y ~ t", data)
    assert "No serial correlation was found along t." in model.fit().summary().notes
    np.testing.assert_array_equal(table(model.fit()), table(model.fit(time=False)))
    res = FIT("y ~ t", data.assign(y=data.y + np.sin(200 * data.t))).fit()
    assert np.abs(res.predict() - np.sin(5 * data.t) - np.sin(200 * data.t)).mean() < 0.1


@pytest.mark.parametrize("nugget", [0.0, 0.4])
def test_innovations_whiten_the_stated_covariance(nugget):
    rng = np.random.default_rng(0)
    gaps, uneven = np.r_[np.inf, rng.integers(1, 4, 11)], rng.uniform(0.5, 2, 12)
    gaps[7] = np.inf
    line = timeline.Timeline("t", np.arange(12), gaps, 1.0, tied=False)
    serial = SerialNoise(line, uneven, 0.7, nugget, shared=1.5)
    times, scales = np.cumsum(np.minimum(gaps, 1e3)), uneven ** (0.7 / 2)
    lasting = np.outer(scales, scales) * 0.7 ** abs(times[:, None] - times)
    covariance = 1.5 * ((1 - nugget) * lasting + nugget * np.eye(12))
    whiten = serial.innovations(np.eye(12))
    np.testing.assert_allclose(whiten @ covariance @ whiten.T, np.diag(serial.variances), atol=1e-9)
    np.testing.assert_allclose(serial.innovation_weights(whiten.T.copy()), np.eye(12), atol=1e-9)


@pytest.mark.parametrize("kind", ["drift under white noise", "counts", "jump"])
def test_intervals_cover_beyond_plain_ar1_noise(kind):
    t = np.linspace(0, 1, 400)
    truth = (lambda t: t + 4 * (t > 0.52)) if kind == "jump" else (lambda t: 2 + np.sin(5 * t))

    def trial(rng):
        slow = autoregressive(rng, 400, 0.4 if kind == "jump" else 0.8)
        y = {
            "drift under white noise": truth(t) + slow + rng.normal(size=400),
            "counts": rng.poisson(truth(t) * np.exp(0.5 * slow - 0.125)),
            "jump": truth(t) + slow,
        }[kind]
        res = cs.KernelModel(y, t, "poisson" if kind == "counts" else "squared").fit()
        found = res.get_prediction(AT).conf_int()
        return {"covered": covers(found, truth(AT)).mean(), "breaks": len(res.breaks)}

    rates = cs.coverage_study(trial, 25, rng=0)["mean"]
    assert rates["covered"] > 0.88
    assert rates["breaks"] == pytest.approx(int(kind == "jump"), abs=0.15)


def test_a_season_is_named_and_is_no_correlation():
    data = series(600, 0.0).assign(date=pd.date_range("1970-01-01", periods=600, freq="MS"))
    data["y"] += np.sin(2 * np.pi * data.date.dt.month / 12)
    res = FIT("y ~ date", data).fit()
    days = re.search(r"cycle of about (\d+) days in date", " ".join(res.summary().notes))
    assert int(days[1]) == pytest.approx(365.25, rel=0.02) and correlation_of(res) < 0.15
    assert covers(res.get_prediction(data).conf_int(), np.sin(5 * data.t)).mean() > 0.9
    notes = FIT("y ~ s(date) + s(date, period=365.25)", data).fit().summary().notes
    assert "cycle" not in " ".join(notes)


def test_zeros_before_a_launch_are_no_correlation():
    t = np.linspace(0, 1, 300)
    for rng in np.random.default_rng(0).spawn(4):
        res = cs.KernelModel(rng.gamma(rng.poisson(2 * (t > 0.5)), 2.5), t, "tweedie").fit()
        assert correlation_of(res) < 0.2
        assert np.diff(res.get_prediction([0.75]).conf_int()).item() < 3


def test_the_order_is_that_of_the_date_along_which_residuals_agree():
    data = series().assign(born=lambda d: np.random.default_rng(1).permutation(d.date))
    notes = FIT("y ~ s(born) + s(date)", data).fit().summary().notes
    assert "at a gap of 1 day in date" in " ".join(notes)


def test_weighted_rows_in_a_series_are_the_rows_written_out():
    data = series(150).assign(w=np.arange(150) % 3 + 1)
    weighted = FIT("y ~ date", data, freq_weights="w").fit()
    written = FIT("y ~ date", data.loc[data.index.repeat(data.w)]).fit()
    np.testing.assert_allclose(table(weighted), table(written), rtol=1e-3)
    assert correlation_of(weighted) == pytest.approx(0.6, abs=0.2)


def test_the_rows_order_and_missing_times_do_not_matter():
    data = series(600)
    res = FIT("y ~ t", data).fit()
    np.testing.assert_allclose(
        table(FIT("y ~ t", data.sample(frac=1, random_state=0)).fit()), table(res), 1e-5
    )
    assert correlation_of(
        FIT("y ~ date", data.sample(frac=0.6, random_state=0)).fit()
    ) == pytest.approx(0.6, abs=0.1)


def test_a_long_series_is_taken_in_batches(monkeypatch):
    model = FIT("y ~ t", series(4000))
    whole = model.fit().get_prediction(AT).se_mean
    monkeypatch.setattr(timeline, "MAX_TIMES", 500)
    assert np.mean(model.fit().get_prediction(AT).se_mean / whole) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(
    ("formula", "options", "units"),
    [
        ("y ~ s(t) + g", {"groups": "g", "time": "t"}, 3),
        ("y ~ s(t) + g", {"groups": "g"}, 12),
        ("y ~ s(t)", {"time": "t"}, 0),
    ],
)
def test_several_series_and_rows_that_share_a_time(formula, options, units):
    def trial(rng):
        data = pd.DataFrame({"t": np.tile(np.linspace(0, 1, 80), units or 4)})
        data["g"] = np.repeat(list("abcdefghijkl")[: units or 4], 80)
        noise = autoregressive(rng, (units or 1, 80), 0.6)
        noise = noise if units else np.tile(noise, 4) + rng.normal(size=320)
        res = FIT(formula, data.assign(y=np.sin(5 * data.t) + 0.4 * noise)).fit(**options)
        found = res.get_prediction({"t": AT, "g": "a"}).conf_int()
        return {"covered": covers(found, np.sin(5 * AT)).mean(), "length": np.diff(found).mean()}

    rates = cs.coverage_study(trial, 25, rng=0)["mean"]
    assert rates["covered"] > 0.88 and rates["length"] < 1.1


@pytest.mark.parametrize(
    "saved",
    [
        lambda d: d,
        lambda d: d.dt.date,
        lambda d: d.dt.to_period("D"),
        lambda d: d.dt.tz_localize("Asia/Tokyo"),
        lambda d: d.astype("datetime64[s]"),
        lambda d: pd.Series(
            pd.arrays.ArrowExtensionArray(pl.Series(d.dt.date.tolist()).to_arrow())
        ),
    ],
)
def test_dates_are_days_however_they_are_saved(saved):
    data = series(120)
    days = FIT("y ~ day", data.assign(day=np.arange(120))).fit()
    data["date"] = saved(data.date)
    res = FIT("y ~ date", data).fit()
    np.testing.assert_allclose(table(res), table(days), rtol=1e-4)
    np.testing.assert_allclose(res.predict(data[5:6]), days.predict([5]), rtol=1e-5)
    np.testing.assert_allclose(res.predict(["2020-01-06"]), days.predict([5]), rtol=1e-5)


def test_results_show_dates():
    data = series().assign(y=lambda d: d.y + 4 * (d.date >= "2020-08-01"))
    res = FIT("y ~ s(date) + x", pl.from_pandas(data)).fit()
    assert (
        res.curve("date").summary_frame().index[[0, -1]].equals(pd.Index(data.date.iloc[[0, -1]]))
    )
    assert res.curve("x").held["date"].date() == datetime.date(2020, 5, 29)
    assert res.breaks.lower[0] < pd.Timestamp("2020-07-31 12:00") < res.breaks.upper[0]
    assert "at 2020-07-31" in res.summary().notes[0]
    crossing = res.inverse(2.0, along="date")
    assert crossing.estimate.date() == datetime.date(2020, 7, 31)
    assert crossing.contains("2020-07-31 12:00") and not crossing.contains("2020-01-15")
    ax = res.partial_dependence("date", ["2020-02-01", "2020-09-01"]).plot()
    ax.figure.canvas.draw()
    assert "Mar" in [label.get_text() for label in ax.get_xticklabels()]
    with pytest.raises(cs.DataError, match="'date' held dates"):
        res.predict({"date": [2020], "x": [0]})


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({"penalty": 1e-3}, {"time": "t"}, "Leave out the penalty"),
        ({}, {"time": "t", "cov_type": "plugin"}, "no time="),
        ({}, {"time": True}, "column of the times"),
        ({}, {"time": np.ones(300)}, "one value"),
        ({}, {"time": "tt"}, "no column 'tt'"),
    ],
)
def test_a_time_that_cannot_be_used_is_refused(model, options, message):
    with pytest.raises(cs.ConfsetsError, match=message):
        FIT("y ~ x", series(), **model).fit(**options)
