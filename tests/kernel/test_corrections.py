"""Each correction in the fit of one kernel, against its equation in docs/methods/kernel.md."""

import numpy as np
import pytest
from scipy import special, stats

import confsets as cs
from confsets_delta.covariance.independent import HC3
from dense import Dense, Reml
from samples import wavy_data

pytestmark = pytest.mark.usefixtures("one_kernel")

AT = np.array([[0.3], [2.5], [4.6]])
GROUPS = np.arange(90) % 11


def prior_variance(res):
    return res._fit.sandwich.prior


def pair(name="squared", d=1, groups=None, data=None, **options):
    """The fit of one kernel, and its transcription at the same bandwidths, λ and τ²."""
    y, X = data or wavy_data(90, d, noise=0.6)
    y = {"logistic": 1.0 * (y > y.mean()), "poisson": np.round(np.exp(y))}.get(name, y)
    family = cs.family(name, scale=0.5) if name == "logcosh" else name
    res = cs.KernelModel(y, X, family, **options).fit(groups=groups, rng=0)
    return res, Dense(name, y, X, res.bandwidth, res.penalty, prior_variance(res), groups)


def fixed(width=1.5, penalty=3e-3):
    return {"kernel": cs.kernel("gaussian", bandwidth=width), "penalty": penalty}


def weak_slopes():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 3))
    return pair(data=(np.sin(X[:, 0]) + 0.2 * X[:, 1] + rng.normal(size=60), X))


def agree(found, estimate, covariance, tolerance=3e-3):
    errors = np.sqrt(covariance.diagonal())
    # The fit drops directions that the penalty would all but remove; the transcription keeps them.
    np.testing.assert_allclose((found.params - estimate) / errors, 0, atol=0.01)
    scaled = (found.cov_params() - covariance) / np.outer(errors, errors)
    np.testing.assert_allclose(scaled, 0, atol=tolerance)


def values_agree(res, dense, at=AT):
    agree(res.conf_set("values", at=at, which="linear"), *dense.values(at))


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "clusters"])
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("name", ["squared", "logcosh", "poisson", "logistic"])
def test_the_whole_default_covariance(name, d, groups):
    res, dense = pair(name, d, groups)
    values_agree(res, dense, np.tile(AT, d))
    agree(res, *dense.average_slopes(), tolerance=5e-3)


def test_scores_are_divided_by_one_minus_their_leverage():
    res, dense = pair(**fixed())
    assert 0.1 < dense.leverage.max() < 0.2
    values_agree(res, dense)


def test_an_isolated_row_borrows_variance_from_its_neighbours():
    y, X = wavy_data(60)
    X[0] = 7
    res, dense = pair(data=(y, X), **fixed())
    assert dense.leverage[0] > 0.5
    values_agree(res, dense, X[:1])


def test_clusters_are_left_out_whole():
    values_agree(*pair(groups=GROUPS, **fixed()))


def test_a_binary_response_uses_the_models_variance():
    values_agree(*pair("logistic", **fixed()))


def test_the_priors_bias_is_added():
    res, dense = weak_slopes()
    at = dense.X[:10]
    assert (dense.bias(at, np.eye(10)) / dense.values(at)[1]).diagonal().max() > 0.05
    agree(res.conf_set("values", at=at), *dense.values(at), tolerance=0.01)


def test_the_kernel_that_the_features_do_not_span_counts_far_from_the_data():
    values_agree(*pair(), np.array([[14.0], [16.0]]))


def test_an_average_counts_the_sampling_of_the_inputs():
    res, dense = pair(**fixed())
    dense.shrinkage_factors, dense.f = lambda: np.ones(1), dense.z  # neither applies at a fixed λ
    agree(res, *dense.average_slopes())


def test_an_average_slope_is_divided_by_its_shrinkage_factor():
    res, dense = weak_slopes()
    assert dense.shrinkage_factors().min() < 0.95
    agree(res, *dense.average_slopes(), tolerance=0.01)


def test_an_average_slope_counts_the_plug_in_bias():
    res, dense = weak_slopes()
    agree(res, *dense.average_slopes(), tolerance=0.01)


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "clusters"])
def test_intervals_use_satterthwaites_degrees_of_freedom(groups):
    res, dense = pair(groups=groups)
    found, dof = res.conf_set("values", at=AT), [dense.dof(at[None]) for at in AT]
    np.testing.assert_allclose(found.df, dof, rtol=2e-3)
    half = found.conf_int()["upper"] - found.params
    np.testing.assert_allclose(half, stats.t.ppf(0.975, dof) * found.bse, rtol=1e-3)


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "clusters"])
def test_ellipsoids_use_hotellings_quantile(groups):
    res, dense = pair(groups=groups)
    found, dof = res.conf_set("values", at=AT), dense.dof(AT)
    distance = 4 * found.bse @ np.linalg.solve(found.cov_params(), found.bse)
    expected = stats.f.sf(distance * (dof - 2) / (3 * dof), 3, dof - 2)
    assert found.pvalue(found.params + 2 * found.bse) == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("name", ["logcosh", "poisson"])
def test_degrees_of_freedom_follow_the_losss_curvature(name):
    res, dense = pair(name, data=wavy_data(90, noise=1.5 if name == "logcosh" else 0.6))
    found = res.conf_set("values", at=AT, which="linear")
    np.testing.assert_allclose(found.df, [dense.dof(at[None]) for at in AT], rtol=2e-3)


def test_a_probabilitys_interval_is_formed_before_the_link():
    res, dense = pair("logistic")
    estimate, covariance = dense.values(AT)
    bounds = estimate[:, None] + np.outer(np.sqrt(covariance.diagonal()), [-1.96, 1.96])
    np.testing.assert_allclose(res.get_prediction(AT).conf_int(), special.expit(bounds), atol=1e-3)


def test_a_fine_grids_ellipsoid_ignores_the_priors_finest_detail():
    values = pair()[0].conf_set("values", at=np.linspace(0, 5, 100))
    assert values.contains(values.params + 0.01 * values.bse * (-1) ** np.arange(100))


def tuned(y, X, **options):
    """The fit of one kernel, and its bandwidths in standard deviations."""
    res = cs.KernelModel(y, X).fit(**options)
    return res, res.bandwidth / X.std(axis=0)


def ridge_agrees(y, X, reml=None):
    res, widths = tuned(y, X)
    expected = (reml or Reml(y, X)).undersmoothed(widths)
    np.testing.assert_allclose([res.penalty, prior_variance(res)], expected, rtol=0.05)
    return res.penalty * len(y) / Reml(y, X).at(widths)[1]


def test_undersmoothing_keeps_a_fifth_of_the_ridge():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 5, (150, 2))
    y = np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + 0.2 * rng.normal(size=150)
    assert ridge_agrees(y, X) == pytest.approx(0.2, rel=0.05)


def test_undersmoothing_gives_a_bent_fit_more_degrees_of_freedom():
    assert ridge_agrees(*wavy_data(100)) < 0.05


def noise_and_a_line(seed, slope=0.0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 5, (60, 1))
    return slope * X[:, 0] + rng.normal(size=60), X


def test_a_prior_keeps_weak_slopes_and_bends_possible():
    y, X = noise_and_a_line(0, slope=1.0)
    assert tuned(y, X)[1] == pytest.approx(Reml(y, X).best_width(), rel=0.1)
    ridge_agrees(y, X)


def test_a_prior_keeps_pure_noise_from_a_narrow_kernel():
    for seed in range(3):
        y, X = noise_and_a_line(seed)
        assert tuned(y, X)[1] == pytest.approx(Reml(y, X).best_width(), rel=0.1)


def test_tuning_allows_for_clusters_random_intercepts():
    ratios, groups = [], np.repeat(np.arange(20), 5)
    for seed in range(5):  # the search is local, and now and then ends on a lower peak
        rng = np.random.default_rng(seed)
        X = (rng.uniform(0, 5, 20)[groups] + 0.03 * rng.normal(size=100))[:, None]
        y = np.sin(X[:, 0]) + rng.normal(size=20)[groups] + 0.3 * rng.normal(size=100)
        best = Reml(y, X, groups=groups, correlation=10).best_width()
        ratios.append(tuned(y, X, groups=groups)[1] / best)
    assert np.median(ratios) == pytest.approx(1, rel=0.15)


def identity(value, *_):
    return value


def uncorrected(function, solution, ridge, leverages):
    return solution.score, solution.score**2, None


# Each correction's test with its arguments, and what takes the correction out of confsets_delta.
REMOVALS = [
    (
        test_scores_are_divided_by_one_minus_their_leverage,
        (),
        "covariance.residuals.hc3_scores",
        uncorrected,
    ),
    (
        test_an_isolated_row_borrows_variance_from_its_neighbours,
        (),
        "covariance.residuals.HIGH_LEVERAGE",
        1.0,
    ),
    (
        test_clusters_are_left_out_whole,
        (),
        "covariance.clustered.CR3.adjusted",
        lambda _, score, *rest: score,
    ),
    (test_a_binary_response_uses_the_models_variance, (), "covariance.sandwich.ModelBased", HC3),
    (
        test_the_priors_bias_is_added,
        (),
        "covariance.bias.penalty_variance",
        lambda f, *_: 0 * f.coef,
    ),
    (
        test_the_kernel_that_the_features_do_not_span_counts_far_from_the_data,
        (),
        "covariance.bias.add_unspanned",
        lambda root, _: (root, 0.0, np.zeros(len(root))),
    ),
    (
        test_an_average_counts_the_sampling_of_the_inputs,
        (),
        "covariance.sandwich.Sandwich.input_sampling",
        lambda *_: 0,
    ),
    (
        test_an_average_slope_is_divided_by_its_shrinkage_factor,
        (),
        "covariance.shrinkage.MAX_SHRINKAGE",
        0,
    ),
    (
        test_an_average_slope_counts_the_plug_in_bias,
        (),
        "covariance.shrinkage.plug_in_bias",
        lambda f, ridge, influence: np.zeros(len(influence)),
    ),
    *(
        (
            test_intervals_use_satterthwaites_degrees_of_freedom,
            (groups,),
            "covariance.satterthwaite.Satterthwaite.each",
            lambda _: np.inf,
        )
        for groups in (None, GROUPS)
    ),
    *(
        (
            test_ellipsoids_use_hotellings_quantile,
            (groups,),
            "covariance.satterthwaite.Satterthwaite.joint",
            lambda _: np.inf,
        )
        for groups in (None, GROUPS)
    ),
    (
        test_degrees_of_freedom_follow_the_losss_curvature,
        ("logcosh",),
        "covariance.satterthwaite.curvature_kappa",
        lambda *_: 1.0,
    ),
    (
        test_degrees_of_freedom_follow_the_losss_curvature,
        ("poisson",),
        "covariance.satterthwaite.score_variances",
        lambda function, solution: (np.full(90, np.mean(solution.score**2)), np.ones(90)),
    ),
    (
        test_a_probabilitys_interval_is_formed_before_the_link,
        (),
        "fitted.expansion.Scale",
        lambda *_: None,
    ),
    (
        test_a_fine_grids_ellipsoid_ignores_the_priors_finest_detail,
        (),
        "covariance.sandwich.PRIOR_RESOLUTION",
        1e-10,
    ),
    (
        test_undersmoothing_keeps_a_fifth_of_the_ridge,
        (),
        "smoothing.undersmoothing.share_for_inputs",
        lambda _: 1,
    ),
    (
        test_undersmoothing_gives_a_bent_fit_more_degrees_of_freedom,
        (),
        "smoothing.undersmoothing.share_for_extra_edf",
        lambda *_: 1.0,
    ),
    (
        test_a_prior_keeps_weak_slopes_and_bends_possible,
        (),
        "smoothing.priors.weak_effects",
        lambda widths: (0, 0 * widths),
    ),
    (test_a_prior_keeps_pure_noise_from_a_narrow_kernel, (), "smoothing.priors.NARROW_COST", 0),
    (
        test_tuning_allows_for_clusters_random_intercepts,
        (),
        "smoothing.reml.KernelREML.set_variance_ratio",
        identity,
    ),
]


@pytest.mark.parametrize(
    ("test", "arguments", "target", "without"), REMOVALS, ids=[row[2] for row in REMOVALS]
)
def test_removing_a_correction_fails_its_test(test, arguments, target, without, monkeypatch):
    monkeypatch.setattr(f"confsets_delta.{target}", without)
    with pytest.raises(AssertionError):
        test(*arguments)
