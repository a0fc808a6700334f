"""A sum of terms against its equations in docs/methods/kernel.md, and its short cuts against it."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats

import confsets as cs
from confsets_delta.terms import blocks, rows
from confsets_delta.terms.gridded import Gridded
from confsets_delta.terms.products import Multiplied, Tabulated
from samples import panel, table

FIT = cs.KernelModel.from_formula


def matern(a, b, width):
    s = np.sqrt(3) * np.abs(np.subtract.outer(a, b)) / width
    return (1 + s) * np.exp(-s)


def test_the_fit_and_its_covariance_are_those_of_reml_with_n_by_n_matrices():
    data = panel(12, 10).assign(x=lambda d: d.x.round().clip(-3, 3), z=lambda d: (3 * d.z).round())
    res = FIT("y ~ treat + s(x) + s(z) + re(unit)", data).fit()
    y, n = data.y.to_numpy(), len(data)
    lines = np.column_stack([np.ones(n), data.treat, data.x, data.z])
    kernels = [matern(x, x, 3 * np.ptp(x)) for x in (data.x.to_numpy(), data.z.to_numpy())]
    kernels.append(np.equal.outer(*[data.unit.factorize()[0]] * 2) * 1.0)
    free = linalg.null_space(lines.T)
    left = [free.T @ kernel @ free for kernel in kernels]
    typical = np.array([(k**2).sum() / np.trace(k) for k in left])

    def deviance(log_signals):
        covariance = np.eye(n - 4) + np.tensordot(np.exp(log_signals) / typical, left, 1)
        misfit = y @ free @ np.linalg.solve(covariance, free.T @ y)
        return (
            (n - 4) * np.log(misfit) + np.linalg.slogdet(covariance)[1] + np.exp(-log_signals).sum()
        )

    ratios = np.exp(optimize.minimize(deviance, np.full(3, 3.0)).x) / typical
    prior = np.tensordot(ratios, kernels, 1)
    precision = free @ np.linalg.inv(free.T @ (np.eye(n) + prior) @ free) @ free.T
    smoother, residuals = np.eye(n) - precision, precision @ y
    noise = y @ residuals / (n - 4)
    variances = smoother**2 @ (residuals**2 / precision.diagonal())
    parts = ratios[:, None, None] * np.array(kernels)
    variances += noise * (precision @ (prior - 0.65 * (parts[0] + parts[1])) @ precision).diagonal()
    variances += sum((1.5 * precision @ curve @ residuals) ** 2 for curve in parts[:2])

    found = res.get_prediction(data)
    np.testing.assert_allclose(found.predicted_mean, smoother @ y, atol=0.01)
    np.testing.assert_allclose(found.se_mean, np.sqrt(variances), rtol=0.02)
    assert res.edf == pytest.approx(np.trace(smoother), rel=0.01)
    assert res.terms.edf.sum() == pytest.approx(res.edf - 1, abs=0.01)
    assert res.terms.sd["re(unit)"] == pytest.approx(np.sqrt(noise * ratios[2]), rel=0.02)


def test_the_default_interval_is_that_of_the_manual():
    """From the features and the ridges on, with skewed noise so that every step counts."""
    rng = np.random.default_rng(0)
    n = 300
    x, z = rng.random((2, n))
    y = np.sin(6 * x) + z**2 + 0.3 * rng.exponential(size=n)
    res = FIT("y ~ s(x) + s(z)", {"x": x, "z": z, "y": y}).fit()
    new = {"x": [0.02, 0.3, 0.8], "z": [0.5, 0.1, 0.95]}
    f = res.fitted_function
    features, derivative = f.features(f.sample.X), f.features(f.encode(new))
    ridges = 2 * n * res.penalty * f.rows.penalty
    noise = 2 * n * res.penalty * f.prior
    pairs = zip(f.rows.blocks, f.rows.spans, strict=True)
    curves = [span for block, span in pairs if isinstance(block, blocks.Smooth)]

    hessian = 2 * features.T @ features + np.diag(ridges)
    coef = np.linalg.solve(hessian, 2 * features.T @ y)
    influence = np.linalg.solve(hessian, derivative.T).T
    loadings = influence @ features.T
    leverages = 2 * (features * np.linalg.solve(hessian, features.T).T).sum(axis=1)
    score = 2 * (features @ coef - y)
    hc2 = score / np.sqrt(1 - leverages)
    sampling = loadings**2 @ hc2**2 - (loadings @ hc2) ** 2 / n
    prior = sum(0.35 * noise * influence[:, j] ** 2 @ ridges[j] for j in curves)
    prior += f.prior * f.unseen(f.encode(new), f.encode(new)).diagonal()
    plug_in = sum((1.5 * influence[:, j] @ (ridges * coef)[j]) ** 2 for j in curves)
    error = np.sqrt(sampling + prior + plug_in)

    parts = np.mean(score**2) * loadings**2
    total = parts.sum(axis=1) + prior
    dof = total**2 / (parts**2 @ (1 / (1 - leverages)))
    skewness = np.mean(-(hc2**3)) / np.mean(hc2**2) ** 1.5
    skewness *= 1 - 54 / (n * skewness**2)
    skewness *= np.mean(score**2) ** 1.5 * (loadings**3).sum(axis=1) / total**1.5
    q = stats.t.ppf(0.975, dof)
    below, above = (q * np.maximum(1 + 3 / 8 * g * q, 0.85) for g in (-skewness, skewness))
    assert (above > 1.1 * below).all()

    values = res.conf_set("values", at=new)
    np.testing.assert_allclose(values.bse, error, rtol=1e-5)
    np.testing.assert_allclose(values.df, dof, rtol=1e-5)
    bounds = (derivative @ coef)[:, None] + np.c_[-below, above] * error[:, None]
    np.testing.assert_allclose(res.get_prediction(new).conf_int(), bounds, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "groups", "kind"),
    [
        ("y ~ s(x) + s(z, by=sex) + s(np.exp(3 * w)) + treat * year + re(unit)", None, Tabulated),
        ("ill ~ s(z, period=3) + s(x, by=w) + unit + C(year)", "year", Tabulated),
        ("I(y + x * z) ~ x + z", None, Gridded),
    ],
)
def test_short_cuts_for_many_rows_agree_with_matrix_products(formula, groups, kind, monkeypatch):
    data = panel(30, 200 if kind is Gridded else 90).assign(year=lambda d: d.year % 28)
    monkeypatch.setattr("confsets_delta.terms.gridded.ROWS_PER_NODE", 1)
    fits = []
    for compiled, many, expected in [(0, 0, kind), (np.inf, np.inf, Multiplied)]:
        monkeypatch.setattr(rows, "COMPILED_ROWS", compiled)
        monkeypatch.setattr(blocks, "MANY_ROWS", many)
        res = FIT(formula, data).fit(groups=groups)
        assert type(res.fitted_function.rows.without_cache().products) is expected
        fits.append(
            [res.params, res.bse, *res.get_prediction(data[:50]).summary_frame().T.values[:2]]
        )
    (slopes, errors, means, spreads), plain = fits
    assert (abs(slopes - plain[0]) < 0.05 * errors).all()
    assert (abs(means - plain[2]) < 0.05 * spreads).all()
    np.testing.assert_allclose(np.r_[errors, spreads], np.r_[plain[1], plain[3]], rtol=0.01)


@pytest.mark.parametrize("formula", ["y ~ x + z + sex", "y ~ s(x) + s(z, w) + treat + re(unit)"])
def test_units_and_the_order_of_rows_change_nothing(formula):
    data = panel(40, 20)
    other = data.sample(frac=1, random_state=0).assign(y=lambda d: 1e6 * d.y - 3e9)
    other["x"] = 1e-5 * other.x + 7
    first, second = (FIT(formula, d).fit() for d in (data, other))
    scale = np.where(first.params.index == "x", 1e11, 1e6)[:, None]
    np.testing.assert_allclose(table(second) / scale, table(first), atol=0.02 * first.bse.min())
    np.testing.assert_allclose(second.terms.edf, first.terms.edf, atol=0.05)


def test_a_fit_reaches_a_worker():
    data = panel()
    res = FIT("y ~ s(z, by=sex) + scale(x) + I(x**2) + re(unit)", data).fit()
    twin = pickle.loads(pickle.dumps(res))
    np.testing.assert_array_equal(twin.predict(data), res.predict(data))
    pd.testing.assert_frame_equal(twin.terms, res.terms)


@pytest.mark.parametrize("formula", ["y ~ z", "y ~ s(z) + x + sex"])
def test_many_predictions_need_little_more_memory_than_their_table(formula):
    data = panel()
    res, new = FIT(formula, data).fit(), data.sample(100_000, replace=True, random_state=0)
    tracemalloc.start()
    found = res.get_prediction(new).summary_frame()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * found.to_numpy().nbytes
    joint = res.conf_set("values", at=new[-20:])
    np.testing.assert_allclose(found.to_numpy()[-20:, 2:], joint.conf_int(), rtol=1e-4)


def test_a_spline_grows_until_it_follows_the_data():
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    res = FIT("y ~ s(x)", {"x": x, "y": np.sin(120 * x) + 0.5 * rng.normal(size=3000)}).fit()
    assert np.abs(res.predict(x) - np.sin(120 * x)).mean() < 0.1
    assert res.terms.pvalue.item() < 1e-10


def test_lumps_at_repeated_values_are_not_taken_for_detail():
    rng = np.random.default_rng(0)
    x, lumps = np.repeat(rng.random((2, 150)), 8, axis=1)
    res = FIT("y ~ s(x)", {"x": x, "y": x + 2 * lumps + 0.1 * rng.normal(size=1200)}).fit()
    assert res.diagnostics.loc["rank", "value"] < 35
