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
    ax = cs.ExactModel([0, 0, 0, 1, 1, 1], np.arange(6)).fit(m=100, rng=0).plot()
    arrows = {line.get_marker(): list(line.get_ydata()) for line in ax.lines}
    assert (arrows["<"], arrows[">"]) == ([0], [1])
