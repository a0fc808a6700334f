"""Bad input gets one of our exceptions, which names the column and the cause."""

import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import confsets as cs
from samples import clinic

DATA = clinic(40)
Y, X = DATA.ill, DATA[["age", "dose"]]
MODELS = pytest.mark.parametrize("model", [cs.ExactModel, cs.KernelModel])


def with_cell(column, value, data=DATA):
    values = data[column].astype(object if isinstance(value, str) else data[column].dtype).copy()
    values.iloc[3] = value
    return data.assign(**{column: values})


BAD_TABLES = {
    "decimal commas": (
        DATA.assign(dose=DATA.dose.map(lambda v: str(v).replace(".", ","))),
        "'dose'.*as text",
    ),
    "units": (DATA.assign(dose=DATA.dose.map("{} kg".format)), "'dose'.*as text"),
    "one n/a": (with_cell("dose", "n/a"), "'dose'.*as text: 'n/a'"),
    "dates as text": (
        DATA.assign(dose=[f"2020-01-{1 + j % 9:02}" for j in range(40)]),
        "'dose'.*dates",
    ),
    "times of day": (
        DATA.assign(dose=pd.date_range("2020", periods=40, freq="min").time),
        "'dose' holds dates or times",
    ),
    "respelled input": (with_cell("site", "North "), "'site'.*'North ', 'north'"),
    "respelled response": (
        with_cell("ill", "yes ", DATA.assign(ill=np.where(Y, "Yes", "No"))),
        "'ill'.*'Yes', 'yes ', 'No'",
    ),
    "three labels": (DATA.assign(ill=DATA.site), "'ill' must have two values.*'north'"),
    "one label": (DATA.assign(ill="no"), "always 'no'.*event="),
    "NaN": (with_cell("dose", np.nan), "'dose' is missing.*missing='drop'"),
    "inf": (with_cell("dose", np.inf), "'dose' is infinite"),
    "no rows": (DATA.iloc[:0], "no rows"),
    "twin columns": (pd.concat([DATA, DATA.dose], axis=1), "2 columns are named 'dose'"),
}


@pytest.mark.parametrize(("data", "message"), BAD_TABLES.values(), ids=BAD_TABLES)
def test_bad_tables(data, message):
    inputs = data[["dose", "site"]]
    for build in [
        lambda: cs.ExactModel.from_formula("ill ~ dose + site", data),
        lambda: cs.KernelModel.from_formula("ill ~ dose + site", data),
        lambda: cs.ExactModel(data.ill, inputs),
        lambda: cs.KernelModel(data.ill, inputs),
        lambda: cs.calibration_test(data.ill, np.full(len(data), 0.5), inputs),
    ]:
        with pytest.raises(cs.DataError, match=message):
            build()


BAD_NEW_DATA = {
    "unseen level": (with_cell("site", "east"), "'site' has unseen levels: 'east'"),
    "text as numbers": (DATA.assign(site=1), "'site' has changed between text and numbers"),
    "numbers as text": (with_cell("dose", "high"), "'dose' must hold numbers"),
    "NaN": (with_cell("dose", np.nan), "'dose' of the new data is missing"),
    "absent column": (
        DATA.rename(columns={"dose": "Dose"}),
        "no column 'dose'. Did you mean 'Dose'",
    ),
    "wrong shape": (np.ones((4, 3)), r"shape \(4, 3\)"),
}


@MODELS
@pytest.mark.parametrize(("new", "message"), BAD_NEW_DATA.values(), ids=BAD_NEW_DATA)
def test_bad_new_data(model, new, message):
    for built in (model.from_formula("ill ~ dose + site", DATA), model(Y, DATA[["dose", "site"]])):
        with pytest.raises(cs.DataError, match=message):
            built.fit().predict(new)


@MODELS
def test_a_level_unseen_by_the_formula(model):
    data = DATA.assign(ward=np.arange(40) % 3)
    for term in ("C(ward)", "C(ward * 2)"):
        with pytest.raises(cs.DataError, match="unseen level"):
            model.from_formula(f"ill ~ dose + {term}", data).fit().predict(data.assign(ward=7))


class NotANumber(cs.Ranker):
    def scores(self, labels, candidate):
        return np.full(len(labels), np.nan)


class Indefinite(cs.Kernel):
    def matrix(self, U, V):
        return 1.0 * (np.abs(U[:, :1] - V[:, 0]) < 1)


def kernel_fit(**options):
    return cs.KernelModel(DATA.level, DATA.dose, **options).fit()


def formula(text, model=cs.ExactModel, data=DATA):
    return model.from_formula(text, data)


NAN_FAMILY = cs.family("custom", prob=lambda t, X: np.log(t[0]) + 0 * X[:, 0], start={"a": -1})
CALLS = [
    (lambda: cs.ExactModel(Y[::-1], X), "indexes of the inputs and y disagree"),
    (lambda: cs.KernelModel(Y, X).fit(groups=DATA.site[::-1]), "indexes.*groups"),
    (lambda: cs.ExactModel(Y, X.to_numpy(), offset=X.age[::-1]), "indexes of y and offset"),
    (lambda: cs.calibration_test(Y[::-1], X.dose / 9), "indexes of y and prob"),
    (lambda: cs.ExactModel(Y[1:], X), "y has 39 rows but the inputs have 40"),
    (lambda: cs.calibration_test(list(Y), [0.5] * 39), "39"),
    (lambda: cs.calibration_test([], []), "no rows"),
    (lambda: cs.KernelModel(X, X), "must be one column"),
    (lambda: cs.KernelModel(Y, np.ones((40, 2, 2))), r"shape \(n,\) or \(n, d\)"),
    (lambda: cs.KernelModel(Y, [[1, 2]] * 39 + [[1]]), "differ in length"),
    (
        lambda: formula("ill ~ age + dose + I(age - 3)"),
        r"'Intercept', 'age', 'I\(age - 3\)' are aliased",
    ),
    (lambda: formula("ill ~ np.log(dose - 1)"), r"np.log\(dose - 1\).*NaN"),
    (lambda: formula("ill ~ agee"), "no column 'agee'. Did you mean 'age'"),
    (lambda: formula("ill ~ age +* dose"), "Cannot evaluate"),
    (lambda: formula("ill + (1 - ill) ~ age"), "arithmetic inside I"),
    (lambda: formula("level - age ~ dose", cs.KernelModel), "left side"),
    (lambda: formula("1 - ill ~ dose"), "must be one response"),
    (lambda: formula("ill ~ age + age^2"), "power of one term"),
    (lambda: formula("ill ~ s(age)"), "no function 's'"),
    (lambda: formula("ill ~ I(age - age.mean())").fit().predict(DATA[:2]), "whole column"),
    (lambda: formula("ill ~ I(age > age.median())", cs.KernelModel).fit().predict(DATA), "center"),
    (lambda: formula("ill ~ age", data="file.csv"), "named columns"),
    (lambda: cs.KernelModel(Y, X, "binomial"), "'binomial'. Did you mean 'logistic'"),
    (lambda: cs.KernelModel(Y, X).fit().conf_int(0.95), "For 95% confidence"),
    (lambda: cs.KernelModel(Y, X).fit().inverse(50, "age"), "between 0 and 1"),
    (lambda: cs.KernelModel(Y, X).fit().plot("age"), "matplotlib Axes"),
    (lambda: formula("level ~ age"), "must have two values"),
    (lambda: formula("ill + dose ~ age"), "'dose' must hold counts"),
    (lambda: formula("level ~ age + I(age**2)", cs.KernelModel), "'age' enters more than once"),
    (lambda: formula("level ~ age * site", cs.KernelModel), "enters more than once"),
    (lambda: cs.ExactModel(Y, X).fit(alpha=0.01, m=40), "Raise m to at least 100"),
    (lambda: cs.ExactModel(Y, X).fit(m=40).conf_int(0.001), "Raise m"),
    (lambda: cs.ExactModel(Y, X).fit(alpha=95), "alpha=0.05"),
    (lambda: cs.KernelModel(Y, X).fit(alpha=95), "alpha=0.05"),
    (lambda: cs.ExactModel(Y, X).fit(m=40, ranks=(5, 2)), "q in ranks"),
    (lambda: cs.ExactModel(Y, X, ranker="embedding").fit(m=2, alpha=0.5), "at least 3"),
    (lambda: cs.ExactModel(Y, X).fit().contains([1, 2]), r"Expected shape \(3,\)"),
    (lambda: cs.ExactModel(Y, X).fit().t_test("age - weight"), "Cannot read"),
    (lambda: cs.ExactModel(Y, X, "probit").fit().odds_ratios(), "log-odds"),
    (lambda: cs.ExactModel(Y, X, event="yes"), "not a value"),
    (lambda: cs.calibration_test(Y, X.dose), r"must lie in \[0, 1\]"),
    (lambda: cs.calibration_test(Y, np.full((40, 2), 0.4)), "add up to 1"),
    (
        lambda: cs.ExactModel(Y, X, ranker=NotANumber()).fit().rank([0, 0, 0]),
        "NotANumber gave a NaN",
    ),
    (lambda: cs.calibration_test(Y, X.dose / 9, ranker=NotANumber()), "NotANumber gave a NaN"),
    (lambda: cs.ExactModel(Y, X, NAN_FAMILY), "At its start.*NaN"),
    (
        lambda: kernel_fit(kernel="laplacian").conf_set("gradient", at=[1]),
        "Laplacian.*not differentiable",
    ),
    (lambda: kernel_fit(kernel=Indefinite()), "Indefinite is not positive definite"),
    (lambda: cs.KernelModel(Y, X, "logit"), "Did you mean 'logistic'"),
    (lambda: cs.ExactModel(Y, X, "logistic"), "Did you mean 'logit'"),
    (lambda: cs.kernel("gausian"), "Did you mean 'gaussian'"),
    (lambda: cs.kernel("gaussian", bandwith=1), "Did you mean 'bandwidth'"),
    (lambda: cs.KernelModel(Y, X).fit(cov_type="HC3"), "Choose from 'robust', 'plugin'"),
    (lambda: kernel_fit().conf_set("values"), "'at'"),
    (lambda: kernel_fit(penalty=-1), "penalty must be a number above 0"),
    (lambda: kernel_fit(kernel=cs.kernel("gaussian", bandwidth=[1, 2])), "2 bandwidths for 1"),
    (lambda: kernel_fit(freq_weights=X.dose), "whole numbers.*prob_weights"),
    (lambda: kernel_fit(weights=X.age), "freq_weights="),
    (lambda: kernel_fit(family="poisson"), "Poisson response must be 0 or more"),
    (lambda: cs.KernelModel(0 * Y, X, "logistic").fit(), "only one of its two values"),
    (lambda: cs.KernelModel(Y, X).fit(groups=[1] * 40), "one cluster"),
]


@pytest.mark.parametrize(("call", "message"), CALLS, ids=[message for _, message in CALLS])
def test_bad_calls(call, message):
    with pytest.raises(cs.ConfsetsError, match=message):
        call()


AXIS = np.linspace(0, 1, 1000)
ROWS = np.arange(200_000)
LEVELS = pd.DataFrame(
    {"y": ROWS % 2, "a": ROWS % 1000, "b": pd.Categorical(ROWS // 200), "c": ROWS}
)
PAST_LIMITS = {
    "candidates in a scan": lambda: (
        cs.ExactModel(Y, X).fit().scan(dict.fromkeys(["Intercept", *X], AXIS))
    ),
    "m times n": lambda: cs.ExactModel(np.arange(5000) % 2, np.arange(5000)).fit(m=50_000),
    "label sets": lambda: cs.calibration_test(Y, X.dose / 9, m=10**9),
    "trials": lambda: formula("a + b ~ x", data={"a": [10**10, 3], "b": [5, 10**10], "x": [0, 1]}),
    "parameters": lambda: cs.ExactModel(np.arange(99) % 2, np.eye(99)[:, :70]),
    "parameters in an exact model: 999": lambda: formula("y ~ C(a)", data=LEVELS),
    "parameters in an exact model: 1,000": lambda: cs.ExactModel(LEVELS.y, LEVELS[["b", "c"]]),
    "parameters in an exact model: 4,999": lambda: formula("y ~ C(np.floor(c / 40))", data=LEVELS),
    "levels of a categorical input: 998,001": lambda: cs.KernelModel.from_formula(
        "c ~ C(a):b", LEVELS, penalty=1.0
    ),
    "columns in a kernel model's terms": lambda: formula(
        "c ~ C(a):b + s(c)", cs.KernelModel, LEVELS
    ).fit(),
    "max_rank": lambda: kernel_fit(max_rank=10**6),
    "levels": lambda: cs.KernelModel(np.arange(3000), [f"id{j}" for j in range(3000)]),
    "joint set": lambda: kernel_fit().conf_set("values", at=np.linspace(1, 5, 6000)).axes,
}


@pytest.mark.parametrize(("message", "call"), PAST_LIMITS.items(), ids=PAST_LIMITS)
def test_work_past_a_limit_is_refused_at_once(message, call):
    with pytest.raises(cs.LimitError, match=message):
        call()  # which also does the imports
    start = time.process_time()
    tracemalloc.start()
    with pytest.raises(cs.LimitError):
        call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert time.process_time() - start < 1 and peak < 30e6


def test_a_misspelt_option_gets_pythons_own_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'ranker'"):
        cs.ExactModel.from_formula("ill ~ age", clinic(), rankr="knn")
