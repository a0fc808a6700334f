"""What each figure shows is what the tables say, and nothing covers it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.colors import to_hex
from matplotlib.path import Path
from matplotlib.text import Text

import confsets as cs
from confsets.report.plots import readable

MOTHS = pd.DataFrame(
    {
        "dose": np.tile([1, 2, 4, 8, 16, 32], 2),
        "sex": np.repeat(["M", "F"], 6),
        "dead": [1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16],
    }
)


def table(n=240):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(1, 9, n), "z": rng.normal(size=n)})
    data["g"] = np.resize(list("abcd"), n)
    level = 100 + data.g.map({"a": 0, "b": 1, "c": 2, "d": 3})
    return data.assign(y=level + np.sin(data.x) + data.z + rng.normal(0, 0.3, n))


@pytest.fixture(scope="module")
def res():
    return cs.KernelModel.from_formula("y ~ s(x) + z + g", table()).fit(rng=0)


@pytest.fixture(scope="module")
def assay():
    model = cs.ExactModel.from_formula("dead + I(20 - dead) ~ np.log2(dose) + sex", MOTHS)
    return model.fit(m=100, rng=0, dispersion=False)


def entries(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax, gid):
    return [artist for artist in ax.collections if artist.get_gid() == gid]


def texts(ax):
    return [text.get_text() for text in ax.figure.findobj(Text)]


def assert_legend_is_clear(ax):
    ax.figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    assert ax.figure.bbox.contains(*box.min) and ax.figure.bbox.contains(*box.max)
    for line in ax.lines:
        if line.get_transform() is ax.transData:
            assert not Path(ax.transData.transform(line.get_xydata())).intersects_bbox(box, False)
    for collection in ax.collections:
        if hasattr(collection, "get_sizes") and len(collection.get_sizes()):
            assert not box.count_contains(ax.transData.transform(collection.get_offsets()))
        else:
            paths = [p.transformed(collection.get_transform()) for p in collection.get_paths()]
            assert not any(path.intersects_bbox(box) for path in paths)


def test_curves_on_one_axes_get_a_colour_and_one_entry_each(res):
    ax = None
    for level in "abcd":
        ax = res.curve("x", at={"g": level, "z": 1}).plot(ax)
    assert entries(ax) == ["g = a", "g = b", "g = c", "g = d", "95% pointwise"]
    assert len({to_hex(line.get_color()) for line in ax.lines}) == 4
    assert ax.get_title() == "at z = 1" and not drawn(ax, "95% simultaneous")
    assert_legend_is_clear(ax)


def test_labels_colours_and_titles_are_the_users(res):
    ax = res.curve("x").plot(label="$5 a day", color="red", band="simultaneous")
    ax.set_title("Mine")
    res.curve("x", by="g").plot(ax, color={"b": "green"})
    assert entries(ax)[:2] == [r"\$5 a day", "g = a"] and ax.get_title() == "Mine"
    assert [ax.lines[j].get_color() for j in (0, 2)] == ["red", "green"]
    assert len(drawn(ax, "95% simultaneous")) == 1


def test_curves_by_level_are_those_at_each_level(res):
    curves, data = res.curve("x", by="g"), table()
    for level, rows in data.groupby("g"):
        grid = curves[level].grid
        assert (grid[0], grid[-1]) == (rows.x.min(), rows.x.max())
        one = res.curve("x", grid, at={"g": level}).summary_frame()
        pd.testing.assert_frame_equal(curves.summary_frame().loc[level], one)
    assert list(res.curve("x", by="g", baseline={"g": "a"})) == ["b", "c", "d"]


def test_a_band_is_drawn_where_the_table_puts_it(res):
    curve = res.curve("x", [5, 1, 9])
    ax = curve.plot()
    for name, joint in [("95% pointwise", False), ("95% simultaneous", True)]:
        x, y = drawn(ax, name)[0].get_paths()[0].vertices.T
        ends = [[y[x == point].min(), y[x == point].max()] for point in (5, 1, 9)]
        np.testing.assert_allclose(ends, curve.conf_int(simultaneous=joint))


def test_a_contrast_along_a_column_is_a_curve_about_zero(res):
    x = np.linspace(1, 9, 22)
    at, baseline = ({"x": x, "z": 0, "g": level} for level in "ca")
    ax = res.conf_set("contrast", at=at, baseline=baseline).plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "difference in y")
    assert ax.get_title() == "at z = 0, g = c less a" and ax.get_ylim()[0] <= 0
    np.testing.assert_allclose(ax.lines[0].get_xdata(), x)


@pytest.mark.parametrize("family", ["squared", "poisson"])
def test_partial_residuals_are_those_of_the_glm(family):
    data = table().assign(y=lambda d: np.random.default_rng(1).poisson(np.exp(d.x / 4 + d.z / 3)))
    fit = cs.KernelModel.from_formula("y ~ x + z", data, family, "linear").fit()
    law = sm.families.Poisson() if family == "poisson" else None
    glm = sm.GLM.from_formula("y ~ x + z", data, family=law).fit()
    expected = glm.params["x"] * (data.x - data.x.mean()) + glm.resid_working
    (points,) = drawn(fit.term("x").plot(residuals=True), "partial residual")
    np.testing.assert_allclose(points.get_offsets(), np.column_stack([data.x, expected]), atol=1e-4)


def test_rows_unlike_the_curve_are_a_rug(res):
    ax = res.curve("x", at={"g": "b"}).plot()
    ticks = [segment[0, 0] for segment in drawn(ax, "rug")[0].get_segments()]
    np.testing.assert_array_equal(ticks, np.sort(table().query("g == 'b'").x))
    assert not drawn(ax, "observed")
    with pytest.raises(cs.OptionError, match="no partial residuals"):
        res.curve("x", derivative=True).plot(residuals=True)


def test_a_factors_means_keep_their_own_scale_and_name_what_is_held(res):
    ax = res.curve("g", at={"x": 3, "z": 0}).plot()
    assert ax.get_xlim()[0] > 95 and ax.get_title() == "at x = 3, z = 0"
    assert [label.get_text() for label in ax.get_yticklabels()] == list("abcd")


def test_a_surface_has_the_fits_values_and_contours(res):
    surface = res.surface("x", "z", at={"g": "c"})
    rows = surface.grid.to_frame(index=False).assign(g="c")
    np.testing.assert_allclose(surface.params, res.predict(rows))
    ax = surface.plot()
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("x", "z", "at g = c")
    assert ax.child_axes[0].get_ylabel() == "y" and 98 < ax.collections[0].levels.mean() < 106


@pytest.mark.filterwarnings("error")  # such as a layout that collapses
def test_the_terms_share_one_legend(res):
    figure = res.plot_terms(residuals=True)
    figure.canvas.draw()
    assert [ax.get_ylabel() for ax in figure.axes] == ["s(x)", "effect of z", "g"]
    (box,) = (legend.get_window_extent() for legend in figure.legends)
    assert not any(ax.get_legend() or box.overlaps(ax.get_tightbbox()) for ax in figure.axes)


def test_a_periodic_term_is_drawn_over_one_cycle():
    day = np.arange(400.0)
    data = {
        "day": day,
        "y": np.sin(2 * np.pi * day / 7) + np.random.default_rng(0).normal(size=400),
    }
    fit = cs.KernelModel.from_formula("y ~ s(day, period=7)", data).fit()
    (ax,) = fit.plot_terms(residuals=True).axes
    assert ax.get_xlim()[1] < 8 and len(drawn(ax, "partial residual")[0].get_offsets()) == 400
    assert np.diff(fit.curve().grid).max() < 7 / 20


def test_a_dose_response_plot_has_each_groups_proportions_on_a_log_axis(assay):
    ax = assay.plot_curve(along="dose", by="sex")
    assert ax.get_xscale() == "log" and entries(ax)[:2] == ["sex = F", "sex = M"]
    for points, sex in zip(drawn(ax, "observed proportion"), "FM", strict=True):
        rows = MOTHS[MOTHS.sex == sex]
        np.testing.assert_allclose(
            points.get_offsets(), np.column_stack([rows.dose, rows.dead / 20])
        )
    assert_legend_is_clear(ax)
    # Between its nodes, the band is still the table's.
    x, y = drawn(ax, "95% pointwise")[0].get_paths()[0].vertices.T
    dose = np.unique(x)[70]
    direct = assay.get_prediction({"dose": [dose], "sex": "F"}).conf_int().iloc[0]
    np.testing.assert_allclose([y[x == dose].min(), y[x == dose].max()], direct, atol=0.015)


def test_an_exact_band_follows_the_table_along_a_skewed_input():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=120)
    data = {"x": x, "y": rng.random(120) < 1 / (1 + np.exp(x - 1.5)), "o": rng.normal(size=120) / 9}
    fit = cs.ExactModel.from_formula("y ~ x", data, offset="o").fit(m=200, rng=0)
    ax = fit.plot_curve(offset=0.5, band="pointwise")
    x, y = drawn(ax, "95% pointwise")[0].get_paths()[0].vertices.T
    points = np.unique(x)[[15, 25, 60]]
    direct = fit.get_prediction({"x": points}, offset=0.5).conf_int()
    ends = [[y[x == point].min(), y[x == point].max()] for point in points]
    np.testing.assert_allclose(ends, direct, atol=0.012)


def test_single_trials_are_binned_and_rates_are_per_exposure():
    data = table().assign(event=lambda d: d.z + d.x / 4 > 1, years=lambda d: 1 + d.index % 3)
    ax = cs.KernelModel.from_formula("event ~ x", data).fit().plot()
    expected = data.groupby(pd.qcut(data.x, 10))[["x", "event"]].mean()
    np.testing.assert_allclose(drawn(ax, "observed proportion, binned")[0].get_offsets(), expected)
    data["count"] = np.random.default_rng(0).poisson(data.years * data.x)
    ax = cs.KernelModel.from_formula("count ~ x", data, "poisson", exposure="years").fit().plot()
    rates = drawn(ax, "observed")[0].get_offsets()[:, 1]
    np.testing.assert_allclose(rates, data["count"] / data.years)
    assert ax.get_title() == "per unit of exposure"


def test_a_logit_fit_plots_its_odds_ratios_with_their_numbers(assay):
    ax, ratios = assay.plot(), assay.odds_ratios().drop("Intercept")
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "odds ratio")
    np.testing.assert_allclose(
        [s[:, 0] for s in ax.collections[0].get_segments()], ratios.iloc[:, 1:]
    )
    assert "{:#.3g} ({:#.3g}, {:#.3g})".format(*ratios.loc["sex[T.M]"]) in texts(ax)


def test_a_ratio_of_means_has_a_log_axis_in_both_models(res, assay):
    for effects in (res.average_effect("g", "ratio"), assay.average_effect("sex", "ratio")):
        ax = effects.plot()
        assert ax.get_xscale() == "log" and ax.lines[0].get_xdata()[0] == 1


def test_the_numbers_stay_in_their_panel_without_a_layout_engine(res):
    left, right = plt.subplots(1, 2, figsize=(11, 4))[1]
    assert res.plot(left).get_tightbbox().x1 < right.get_tightbbox().x0


@pytest.mark.parametrize("seed", range(4))
def test_no_legend_covers_a_cloud_that_fills_the_panel(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=300)
    ax = cs.KernelModel(rng.uniform(size=300) + np.cos(2 * seed * x) / 5, x).fit().plot()
    assert_legend_is_clear(ax)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("C(race)[T.2]:np.log(x)", "race = 2:log(x)"),
        ("C(g, Treatment('b'))[T.a] | h = 1", "g = a | h = 1"),
        ("band[T.[0, 5]]", "band = [0, 5]"),
        ("snp.count", "snp.count"),
    ],
)
def test_names_are_shown_as_a_reader_would_write_them(name, shown):
    assert readable(name) == shown


def test_partial_dependences_by_level_average_every_row_at_that_level():
    data = table()
    fit = cs.KernelModel.from_formula("y ~ s(x, by=g) + z", data).fit()
    curves = fit.partial_dependence("x", [2, 5, 8], by="g")
    for level in "ad":
        direct = [fit.predict(data.assign(x=x, g=level)).mean() for x in (2, 5, 8)]
        np.testing.assert_allclose(curves[level].params, direct)
    gap = fit.partial_dependence("x", [2, 5, 8], {"g": "d"}, {"g": "a"})
    same = fit.curve("x", [2, 5, 8], {"g": "d"}, baseline={"g": "a"})  # z cancels
    np.testing.assert_allclose(gap.params, same.params)
    # An average leaves out the small part of the prior that the features do not span.
    assert (gap.bse.to_numpy() / same.bse.to_numpy()) == pytest.approx(0.975, abs=0.025)
    assert gap.plot().get_title() == "at g = d less a; averaged over the other inputs"
    with pytest.raises(cs.OptionError, match="other column"):
        fit.partial_dependence("x", at={"x": 1})


def test_one_unit_in_one_year_gets_its_groups_rug():
    data = table().assign(unit=lambda d: d.index // 15, year=lambda d: d.index % 15)
    fit = cs.KernelModel.from_formula("y ~ s(x) + g + C(unit) + C(year)", data).fit()
    ax = fit.curve("x", by="g").plot()
    assert [len(rug.get_segments()) for rug in drawn(ax, "rug")] == [60] * 4


def test_an_effect_that_is_open_both_ways_shows_no_estimate():
    cells = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "s": [4, 4, 1, 3], "f": [0, 0, 3, 1]}
    fit = cs.ExactModel.from_formula("s + f ~ a * b", cells).fit(m=40, rng=0)
    ax = fit.plot()
    low, high = ax.get_xlim()
    assert "not estimable" in texts(ax) and sum(low < x < high for x in ax.get_xticks()) > 1
    assert "within an interaction" in fit.wald_test_terms().method
    assert r"\ensuremath{-}\ensuremath{\infty} & \ensuremath{\infty}" in fit.summary().as_latex()
