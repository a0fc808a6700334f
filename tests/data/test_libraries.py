"""pandas, Arrow and polars give the same fit, for every type of column, with nulls."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import confsets as cs

ROWS = 36
WIDTHS = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
LEVELS = ["survived", "dead", "lost"]


def dictionary(values, levels, ordered):
    """In two chunks, whose codes are all valid: a null read as a code would pass for a level."""
    codes = pa.array([None if v is None else levels.index(v) for v in values], pa.int8())
    coded = pa.DictionaryArray.from_arrays(codes, pa.array(levels), ordered=ordered)
    return pa.chunked_array([coded[:7], coded[7:]])


def typed(pool, pandas, arrow, polars):
    def build(values):
        return (
            pd.Series(values, dtype=pandas),
            pa.array(values, arrow),
            pl.Series(values, dtype=polars),
        )

    return pool, build


def ordered(levels, polars=True):
    return levels, lambda values: (
        pd.Series(pd.Categorical(values, levels, ordered=True)),
        dictionary(values, levels, True),
        pl.Series(values, dtype=pl.Enum(levels)) if polars else None,
    )


def unordered(levels, polars=True):
    return levels, lambda values: (
        pd.Series(values, dtype="category"),
        dictionary(values, levels, False),
        pl.Series(values, dtype=pl.Categorical) if polars else None,
    )


# The values to draw from, and what makes each library's column of them.
TYPES = {
    **{w: typed([3, 1, 7, 4], w, getattr(pa, w.lower())(), getattr(pl, w)) for w in WIDTHS},
    "float32": typed([0.5, -1.25, 2.0], "Float32", pa.float32(), pl.Float32),
    "float64": typed([0.1, -3.3, 2.0], "float64", pa.float64(), pl.Float64),
    "NaN": typed([0.1, -3.3, 2.0, np.nan], "float64", pa.float64(), pl.Float64),
    "decimal": typed(
        [Decimal(v) for v in ("1.10", "0.25", "7.00")],
        object,
        pa.decimal128(5, 2),
        pl.Decimal(5, 2),
    ),
    "bool": typed([True, False], "boolean", pa.bool_(), pl.Boolean),
    "string": typed(LEVELS, "string", pa.string(), pl.String),
    "large string": typed(LEVELS, object, pa.large_string(), pl.String),
    "ordered text": ordered(LEVELS),
    "unordered text": unordered(LEVELS),
    "digits as labels": unordered(["30", "10", "20"]),
    # polars has no categories of numbers.
    "ordered integers": ordered([30, 10, 20], polars=False),
    "unordered integers": unordered([30, 10, 20], polars=False),
}


def tables(columns):
    """Each way to hold the columns, plain pandas first."""
    pandas, arrow, polars = ({k: forms[j] for k, forms in columns.items()} for j in range(3))
    frame, table = pd.DataFrame(pandas), pa.table(arrow)
    yield from (frame, table, arrow, table.to_pandas(types_mapper=pd.ArrowDtype))
    yield pa.Table.from_pandas(frame.set_axis(np.arange(ROWS) ** 2))
    if all(column is not None for column in polars.values()):
        yield from (pl.DataFrame(polars), polars, pa.table(pl.DataFrame(polars)))


def fitted(data, complete):
    exact = cs.ExactModel.from_formula("y ~ .", data, missing="drop").fit(m=20, rng=0)
    inputs = {name: data[name] for name in ("x", "g")}
    kernel = cs.KernelModel(data["y"], inputs, penalty=0.1, kernel="linear", missing="drop").fit()
    assert exact.nobs == kernel.nobs == complete
    words = [*exact.params.index, *kernel.params.index, exact.model.sample.response.event]
    return words, np.r_[exact.params, exact.bse, kernel.params, kernel.bse]


@pytest.mark.parametrize("name", TYPES)
@settings(max_examples=2)
@given(st.sampled_from(list(TYPES)), st.integers(0, 10_000))
def test_every_type_gives_the_same_fit_from_every_library(name, other, seed):
    rng, columns, complete = np.random.default_rng(seed), {}, np.ones(ROWS, dtype=bool)
    for column, kind, count in [("y", name, 2), ("x", name, 4), ("g", other, 3)]:
        pool, build = TYPES[kind]
        values = [pool[j] for j in rng.permutation(ROWS) % min(count, len(pool))]
        for row in rng.integers(ROWS, size=2):
            values[row] = None
        columns[column] = build(values)
        complete &= ~pd.isna(values)
    (words, numbers), *others = (fitted(data, complete.sum()) for data in tables(columns))
    for their_words, their_numbers in others:
        assert their_words == words
        np.testing.assert_allclose(their_numbers, numbers, rtol=1e-9)


def test_nulls_in_a_dictionary_are_missing():
    labels = pa.array(["no", "yes", None, None, "no", "yes"])
    for y in (labels.dictionary_encode(), labels.dictionary_encode(null_encoding="encode")):
        with pytest.raises(cs.DataError, match=r"missing \(NaN\) in 2 rows"):
            cs.ExactModel(y, np.arange(6))
        assert cs.ExactModel(y, np.arange(6), missing="drop").sample.y.tolist() == [0, 1, 0, 1]


def test_a_table_saved_by_pandas_keeps_the_order_of_its_levels():
    y = pd.Categorical(["survived", "dead", "dead", "survived"], ["survived", "dead"])
    table = pa.Table.from_pandas(pd.DataFrame({"y": y, "x": [1, 2, 3, 5]}))
    assert cs.ExactModel.from_formula("y ~ x", table).sample.response.event == "dead"


def test_bins_that_pandas_saved_are_a_factor():
    frame = pd.DataFrame({"y": np.arange(12) % 2, "bin": pd.cut(np.arange(12), 3)})
    models = [
        cs.ExactModel.from_formula("y ~ bin", t) for t in (frame, pa.Table.from_pandas(frame))
    ]
    assert models[0].exog_names == models[1].exog_names
    np.testing.assert_array_equal(models[0].sample.X, models[1].sample.X)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Int128])
def test_long_identifiers_stay_apart(dtype):
    ids = pl.Series([None, *(2**60 + j // 2 for j in range(20))], dtype=dtype)
    model = cs.KernelModel(np.sin(np.arange(21)), np.arange(21), missing="drop")
    assert "10 clusters" in model.fit(groups=ids).summary().as_text()


def test_records_are_matched_by_name():
    data = pd.DataFrame(np.random.default_rng(0).random((20, 3)), columns=["y", "x", "z"])
    res, new = cs.KernelModel(data.y, data[["x", "z"]]).fit(), data[["z", "x"]][:2]
    rows = [row for _, row in new.iterrows()]
    for records in (new.to_dict("records"), new.to_records(), list(new.itertuples()), rows):
        np.testing.assert_allclose(res.predict(records), res.predict(new))
    with pytest.raises(cs.DataError, match="no column 'x'"):
        res.predict(rows[0].rename({"x": "X"}))


def test_arrow_columns_serve_as_new_data_groups_and_predictions():
    rng = np.random.default_rng(0)
    x, y, g = rng.random(40), rng.random(40) < 0.5, rng.choice(list("abcdefghijk"), 40)
    coded = pa.array(g).dictionary_encode()
    plain, arrow = (cs.KernelModel(y, x).fit(groups=groups) for groups in (g, coded))
    np.testing.assert_allclose(arrow.bse, plain.bse)
    res = cs.KernelModel(y, {"x": x, "g": g}).fit()
    np.testing.assert_allclose(res.predict(pa.table({"x": x, "g": coded})), res.predict())
    with pytest.raises(cs.DataError, match="missing"):
        res.predict(pa.table({"x": [0.5, 0.5], "g": pa.array(["a", None]).dictionary_encode()}))
    tests = [cs.calibration_test(*data, rng=0) for data in [(y, x), (pa.array(y), pa.array(x))]]
    assert tests[0].pvalue == tests[1].pvalue


NESTED = pl.DataFrame(
    {
        "y": [0, 1, 0, 1],
        "x": [1, 2, 4, 3],
        "record": [{"a": 1, "b": 2}] * 4,
        "list": [[1, 2]] * 4,
        "array": pl.Series([[1, 2]] * 4, dtype=pl.Array(pl.Int64, 2)),
    }
)


@pytest.mark.parametrize(
    "data", [NESTED, NESTED.to_arrow(), NESTED.to_pandas()], ids=["polars", "Arrow", "pandas"]
)
def test_a_nested_column_is_refused_only_if_it_is_used(data):
    assert cs.ExactModel.from_formula("y ~ x", data).sample.X[:, 0].tolist() == [1, 2, 4, 3]
    for name in ("record", "list", "array"):
        with pytest.raises(cs.DataError, match=f"'{name}' holds lists or records"):
            cs.ExactModel.from_formula(f"y ~ {name}", data)


@pytest.mark.parametrize(
    "labels",
    [
        ["1. < HS Grad", "2. HS Grad", "3. Some College"],
        ["100m", "200m"],
        ["0_no", "1_yes"],
        ["<25", "25-29", ">35"],
        ["1st", "2nd"],
        [f"{j}. {chr(64 + j)}" for j in range(1, 21)],
    ],
    ids=str,
)
def test_labels_that_hold_a_number_are_factors(labels):
    model = cs.ExactModel(np.arange(8 * len(labels)) % 2, {"g": np.repeat(labels, 8)})
    assert model.exog_names[1:] == [f"g[T.{label}]" for label in sorted(labels)[1:]]


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2", "3"],
        ["1,5", "2,5"],
        ["5%", "10%"],
        ["$5", "$10"],
        ["1.2", "3.4", "<0.1"],
        ["5 mg", "10 mg", "10mg", "n/a"],
        [f"{j}kg" for j in range(60, 80)],
    ],
    ids=str,
)
def test_amounts_stored_as_text_are_refused(values):
    with pytest.raises(cs.DataError, match="stored as text"):
        cs.ExactModel(np.arange(8 * len(values)) % 2, {"g": np.repeat(values, 8)})
