"""Formulas and hypotheses mean what they do in statsmodels."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import confsets as cs


def frame(n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.uniform(1, 3, n), "z": rng.normal(size=n)})
    data["a b"], data["y"] = rng.normal(size=n), rng.integers(2, size=n)
    for name, levels in {"k": [1, 2, 5], "g": ["u", "v", "w"], "h": ["p", "q"]}.items():
        data[name] = rng.choice(levels, n)
    return data


DATA = frame(300, 0)
SCORES = {"u": 0.0, "v": 10.0, "w": 50.0}
# The ways in which each column may enter a term.
FACTORS = [
    ["x", "np.log(x)", "I(x**2)", "center(x)", "standardize(x)", "bs(x, df=4)"],
    ["z", "I(z/2 + 1)", "abs(z)"],
    ['Q("a b")'],
    ["k", "C(k)", "C(k, Treatment(5))", "np.sqrt(k)", "C(k, Sum)"],
    ["g", "C(g)", 'C(g, Treatment(reference="v"))', "C(g, Helmert)", "C(g, Diff)", "C(g, Poly)"],
    ["h"],
]


@st.composite
def terms(draw):
    columns = draw(st.lists(st.sampled_from(range(6)), min_size=1, max_size=3, unique=True))
    operator = draw(st.sampled_from([":", ":", "*", "/"]))
    return operator.join(draw(st.sampled_from(FACTORS[j])) for j in columns)


formulas = st.builds(
    lambda parts, ending: f"y ~ {' + '.join(parts)}{ending}",
    st.lists(terms(), min_size=1, max_size=3),
    st.sampled_from(["", "", " - 1", " + 0", " - z"]),
)


def factors(name):
    return frozenset(name.replace(" ", "").replace('"', "'").split(":"))


def in_span(columns, basis):
    return np.allclose(basis @ np.linalg.lstsq(basis, columns, rcond=None)[0], columns, atol=1e-7)


@settings(max_examples=80)
@given(formulas)
def test_design_matrices_match_statsmodels(formula):
    theirs = smf.ols(formula, DATA)
    width, rank = theirs.exog.shape[1], np.linalg.matrix_rank(theirs.exog)
    if not 0 < rank == width <= 50:
        with pytest.raises(cs.ConfsetsError, match=r"aliased|Too many parameters|no parameters"):
            cs.ExactModel.from_formula(formula, DATA)
        return
    model = cs.ExactModel.from_formula(formula, DATA)
    ours = model.inputs(DATA)
    assert ours.shape == theirs.exog.shape and in_span(theirs.exog, ours)
    np.testing.assert_allclose(model.inputs(DATA[:3]), ours[:3], atol=1e-12)
    # The two name a spline's and a contrast's columns in their own ways.
    if not any(name in formula for name in ("bs", "Sum", "Helmert", "Diff", "Poly")):
        by_name = dict(zip(map(factors, theirs.exog_names), theirs.exog.T, strict=True))
        expected = [by_name[factors(name)] for name in model.exog_names]
        np.testing.assert_allclose(ours.T, expected, atol=1e-9)


@pytest.mark.parametrize(
    "term", ["bs(x, df=5)", "C(g, Sum)", "C(g, Helmert)", "C(g, Diff)", "C(k, Poly)"]
)
def test_splines_and_contrasts_match_statsmodels_column_by_column(term):
    ours = cs.ExactModel.from_formula(f"y ~ {term}", DATA).inputs(DATA)
    np.testing.assert_allclose(ours, smf.ols(f"y ~ {term}", DATA).exog, atol=1e-9)


FORMULA = 'z ~ x + Q("a b") + I(k**2) + C(g, Treatment(reference="v"))'
THEIRS = smf.ols(FORMULA, DATA).fit(cov_type="HC0")
OURS = cs.KernelModel.from_formula(FORMULA, DATA, kernel="linear", penalty=1e-12).fit(
    cov_type="plugin"
)
# As they were typed, which is not how either library prints them all.
TYPED = ["x", 'Q("a b")', "I(k**2)", *(f'C(g, Treatment(reference="v"))[T.{v}]' for v in "uw")]
numbers = st.sampled_from(["1", "-1", "0", "2.5", "1e-3", "-2E+1", ".5"])


@st.composite
def hypotheses(draw):
    """A chain of equal sides, each on parameters of its own; `{j}` stands for the jth name."""
    order = draw(st.permutations(range(5)))
    sides = []
    for part in [order[:2], order[2:3], order[3:]][: draw(st.integers(1, 3))]:
        forms = st.sampled_from(["{}", "-{}", "2*{}", "{} / 4", "({} + 1) * 3", "1e-2 * {}"])
        joint = draw(st.sampled_from([" + ", "-"]))
        sides.append(joint.join(draw(forms).format(f"{{{j}}}") for j in part))
    ending = draw(st.just("") | numbers.map(" = {}".format))
    return draw(st.sampled_from([" = ", "=", ", "])).join(sides) + ending


@settings(max_examples=60)
@given(hypotheses())
def test_hypotheses_match_statsmodels(template):
    theirs = THEIRS.t_test(template.format(*(s.replace("k**2", "k ** 2") for s in TYPED)))
    for names in (TYPED, OURS.params.index):
        ours = OURS.t_test(template.format(*names))
        np.testing.assert_allclose(ours.effect, theirs.effect, rtol=1e-5, atol=1e-9)
        np.testing.assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-5, atol=1e-9)
        np.testing.assert_allclose(ours.pvalue, theirs.pvalue, rtol=1e-3, atol=1e-12)


def test_a_dict_gives_values_and_a_series_gives_weights():
    values = {"x": 1, 'Q("a b")': -0.1}
    np.testing.assert_allclose(OURS.t_test(values).pvalue, THEIRS.t_test(values).pvalue, rtol=1e-3)
    assert OURS.t_test(values).table["null"].tolist() == [1, -0.1]
    assert OURS.t_test(pd.Series({"x": 2})).effect == 2 * OURS.params["x"]


def test_a_number_may_end_in_a_point_and_a_hypothesis_may_not_be_empty():
    assert OURS.t_test("2. * x = 1.e-1").table["null"].item() == 0.1
    with pytest.raises(cs.DataError, match="Cannot read"):
        OURS.t_test("")


def test_a_chain_of_equalities_is_several_tests():
    res = cs.ExactModel.from_formula("y ~ x + z", DATA[:30]).fit(m=20, rng=0)
    assert sorted(res.t_test("x = z = 0").table.index) == ["x - z", "z"]


@pytest.mark.parametrize("typed", ["a b", "`a b`", 'Q("a b")', "Q( 'a b' )"])
@pytest.mark.parametrize("term", ["`a b`", 'Q("a b")'])
def test_a_quoted_name_is_found_however_it_is_typed(term, typed):
    res = cs.KernelModel.from_formula(f"z ~ {term}", DATA[:40]).fit()
    assert res.t_test(f"{typed} = -1").effect == res.params.item()


def test_a_test_of_terms_says_that_it_has_no_intervals():
    for member in (lambda tests: tests.conf_int(), lambda tests: tests.effect):
        with pytest.raises(cs.OptionError, match="no one estimate or interval"):
            member(OURS.wald_test_terms())


def test_a_column_under_c_is_still_a_number_elsewhere():
    model = cs.ExactModel.from_formula("y ~ x + C(k) + k:z", DATA.astype({"k": float}))
    assert model.exog_names == ["Intercept", "x", "C(k)[T.2]", "C(k)[T.5]", "k:z"]
    np.testing.assert_allclose(model.sample.X[:, -1], DATA.k * DATA.z)


@pytest.mark.parametrize("left", ["scale(z)", "center(z)", 'Q("z")', "I(np.exp(scale(z)))", "z"])
def test_a_dot_leaves_out_the_response_under_any_transform(left):
    assert cs.KernelModel.from_formula(f"{left} ~ .", DATA[["x", "z"]]).exog_names == ["x"]


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "exp10": 100,
        "exp2": 4,
        "exp": np.e**2,
        "log2": 1,
        "log10": np.log10(2),
        "log": np.log(2),
    }.items(),
)
def test_the_built_in_functions(name, value):
    model = cs.ExactModel.from_formula(f"y ~ {name}(x)", DATA)
    assert model.inputs({"x": [2]})[0, 1] == pytest.approx(value)


@pytest.mark.parametrize(
    "term", ["C(np.floor(x))", "I(np.floor(x).astype(str))", "pd.cut(x, [1, 2, 3])"]
)
def test_an_unseen_level_is_refused_on_every_thread(term):
    res, start = cs.ExactModel.from_formula(f"y ~ {term}", DATA).fit(), threading.Barrier(8)

    def refusals(thread):
        start.wait()
        for _ in range(25):
            res.predict({"x": [1.5]})
            with pytest.raises(cs.DataError, match="unseen level"):
                res.predict({"x": [7.5]})
        return True

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(refusals, range(8)))


@pytest.mark.filterwarnings("ignore")  # formulaic and pandas warn of it first
@pytest.mark.parametrize("term", ["pd.cut(x, [1.5, 2, 3])", "C(g, levels=['u', 'v'])"])
def test_a_row_with_no_level_is_not_taken_for_the_reference(term):
    with pytest.raises(cs.DataError, match="unseen level"):
        cs.ExactModel.from_formula(f"y ~ {term}", DATA)


@pytest.mark.parametrize("left", ["`is ill`", 'Q("is ill")', 'C(Q("is ill"))', "C(`is ill`)"])
def test_a_quoted_response_may_hold_labels(left):
    model = cs.ExactModel.from_formula(f"{left} ~ x", DATA.assign(**{"is ill": DATA.h}))
    assert model.sample.response.event == "q" and (model.sample.y == (DATA.h == "q")).all()


def test_code_may_hold_a_lambda():
    model = cs.ExactModel.from_formula("y ~ I(x.apply(lambda t: 2 * t))", DATA)
    np.testing.assert_allclose(model.sample.X[:, 0], 2 * DATA.x)


def test_a_column_does_not_hide_the_function_of_its_name():
    formula, data = 'y ~ C(k) + I(x**2) + log(Q("x"))', DATA.assign(C=1, I=np.nan, Q="a", log=2)
    models = [cs.ExactModel.from_formula(formula, table) for table in (data, DATA)]
    np.testing.assert_array_equal(models[0].sample.X, models[1].sample.X)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "UInt32", "uint64[pyarrow]"])
def test_arithmetic_in_a_response_does_not_wrap_around(dtype):
    data = pd.DataFrame({"pre": [5, 7, 3, 8], "post": [4, 9, 1, 8], "x": [1, 2, 3, 4]}, dtype=dtype)
    model = cs.KernelModel.from_formula("I(100 * (post - pre)) ~ x", data)
    assert model.sample.y.tolist() == [-100, 200, -200, 0]


@pytest.mark.parametrize(
    "term",
    ["I(g.map(SCORES))", "I(1 * (o > 'w'))", 'center(Q("a b"))'],
)
def test_code_sees_each_column_in_its_own_type(term):
    data = DATA.assign(o=pd.Categorical(DATA.g, ["v", "w", "u"], ordered=True))
    ours = cs.ExactModel.from_formula(f"y ~ {term}", data).inputs(data[:9])
    np.testing.assert_allclose(ours, smf.ols(f"y ~ {term}", data).exog[:9])


@pytest.mark.parametrize("term", ["C(k, levels=[1, 2, 4, 5])", "pd.cut(x, [1, 2, 3, 4])"])
def test_a_level_with_no_rows_is_refused(term):
    with pytest.raises(cs.DataError, match="No row of"):
        cs.KernelModel.from_formula(f"z ~ {term}", DATA)


@pytest.mark.parametrize("term", ["I(abs(x - x.mean()) < x.std())", "I(g.map(g.value_counts()))"])
def test_more_terms_that_use_the_whole_column_are_refused_for_new_data(term):
    with pytest.raises(cs.DataError, match="whole column"):
        cs.ExactModel.from_formula(f"y ~ {term}", DATA).inputs(DATA[:5])


def test_columns_named_by_numbers():
    data = pd.DataFrame({"1": DATA.x, "2": DATA.z, "y": DATA["a b"]})[:40]
    for formula in ("y ~ .", "y~.", "y ~ `1`"):
        with pytest.raises(cs.DataError, match="pass for the intercept"):
            cs.KernelModel.from_formula(formula, data)
    res = cs.KernelModel(data.y, data[["1", "2"]]).fit()
    for hypothesis in ("`2` = 1", {"2": 1}):
        assert res.t_test(hypothesis).table["null"].to_dict() == {"2": 1}
