"""Every result renders, within 80 columns, and users' text stays text."""

from html.parser import HTMLParser

import numpy as np
import pytest

import confsets as cs
from samples import clinic

NAMES = {"ill": "<b>x</b>", "age": "a_b% $x $y", "dose": r"\input{x}^~&" + "long" * 25}


@pytest.fixture(scope="module")
def fits():
    data = clinic().rename(columns=NAMES)
    y, X = data[NAMES["ill"]].map({0: "$no", 1: "<i>yes$"}), data[[NAMES["age"], NAMES["dose"]]]
    exact, kernel = cs.ExactModel(y, X).fit(m=40, rng=0), cs.KernelModel(y, X).fit(rng=0)
    return {
        "exact": exact,
        "exact, two parameters": cs.ExactModel(y, X.iloc[:, 0]).fit(m=40, rng=0),
        "kernel": kernel,
        "kernel, one input": cs.KernelModel(y, X.iloc[:, 0]).fit(rng=0),
        "ellipse": kernel.conf_set("gradient", at=X.iloc[:1]),
        "partial dependence": kernel.partial_dependence(NAMES["age"], [30, 40, 50]),
        "calibration": cs.calibration_test(y, exact.predict(X), m=100, rng=0),
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_summaries(fits):
    tests = [fits["exact"].t_test([0, 1, -1]), fits["kernel"].wald_test_terms()]
    for found in [*fits.values(), *tests, fits["exact, two parameters"].inverse(0.5)]:
        summary = found.summary()
        assert str(summary) == summary.as_text()
        assert max(map(len, summary.as_text().splitlines())) <= 80
        page, latex = Page(summary._repr_html_()), summary.as_latex()
        assert page.tags <= {"table", "caption", "tr", "th", "td", "p", "span"}
        assert summary.title in page.text and all(name in page.text for name in summary.table.index)
        bare = latex.replace(r"\_", "").replace(r"\%", "").replace(r"\$", "")
        assert not set("<>_%$^~") & set(bare) and r"\input" not in latex


def test_every_result_keeps_the_contract(fits):
    for res in (res for res in fits.values() if isinstance(res, cs.Results)):
        names = list(res.params.index)
        assert res.level == 0.95 and res.nobs == 60 and res.contains(res.params) is True
        assert res.contains(np.tile(res.params, (3, 1))).shape == (3,)
        assert list(res.conf_int().index) == list(res.pvalues.index) == names
        assert list(res.axes) == ["half_length", *names]
        assert res.axes["half_length"].is_monotonic_decreasing
        directions = res.axes[names].to_numpy()
        np.testing.assert_allclose(directions @ directions.T, np.eye(len(names)), atol=1e-9)
        assert list(res.diagnostics) == ["value", "ok", "meaning"]


def test_plots_are_labelled_and_draw_no_mathematics(fits):
    from matplotlib.cbook import is_math_text
    from matplotlib.text import Text

    pair = fits["exact, two parameters"]
    grid = dict(
        zip(pair.params.index, [np.linspace(-5, 1, 9), np.linspace(0, 0.1, 9)], strict=True)
    )
    pictures = [res.plot() for res in fits.values()]
    pictures += [pair.scan(grid).plot_models(), pair.scan(grid | {"Intercept": -2}).plot()]
    pictures += [pair.plot_curve(), fits["kernel, one input"].curve(derivative=True).plot()]
    for ax in pictures:
        ax.figure.set_layout_engine("none")
        ax.figure.canvas.draw()
        assert ax.get_xlabel() and ax.get_ylabel() and ax.has_data()
        assert not any(is_math_text(text.get_text()) for text in ax.figure.findobj(Text))


def test_a_forest_plot_marks_an_open_side():
    ax = cs.ExactModel([0, 0, 0, 1, 1, 1], np.arange(6)).fit(m=100, rng=0).plot_intervals()
    arrows = {line.get_marker(): list(line.get_ydata()) for line in ax.lines}
    assert (arrows["<"], arrows[">"]) == ([0], [1])


def test_a_p_value_at_its_floor_is_shown_as_a_bound():
    x = np.linspace(-3, 3, 80)
    y = x + np.random.default_rng(0).normal(size=80) > 0
    res = cs.ExactModel(y, x).fit(m=300, rng=0)
    for summary in (res.summary(), res.t_test("x1").summary(), res.wald_test_terms().summary()):
        assert "≤0.00334" in summary.as_text() and r"\ensuremath{\le}0.00334" in summary.as_latex()
    assert "≤0.001" in cs.calibration_test(y, np.full(80, 0.05), rng=0).summary().as_text()


def test_an_odds_ratio_stands_beside_its_own_bounds():
    res = cs.ExactModel.from_formula("ill ~ dose", clinic()).fit(m=40, rng=0)
    summary, ratios = res.summary(), res.odds_ratios().loc["dose"]
    logs, odds = (line.split()[1:] for line in str(summary).splitlines() if line.startswith("dose"))
    np.testing.assert_allclose(np.array(odds, dtype=float), ratios, rtol=1e-3)
    assert len(logs) == 4 and all(
        odds[1] in form for form in (summary.as_html(), summary.as_latex())
    )
