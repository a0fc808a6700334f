"""Invariances and robustness on generated data. conftest.py seeds Hypothesis."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import confsets as cs
from samples import logit_data, table, wavy_data

seeds = st.integers(0, 10_000)
factors = st.floats(-6, 6).map(lambda power: 10.0**power)


def close(got, want, errors):
    assert (np.abs(got - want) < 1e-3 * errors.to_numpy()[:, None]).all()


@settings(max_examples=25)
@given(seeds, st.integers(1, 3), factors, factors, st.floats(-1e3, 1e3))
def test_kernel_fits_do_not_depend_on_units_or_row_order(seed, d, stretch, gain, shift):
    y, X = wavy_data(40, d, seed)
    res, order = cs.KernelModel(y, X).fit(), np.random.default_rng(seed).permutation(40)
    moved = cs.KernelModel(gain * (y[order] + shift), stretch * (X[order] + shift)).fit()
    close(table(moved) * stretch / gain, table(res), res.bse)


@settings(max_examples=15)
@given(seeds, factors, st.floats(-1e3, 1e3))
def test_exact_intervals_do_not_depend_on_units(seed, stretch, shift):
    y, X = logit_data(25, [0, 1.0, -0.5], seed)
    fits = [cs.ExactModel(y, x).fit(m=40, rng=seed) for x in (X, (X + shift) * [stretch, 1])]
    # The intercept moves with the shift, so its interval is not searched for.
    slopes = [res.t_test("x1, x2") for res in fits]
    plain, moved = (np.column_stack([tests.effect, tests.conf_int()]) for tests in slopes)
    np.testing.assert_allclose(moved * [[stretch], [1]], plain, rtol=1e-4, atol=1e-6)


@settings(max_examples=15)
@given(seeds, st.sampled_from([(-1, 1), (False, True), ("a", "b"), (1, 2), (0.5, 7.0)]))
def test_label_coding_does_not_matter(seed, coding):
    y, X = logit_data(25, [0, 1.0], seed)
    recoded = np.array(coding)[y.astype(int)]
    kernel_fits = [cs.KernelModel(labels, X).fit(rng=0) for labels in (y, recoded)]
    np.testing.assert_array_equal(*map(table, kernel_fits))
    # A method sees only the sample, so equal samples spare the search for exact intervals.
    plain, coded = (cs.ExactModel(labels, X).fit(m=40, rng=0) for labels in (y, recoded))
    np.testing.assert_array_equal(coded.model.sample.y, plain.model.sample.y, strict=True)
    np.testing.assert_array_equal(coded.params, plain.params)
    values = np.random.default_rng(seed).normal(size=(50, 2))
    np.testing.assert_array_equal(coded.pvalue(values), plain.pvalue(values))


@settings(max_examples=15)
@given(seeds, st.sampled_from([0.01, 0.05, 0.1]), st.booleans())
def test_a_higher_level_gives_a_larger_set(seed, alpha, simultaneous):
    y, X = logit_data(30, [0, 1.0, 0.3], seed)
    for model, options in [(cs.ExactModel(y, X), {"m": 200}), (cs.KernelModel(y, X), {})]:
        wide, narrow = (model.fit(alpha=a, rng=seed, **options) for a in (alpha, 3 * alpha))
        outer, inner = (res.conf_int(simultaneous=simultaneous) for res in (wide, narrow))
        assert (outer.lower <= inner.lower).all() and (inner.upper <= outer.upper).all()
        values = np.random.default_rng(seed).normal(size=(50, len(outer))) * 0.5
        assert (wide.contains(values) >= narrow.contains(values)).all()


@st.composite
def small_frames(draw):
    rows = draw(st.integers(0, 9))
    cells = st.sampled_from(
        [
            st.floats(-1e6, 1e6),
            st.floats(width=32),
            st.floats(),
            st.integers(0, 1),
            st.integers(-2, 3),
            st.booleans(),
            st.sampled_from(["a", "b", "c"]),
            st.sampled_from(["a", "A", "1", "", None, 2.5]),
        ]
    )
    binary = st.just(st.integers(0, 1))
    kinds = {"y": draw(binary | cells), "u": draw(cells), "v": draw(cells)}
    return pd.DataFrame(
        {k: draw(st.lists(kind, min_size=rows, max_size=rows)) for k, kind in kinds.items()}
    )


@settings(max_examples=250)
@given(small_frames(), st.sampled_from(["y ~ u", "y ~ u + v", "y ~ C(u) + v"]), st.booleans())
def test_any_small_frame_gives_an_honest_answer_or_our_exception(frame, formula, exact):
    model, options = (cs.ExactModel, {"m": 20}) if exact else (cs.KernelModel, {})
    try:
        res = model.from_formula(formula, frame, missing="drop").fit(rng=0, **options)
        res.summary().as_text()
    except cs.ConfsetsError:
        return
    numbers = np.column_stack([table(res), res.pvalues])
    if exact and res.diagnostics.loc["region", "value"] == "empty":
        return
    assert not np.isnan(numbers).any() and (numbers[:, 1] <= numbers[:, 2]).all()
    if not np.isfinite(numbers).all():
        assert exact and "unbounded" in res.diagnostics.loc["region", "value"]
