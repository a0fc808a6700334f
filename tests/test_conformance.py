"""Every built-in passes its check, and each check catches the mistakes that authors make."""

import threading

import numpy as np
import pytest

import confsets as cs
from confsets import testing
from confsets_delta import Loss

OPTIONS = {
    "basis": {"functions": [lambda X: np.cos(X[:, 0]), lambda X: X[:, 0] / 2]},
    "custom": {"prob": lambda t, X: np.exp(-t[0] * X[:, 0]), "start": {"rate": 1}},
    "values": {"at": [1.0, 2.0]},
    "gradient": {"at": [1.0, 2.0]},
    "contrast": {"at": [1.0, 2.0], "baseline": 3.0},
    "inner-product": {"at": [1.0, 2.0], "weights": [1, -2]},
    "partial-dependence": {"column": "x1", "grid": [1.0, 2.0]},
}
BUILT_IN = cs.plugins().query("source.str.startswith('confsets_')", engine="python")


@pytest.mark.parametrize(("kind", "name"), BUILT_IN[["kind", "name"]].to_numpy().tolist())
def test_built_ins_conform(kind, name):
    check = getattr(testing, f"check_{kind}")
    assert check(getattr(cs, kind)(name, **OPTIONS.get(name, {}))) is None


def test_composite_kernels_and_averages_over_several_inputs_conform():
    kernel = cs.kernel("gaussian", bandwidth=2) * cs.kernel("linear") + cs.kernel("matern52")
    assert testing.check_kernel(kernel) is None
    rng = np.random.default_rng(0)
    data = {
        "x": rng.normal(size=99),
        "g": rng.choice(list("abc"), 99),
        "y": rng.integers(2, size=99),
    }
    res = cs.KernelModel.from_formula("y ~ x + g", data, kernel=kernel).fit()
    for options in [
        {"name": "average-slopes"},
        {"name": "partial-dependence", "column": "x", "grid": [0, 1]},
    ]:
        assert testing.check_functional(cs.functional(**options), res) is None


def variant(base, **members):
    return type("Broken", (base,), members)()


def moments(self, labels, candidate):
    return (((labels - candidate.prob) @ candidate.X) ** 2).sum(axis=1)


def remembering(self, labels, candidate):
    changed = (labels != getattr(self, "last", labels)).sum(axis=1)
    self.last = labels
    return moments(self, labels, candidate) + changed


def preparing_in_place(self, X, rng):
    self.scale = X.std()
    return self


def writing(self, labels, candidate):
    labels -= candidate.prob
    return labels.sum(axis=1) ** 2


def locking(self):
    self.lock = threading.Lock()


def gaussian(self, U, V):
    return np.exp(-((U[:, None] - V) ** 2).sum(axis=2) / 2)


def square(factor):
    def linearise(self, fit):
        features = fit.features(fit.encode([1.0]))
        return cs.Linearisation(
            (features @ fit.coef) ** 2, factor * (features @ fit.coef) * features
        )

    return linearise


LOGIT = type(cs.family("logit"))
SQUARED = {"value": lambda s, y, t: (y - t) ** 2}
BROKEN = [
    ("ranker", variant(cs.Ranker, scores=lambda s, y, c: (y - c.prob).sum(axis=0)), "shape"),
    ("ranker", variant(cs.Ranker, scores=lambda s, y, c: np.zeros(len(y))), "no power"),
    ("ranker", variant(cs.Ranker, scores=lambda s, y, c: -moments(s, y, c)), "no power"),
    ("ranker", variant(cs.Ranker, scores=remembering), "hidden state"),
    (
        "ranker",
        variant(cs.Ranker, scores=lambda s, y, c: np.random.default_rng().random(len(y))),
        "random",
    ),
    ("ranker", variant(cs.Ranker, scores=moments, prepare=preparing_in_place), "new object"),
    ("ranker", variant(cs.Ranker, scores=writing), "read-only"),
    ("ranker", variant(cs.Ranker, scores=moments, __init__=locking), "cannot reach a worker"),
    ("ranker", variant(cs.QuadraticRanker, features=lambda s, X: X.T), "raised"),
    ("family", variant(LOGIT, prob=lambda s, t, X: X @ t.T), "shape"),
    ("family", variant(LOGIT, prob=lambda s, t, X: t @ X.T), r"\[0, 1\]"),
    (
        "family",
        variant(LOGIT, slope=lambda s, index: np.ones_like(index)),
        "jacobian is not the derivative",
    ),
    ("family", variant(LOGIT, __init__=locking), "cannot reach a worker"),
    (
        "family",
        variant(Loss, **SQUARED, derivatives=lambda s, y, t: (t - y, 2 + 0 * t)),
        "first derivative",
    ),
    (
        "family",
        variant(Loss, **SQUARED, derivatives=lambda s, y, t: (2 * (t - y), 1 + 0 * t)),
        "second derivative",
    ),
    ("kernel", variant(cs.Kernel, matrix=lambda s, U, V: V @ U.T), "shape"),
    (
        "kernel",
        variant(cs.Kernel, matrix=lambda s, U, V: np.tanh(U @ V.T)),
        "not positive definite",
    ),
    (
        "kernel",
        variant(cs.Kernel, matrix=gaussian, gradient=lambda s, U, V: U[:, None] - V),
        "gradient is not",
    ),
    ("kernel", variant(cs.Kernel, matrix=gaussian, __init__=locking), "cannot reach a worker"),
    ("functional", variant(cs.Functional, linearise=square(1)), "its derivative is not"),
    (
        "functional",
        variant(
            cs.Functional, linearise=lambda s, f: cs.Linearisation(f.coef[:1], f.coef[:, None])
        ),
        "shape",
    ),
    (
        "functional",
        variant(cs.Functional, linearise=square(2), __init__=locking),
        "cannot reach a worker",
    ),
]


@pytest.mark.parametrize(
    ("kind", "plugin", "fault"), BROKEN, ids=[f"{b[0]}: {b[2]}" for b in BROKEN]
)
def test_a_broken_plugin_is_caught(kind, plugin, fault):
    with pytest.raises(AssertionError, match=f"Broken.*{fault}"):
        getattr(testing, f"check_{kind}")(plugin)


def test_their_repaired_twins_pass():
    assert testing.check_ranker(variant(cs.Ranker, scores=moments)) is None
    assert testing.check_kernel(variant(cs.Kernel, matrix=gaussian)) is None
    assert testing.check_functional(variant(cs.Functional, linearise=square(2))) is None
