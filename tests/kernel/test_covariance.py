"""The low-rank fit against the paper's dense formulas, and against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import integrate, special, stats

import confsets as cs
from samples import logit_data, wavy_data

PENALTY, WIDTH = 1e-3, 0.9
AT = np.array([0.7, 2.5, 5.6])
# L' and L'' in t, written out afresh.
DERIVATIVES = {
    "squared": lambda y, t: (2 * (t - y), 2 + 0 * t),
    "logcosh": lambda y, t: (-np.tanh(y - t), np.cosh(y - t) ** -2),
    "logistic": lambda y, t: (
        -(2 * y - 1) * special.expit((1 - 2 * y) * t),
        0.25 / np.cosh(t / 2) ** 2,
    ),
    "poisson": lambda y, t: (np.exp(t) - y, np.exp(t)),
}


def k(a, b):
    return np.exp(-((np.asarray(a)[..., None] - b) ** 2) / (2 * WIDTH**2))


class Dense:
    def __init__(self, name, y, x, intercept):
        n, K = len(x), k(x, x)
        self.x, self.weights, self.constant = x, np.zeros(n), 0.0
        size = n + intercept
        for _ in range(40):
            self.first, second = DERIVATIVES[name](y, K @ self.weights + self.constant)
            jacobian = np.block(
                [
                    [2 * PENALTY * np.eye(n) + second[:, None] * K / n, second[:, None] / n],
                    [np.ones(n), 0],
                ]
            )
            gaps = np.r_[self.first / n + 2 * PENALTY * self.weights, self.weights.sum()]
            step = np.linalg.solve(jacobian[:size, :size], gaps[:size]) * (1 if _ > 8 else 0.4)
            self.weights -= step[:n]
            self.constant -= step[n:].sum()
        system = np.block(
            [[2 * PENALTY * np.eye(n) + K * second / n, -np.ones((n, 1))], [second / n, 0]]
        )
        self.system = system[:size, :size]

    def f(self, t):
        return k(t, self.x) @ self.weights

    def functional(self, name):
        """The value, the representers at the inputs, the derivative along 1, and the row terms."""
        x, f, c = self.x, self.f, self.constant

        def area(function):
            return integrate.quad_vec(function, 1, 4, epsabs=1e-12)[0]

        def slope(a):
            return k(a, x) * (x - a[:, None]) / WIDTH**2

        own = slope(x) @ self.weights
        norm, l2 = np.sqrt(self.weights @ f(x)), np.sqrt(area(lambda t: f(t) ** 2))
        return {
            "values": (f(AT) + c, k(AT, x), 1, 0),
            "gradient": (slope(AT) @ self.weights, slope(AT), 0, 0),
            "contrast": (f(AT[1:]) - f(AT[0]), k(AT[1:], x) - k(AT[0], x), 0, 0),
            "inner-product": (f(2.0), k(2.0, x), 0, 0),
            "integral": (area(f) + 3 * c, area(lambda t: k(t, x)), 3, 0),
            "rkhs-norm": (norm, f(x) / norm, 0, 0),
            "l2-norm": (l2, area(lambda t: f(t) * k(t, x)) / l2, 0, 0),
            "average-slopes": (own.mean(), slope(x).mean(axis=0), 0, own[:, None]),
        }[name]

    def infer(self, name):
        value, representers, along_one, own = self.functional(name)
        representers, n = np.atleast_2d(representers).T, len(self.x)
        right = np.vstack([representers, np.full(representers.shape[1], along_one)])
        g = -self.first[:, None] * np.linalg.solve(self.system, right[: len(self.system)])[:n] + own
        return np.atleast_1d(value), np.atleast_2d(np.cov(g.T, ddof=0)) / n


LINEAR = {"which": "linear"}
OPTIONS = {
    "values": {"at": AT} | LINEAR,
    "gradient": {"at": AT} | LINEAR,
    "contrast": {"at": AT} | LINEAR,
    "inner-product": {"h": lambda X: k(2.0, X[:, 0])},
    "integral": {"lower": 1, "upper": 4} | LINEAR,
    "rkhs-norm": {},
    "l2-norm": {"lower": 1, "upper": 4},
    "average-slopes": LINEAR,
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", DERIVATIVES)
def test_every_functional_matches_the_dense_formula(name, tied, intercept):
    y, X = wavy_data(70, noise=0.7)
    y = {"logistic": 1.0 * (y > 0), "poisson": np.round(np.exp(y))}.get(name, y)
    x = np.round(2 * X[:, 0]) / 2 if tied else X[:, 0]
    family = cs.family(name, scale=0.5) if name == "logcosh" else name
    kernel = cs.kernel("gaussian", bandwidth=WIDTH)
    res = cs.KernelModel(y, x, family, kernel, PENALTY, intercept).fit(cov_type="plugin")
    dense = Dense(name, y, x, intercept)
    for functional, options in OPTIONS.items():
        found, (value, covariance) = res.conf_set(functional, **options), dense.infer(functional)
        np.testing.assert_allclose(found.params, value, rtol=1e-6, atol=1e-7, err_msg=functional)
        np.testing.assert_allclose(
            found.cov_params(), covariance, atol=1e-6 * covariance.max(), rtol=0, err_msg=functional
        )


def linear_fit(y, X, **options):
    return cs.KernelModel(y, X, kernel="linear", penalty=1e-12).fit(**options)


@pytest.mark.parametrize("binary", [False, True])
def test_a_linear_kernel_gives_hc0(binary):
    y, X = logit_data(150, [0.2, 1.0, -0.5]) if binary else wavy_data(150, 2)
    model = (sm.Logit if binary else sm.OLS)(y, sm.add_constant(X))
    theirs = model.fit(cov_type="HC0", **{"disp": 0} if binary else {})
    ours = linear_fit(y, X, cov_type="plugin").conf_set("average-slopes", which="linear")
    np.testing.assert_allclose(ours.params, theirs.params[1:], rtol=1e-6)
    np.testing.assert_allclose(ours.cov_params(), theirs.cov_params()[1:, 1:], rtol=1e-6)
    np.testing.assert_allclose(ours.conf_int(), theirs.conf_int()[1:], rtol=1e-6)
    joint = theirs.wald_test((np.eye(3)[1:], ours.params + ours.bse), scalar=True, use_f=False)
    assert ours.pvalue(ours.params + ours.bse) == pytest.approx(joint.pvalue, rel=1e-5)


def test_robust_is_hc3_and_clusters_are_the_jackknife():
    y, X = wavy_data(120, 2)
    design, groups = sm.add_constant(X), np.arange(120) % 12
    ols = sm.OLS(y, design)
    np.testing.assert_allclose(linear_fit(y, X).bse, ols.fit(cov_type="HC3").bse[1:], rtol=1e-3)
    plain = ols.fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})
    np.testing.assert_allclose(
        linear_fit(y, X, groups=groups, cov_type="plugin").bse, plain.bse[1:], rtol=1e-6
    )
    without = np.array(
        [sm.OLS(y[groups != g], design[groups != g]).fit().params for g in range(12)]
    )
    clustered = linear_fit(y, X, groups=groups)
    np.testing.assert_allclose(clustered.bse, np.sqrt(12 * without.var(axis=0))[1:], rtol=1e-5)
    assert clustered.df.between(7, 11).all()


def test_average_slopes_of_a_probability_match_statsmodels_margins():
    y, X = logit_data(400, [0.2, 1.0, -0.5])
    X[:, 1] = X[:, 1] > 0
    margins = sm.Logit(y, sm.add_constant(X)).fit(disp=0).get_margeff(dummy=True)
    ours = linear_fit(y, X)
    np.testing.assert_allclose(ours.params, margins.margeff, rtol=1e-6)
    # Ours adds the sampling of the inputs, which statsmodels leaves out.
    assert (ours.bse / margins.margeff_se >= 1).all() and (
        ours.bse / margins.margeff_se < 1.05
    ).all()


def test_the_axes_are_those_of_the_chi_squared_ellipsoid():
    res = cs.KernelModel(*wavy_data(100), penalty=1e-3).fit(cov_type="plugin")
    found = res.conf_set("values", at=[1.0, 1.5, 3.0])
    lengths, directions = found.axes["half_length"].to_numpy(), found.axes.iloc[:, 1:].to_numpy()
    expected = np.sqrt(stats.chi2.ppf(0.95, 3) * np.linalg.eigvalsh(found.cov_params()))[::-1]
    np.testing.assert_allclose(lengths, expected)
    tips = lengths[:, None] * directions
    assert found.contains(found.params.to_numpy() + 0.999 * tips).all()
    assert not found.contains(found.params.to_numpy() - 1.001 * tips).any()


def test_the_fit_and_its_cross_validation_match_scikit_learn():
    from sklearn.kernel_ridge import KernelRidge

    y, X = wavy_data(200, 2)
    kernel = cs.kernel("gaussian", bandwidth=1.5)
    res = cs.KernelModel(y, X, None, kernel, [1e-11, 1e-4, 1.0], intercept=False).fit(rng=0)
    assert res.penalty == 1e-4 and "regularized function" in res.summary().as_text()
    theirs = KernelRidge(200 * 1e-4, kernel="rbf", gamma=1 / 4.5).fit(X, y)
    np.testing.assert_allclose(res.predict(X), theirs.predict(X), atol=1e-8)
