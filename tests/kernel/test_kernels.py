import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern

import confsets as cs

WIDTHS = np.array([0.7, 2.0])
A, B = np.random.default_rng(0).normal(size=(2, 900, 2))
REFERENCES = {
    "gaussian": RBF(),
    "laplacian": Matern(nu=0.5),
    "matern32": Matern(nu=1.5),
    "matern52": Matern(nu=2.5),
    "linear": DotProduct(0),
    "polynomial": DotProduct(1) ** 2,
    "exponential": lambda U, V: np.exp(U @ V.T),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_values_match_scikit_learn(name):
    expected = REFERENCES[name](A[:9] / WIDTHS, B[:7] / WIDTHS)
    np.testing.assert_allclose(cs.kernel(name, bandwidth=WIDTHS)(A[:9], B[:7]), expected)


def test_sums_and_products_keep_each_parts_bandwidth():
    gaussian, matern = cs.kernel("gaussian", bandwidth=2), cs.kernel("matern32", bandwidth=WIDTHS)
    expected = (RBF(2) + Matern(WIDTHS, nu=1.5) * RBF(2))(A[:9], B[:7])
    np.testing.assert_allclose((gaussian + matern * gaussian)(A[:9], B[:7]), expected)


@pytest.mark.parametrize("rows", [100, 900])
@pytest.mark.parametrize("name", ["gaussian", "matern32", "polynomial"])
def test_the_factor_reproduces_the_matrix(name, rows):
    kernel, X = cs.kernel(name, bandwidth=2.0), A[:rows]
    features = kernel.factor(X).features(X)
    np.testing.assert_allclose(features @ features.T, kernel(X, X), atol=1e-9)


@pytest.mark.parametrize("name", ["gaussian", "laplacian", "matern32", "matern52"])
def test_the_bandwidths_derivative_matches_differences(name):
    kernel, weights = cs.kernel(name), np.random.default_rng(1).normal(size=(9, 7))
    arguments = np.array([0.3, -1.0]), WIDTHS, A[:9], B[:7], weights
    numerical = cs.Kernel.width_derivative(kernel, *arguments)
    np.testing.assert_allclose(kernel.width_derivative(*arguments), numerical, rtol=1e-6)
