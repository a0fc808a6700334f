"""Data as people hold them give the result of clean data, through every entry point."""

import pickle
from functools import cache

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import confsets as cs
from samples import clinic, half, table  # noqa: F401  (a formula calls half)

DATA = clinic(40)
INPUTS = ["age", "dose", "site"]


def exact(*args, formula=False, **options):
    build = cs.ExactModel.from_formula if formula else cs.ExactModel
    return build(*args, **options).fit(m=20, rng=0)


def kernel(*args, formula=False, **options):
    build = cs.KernelModel.from_formula if formula else cs.KernelModel
    return build(*args, **options).fit(rng=0)


both = pytest.mark.parametrize("fit", [exact, kernel])


def same(got, want, rtol=1e-6):
    np.testing.assert_allclose(got, want, rtol=rtol, atol=1e-9)


def same_fit(got, want):
    """A method sees only the sample, so equal samples spare the search for exact intervals."""
    for field in ("y", "X", "weights", "offset", "groups", "rows", "importance"):
        arrays = [getattr(res.model.sample, field) for res in (got, want)]
        np.testing.assert_array_equal(*arrays, err_msg=field, strict=True)
    same(got.params, want.params)
    values = np.outer([0, 0.5, 1.5, 2], want.params)
    same(got.pvalue(values), want.pvalue(values))
    if isinstance(want, cs.KernelResults):
        same(table(got), table(want))


FORMULA = "ill ~ age + np.log(dose) + C(site)"


@cache
def clean_formula_fit(fit):
    return fit(FORMULA, DATA, formula=True)


@cache
def clean_fit(fit, *inputs):
    return fit(DATA.ill, DATA[list(inputs)])


FORMS = {
    "float32": lambda d: d.astype({"age": "float32", "dose": "float32", "ill": "float32"}),
    "integers": lambda d: d.astype({"age": "int8", "ill": "uint8"}),
    "bools": lambda d: d.astype({"ill": bool}),
    "objects": lambda d: d.astype(object),
    "nullable": lambda d: d.astype(
        {"age": "Int64", "dose": "Float64", "ill": "boolean", "site": "string"}
    ),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda d: d.astype(
        {"site": pd.CategoricalDtype(["east", "north", "south", "west"]), "ill": "category"}
    ),
    "labels": lambda d: d.assign(ill=np.where(d.ill, "yes", "no")),
    "signs": lambda d: d.assign(ill=2 * d.ill - 1),
    "shuffled index": lambda d: d.set_axis(np.random.default_rng(0).permutation(len(d))),
    "duplicated index": lambda d: d.set_axis(np.arange(len(d)) % 3),
    "extra columns": lambda d: d.assign(when=pd.Timestamp(2020, 1, 1), note=np.nan).iloc[:, ::-1],
    "polars": lambda d: pl.DataFrame(d.to_dict("list")),
    "polars enum": lambda d: pl.DataFrame(d.to_dict("list")).cast(
        {"site": pl.Enum(["north", "south", "west"])}
    ),
    "pyarrow": lambda d: pa.table(d.to_dict("list")),
    "lists": lambda d: d.to_dict("list"),
}


@both
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_table_with_a_formula(fit, form):
    clean, other = clean_formula_fit(fit), fit(FORMULA, form(DATA), formula=True)
    assert list(other.params.index) == list(clean.params.index)
    same_fit(other, clean)
    same(clean.predict(form(DATA)), clean.predict(DATA))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_table_without_one(form):
    y, X, prob = form(DATA)["ill"], form(DATA), DATA.dose / 9
    if isinstance(X, dict):
        X = {name: X[name] for name in INPUTS}
    else:
        X = X.select(INPUTS) if isinstance(X, pa.Table) else X[INPUTS]
    for fit in (exact, kernel):
        same(fit(y, X).predict(form(DATA)), clean_fit(fit, *INPUTS).predict(DATA))
    tests = [
        cs.calibration_test(a, list(prob), b, rng=0) for a, b in [(y, X), (DATA.ill, DATA[INPUTS])]
    ]
    assert tests[0].pvalue == tests[1].pvalue


@both
def test_lists_and_one_column_frames(fit):
    X = DATA[["age", "dose"]]
    clean = clean_fit(fit, "age", "dose")
    same_fit(fit(DATA[["ill"]], X), clean)
    same_fit(fit(list(DATA.ill), X.to_numpy().tolist()), clean)
    same(clean.predict(X.iloc[3]), clean.predict(X.to_numpy())[3])
    same(clean.predict(X.to_numpy()[3]), clean.predict(X[["dose", "age"]])[3])


@both
def test_names_with_spaces_and_accents(fit):
    data = DATA.rename(columns={"age": "âge in years", "site": "the site", "ill": "is ill"})
    odd = fit("`is ill` ~ center(`âge in years`) + Q('the site')", data, formula=True)
    same_fit(odd, fit("ill ~ center(age) + site", DATA, formula=True))
    assert odd.t_test(odd.params.index[1]).effect == odd.params.iloc[1]


@both
def test_parameters_by_name_in_any_order(fit):
    res = fit(DATA.ill, DATA[["age", "dose"]])
    value = res.params * 1.2
    expected = res.pvalue(value.to_numpy())
    assert res.pvalue(value[::-1]) == res.pvalue(value[::-1].to_dict()) == expected
    assert res.pvalue(value[::-1].to_frame().T).tolist() == [expected]


@both
@pytest.mark.parametrize(("factor", "shift"), [(1e6, 0), (1e-6, 0), (1, 2000)])
def test_units_of_an_input(fit, factor, shift):
    X = DATA[["age", "dose"]]
    moved = fit(DATA.ill, X.assign(age=X.age * factor + shift))
    same(table(moved)[-2:] * [[factor], [1]], table(clean_fit(fit, "age", "dose"))[-2:], 1e-5)


@pytest.mark.parametrize("family", ["squared", "logcosh", "smooth-epsilon", "smooth-pinball"])
@pytest.mark.parametrize(("factor", "shift"), [(1, 1000), (1e6, 0), (1e-6, 0)])
def test_units_of_the_response(family, factor, shift):
    X = DATA[["age", "dose"]]
    moved = kernel(DATA.level * factor + shift, X, family)
    same(table(moved) / factor, table(kernel(DATA.level, X, family)), 1e-4)


@both
def test_missing_rows_are_dropped_and_counted(fit):
    holed = pd.concat([DATA, DATA.iloc[:2]], ignore_index=True).reindex(range(43))
    holed.loc[40, "age"], holed.loc[41, "site"] = np.nan, " "
    formula = "ill ~ center(age) + site"
    res = fit(formula, holed, formula=True, missing="drop")
    same(table(res), table(fit(formula, DATA, formula=True)))
    assert res.nobs == 40 and "3 rows dropped" in res.summary().as_text()


def test_full_length_companions_follow_the_dropped_rows():
    x, groups, weights = DATA.dose.to_numpy().copy(), np.arange(40) % 12, np.arange(40) % 3 + 1
    x[5], kept = np.nan, np.arange(40) != 5
    holed = cs.KernelModel(DATA.level, x, freq_weights=weights, missing="drop").fit(groups=groups)
    clean = cs.KernelModel(DATA.level[kept], x[kept], freq_weights=weights[kept]).fit(
        groups=groups[kept]
    )
    same(table(holed), table(clean))
    same(
        exact(DATA.ill, x, offset=weights, missing="drop").params,
        exact(DATA.ill[kept], x[kept], offset=weights[kept]).params,
    )
    dropped = cs.calibration_test(DATA.ill, x / 9, missing="drop", rng=0)
    assert dropped.pvalue == cs.calibration_test(DATA.ill[kept], x[kept] / 9, rng=0).pvalue
    assert "1 row dropped" in dropped.summary().as_text()


@both
def test_a_formula_result_works_in_a_worker(fit):
    res = fit("ill ~ C(site) + np.log(dose) + half(age)", DATA, formula=True)
    task = joblib.delayed(lambda res, new: (res.predict(new), res.conf_int()))(res, DATA)
    [(predicted, bounds)] = joblib.Parallel(2)([task])
    same(predicted, res.predict(DATA))
    same(bounds, res.conf_int())


@both
def test_results_keep_their_own_data_and_leave_the_users_alone(fit):
    y, X = DATA.ill.to_numpy().copy(), DATA[["age", "dose"]].to_numpy().copy()
    res, expected = fit(y, X), table(clean_fit(fit, "age", "dose"))
    np.testing.assert_array_equal(X, DATA[["age", "dose"]])
    y[:], X[:] = 0, 0
    bounds = res.conf_int()
    bounds.iloc[:] = 0
    same(table(pickle.loads(pickle.dumps(res))), expected)


@both
def test_the_event_is_the_later_label_unless_named(fit):
    labels = np.where(DATA.ill, "ill", "well")
    default, named = fit(labels, DATA.dose), fit(labels, DATA.dose, event="ill")
    assert "event: well" in default.summary().as_text()
    same(named.params, -default.params)
    same(fit(pd.Categorical(labels, ["well", "ill"]), DATA.dose).params, named.params)


def test_a_dot_leaves_out_columns_with_another_job():
    data = DATA[["ill", "dose", "age"]]
    assert list(exact("ill ~ .", data, formula=True, offset="age").params.index) == [
        "Intercept",
        "dose",
    ]
    assert list(kernel("ill ~ .", data, formula=True, freq_weights="age").params.index) == ["dose"]


def test_bandwidths_by_name_and_a_chosen_reference_level():
    named, ordered = (
        cs.kernel("gaussian", bandwidth=h) for h in (pd.Series({"dose": 2, "age": 30}), [30, 2])
    )
    same(*(table(kernel(DATA.level, DATA[["age", "dose"]], kernel=k)) for k in (named, ordered)))
    plain, recoded = (
        kernel(f"level ~ {t}", DATA, formula=True).params
        for t in ("site", "C(site, Treatment('west'))")
    )
    same(recoded, [-plain.iloc[1], plain.iloc[0] - plain.iloc[1]])


def test_a_cluster_of_zero_counts_is_no_cluster():
    counts = pd.DataFrame(
        {"x": np.arange(8.0), "s": [1, 0, 2, 3, 3, 5, 4, 6], "f": [5, 0, 4, 4, 2, 2, 1, 1]}
    )
    fits = [
        cs.KernelModel.from_formula("s + f ~ x", d).fit(groups=d.x)
        for d in (counts, counts.drop(1))
    ]
    same(table(fits[0]), table(fits[1]))
