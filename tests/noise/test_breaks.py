"""Kinks and jumps: found where they are and nowhere else, and allowed for in the intervals."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, special

import confsets as cs
from confsets_delta.additive import break_posterior, break_rows
from samples import covers

FIT = cs.KernelModel.from_formula


def rows(n=600, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"x": rng.random(n), "z": rng.random(n), "e": rng.normal(size=n), "u": rng.random(n)}
    return pd.DataFrame(columns).assign(g=np.where(np.arange(n) % 2, "a", "b"))


def test_the_posterior_is_that_of_each_models_marginal_likelihood():
    t, places = np.linspace(0, 1, 30), np.array([0.3, 0.5, 0.7])
    z = 9 * np.maximum(t - 0.5, 0) + np.random.default_rng(0).normal(size=30)
    line, curve = np.vander(t, 2), np.cos(np.pi * np.outer(t, [1, 2, 3, 4])) / [1, 4, 9, 16]
    shapes = np.c_[np.maximum(t[:, None] - places, 0), t[:, None] > places]
    bins = break_rows.Bins(places, places, places, np.ones(30), z, line, curve, shapes)
    scale = break_posterior.SizePrior(30, 30, np.repeat([12, 1], 3), linked=False)
    found = break_posterior.Posterior.of(bins, line, np.full(6, 1 / 6), scale)

    free = linalg.null_space(line.T).T
    z, kernel, shapes = free @ z, free @ curve @ curve.T @ free.T, free @ shapes
    typical, variances = (kernel**2).sum() / np.trace(kernel), scale.variances(z @ z)

    def evidence(extra):
        total = 0
        for signal in break_posterior.SIGNALS[:15]:
            covariance = np.eye(28) + signal / typical * kernel + extra
            deviance = z @ np.linalg.solve(covariance, z) + np.linalg.slogdet(covariance)[1]
            total += np.exp(-(deviance + 1 / signal) / 2)
        return total

    each = np.array(
        [evidence(v * np.outer(h, h)) for h, v in zip(shapes.T, variances, strict=True)]
    )
    np.testing.assert_allclose(found.probabilities, each / 6 / (each.mean() + evidence(0)), 1e-4)


@pytest.mark.parametrize(
    ("formula", "term", "response", "n"),
    [
        ("y ~ x", "x", "2 * jump", 600),
        ("y ~ x", "x", "2 * jump", 30_000),
        ("y ~ x + z", "x", "2 * jump + sin(4 * z)", 600),
        ("y ~ g + s(x)", "s(x)", "2 * jump + (g == 'a')", 600),
        ("y ~ s(x, by=g)", "s(x, by=g)[b]", "2 * jump * (g == 'b')", 600),
        ("y ~ s(x, by=z)", "s(x, by=z)", "2 * jump * z", 600),
        ("y ~ s(x, kernel='gaussian')", "s(x, kernel='gaussian')", "2 * jump + sin(4 * x)", 600),
        ("y ~ s(x, period=1)", "s(x, period=1)", "2 * (jump - x)", 600),
    ],
)
def test_a_jump_is_found_in_every_kind_of_term(formula, term, response, n):
    data = rows(n).eval("jump = 1.0 * (x > 0.43)", engine="python")
    data["truth"] = data.eval(response, engine="python")
    res = FIT(formula, data.assign(y=data.truth + 0.3 * data.e)).fit()
    [found] = res.breaks.itertuples()
    assert (found.term, found.kind) == (term, "jump") and found.size == pytest.approx(2, abs=0.3)
    assert found.lower < 0.43 < found.upper < found.lower + 15 / n
    assert np.abs(res.predict() - data.truth).mean() < 0.06
    assert f"jump in {term} at 0.4" in " ".join(res.summary().notes)
    assert np.diff(res.term(term, [0.4, 0.46]).params) == pytest.approx(2, abs=0.35)


def test_a_kink_in_the_log_odds_and_two_jumps_are_found():
    data = rows(6000)
    [kink] = (
        FIT("I(u < p) ~ x", data.assign(p=special.expit(2 - 12 * abs(data.x - 0.5))))
        .fit()
        .breaks.itertuples()
    )
    assert kink.kind == "kink" and kink.lower < 0.5 < kink.upper
    assert kink.size == pytest.approx(-24, rel=0.25)
    box = FIT("y ~ x", data[:400].assign(y=3 * data.x.between(0.3, 0.6) + data.e)).fit().breaks
    np.testing.assert_allclose(box[["place", "size"]], [[0.3, 3], [0.6, -3]], rtol=0.2)


@pytest.mark.parametrize(
    ("truth", "n", "at"),
    [(lambda x: 20 * np.maximum(x - 0.6, 0), 300, 0.6), (lambda x: 3.3 * (x > 0.52), 400, 0.523)],
)
def test_intervals_cover_at_a_break(truth, n, at):
    grid = np.append(at, np.linspace(0.05, 0.95, 19))

    def trial(rng):
        x = rng.random(n)
        found = cs.KernelModel(truth(x) + rng.normal(size=n), x).fit(rng=0).get_prediction(grid)
        band = covers(found.conf_int(simultaneous=True), truth(grid)).all()
        return {"there": covers(found.conf_int(), truth(grid))[0], "band": band}

    assert (cs.coverage_study(trial, 60, rng=0)["mean"] > 0.8).all()


@pytest.mark.parametrize(
    "response", ["sin(6 * x) + 0.2 * e", "x + e * (0.1 + 2 * (x > 0.7))", "x + e / sqrt(u)"]
)
def test_a_peak_a_noisy_stretch_and_outliers_are_no_breaks(response):
    found = [
        FIT("y ~ x", rows(300, seed).eval(f"y = {response}")).fit().breaks for seed in range(20)
    ]
    assert sum(map(len, found)) <= 1


def test_a_jump_counts_in_the_average_slope_and_not_in_the_slope_at_a_point():
    data = rows(4000)
    res = FIT("y ~ x", data.assign(y=data.x + (data.x > 0.52) + 0.1 * data.e)).fit()
    assert res.contains([2.0]) and res.bse.item() < 0.15
    grid = np.append(np.linspace(0.1, 0.9, 400), res.breaks.place)
    np.testing.assert_allclose(res.curve(grid=grid, derivative=True).params, 1, atol=0.15)
    labels = FIT("I(u < 0.05 + 0.9 * (x > 0.52)) ~ x", data).fit()
    assert labels.contains([0.9]) and labels.bse.item() < 0.15


def test_the_summary_gives_a_breaks_place_to_enough_digits():
    data = rows().assign(x=lambda d: 2000 + d.x, y=lambda d: 5 * (d.x > 2000.5) + d.e)
    res = FIT("y ~ x", data).fit()
    shown = re.search(r"95%: (\S+) to (\S+)\)", res.summary().notes[0]).groups()
    lower, upper = res.breaks.loc[0, ["lower", "upper"]]
    np.testing.assert_allclose(np.float64(shown), [lower, upper], rtol=0, atol=(upper - lower) / 10)
