"""What the fit derives for sums and averages that no built-in functional asks for."""

import numpy as np
import pytest

import confsets as cs
from samples import covers, wavy_data


class Declared(cs.Functional):
    def __init__(self, declare):
        self.declare = declare

    def linearise(self, fit):
        return self.declare(fit)


@pytest.fixture(scope="module", params=["squared", "logistic"])
def res(request):
    y, X = wavy_data(150, 2)
    return cs.KernelModel(y > 1.2 if request.param == "logistic" else y, X).fit()


def test_values_and_slopes_in_one_sum(res):
    # A tangent's value one step on, from inside the data to far outside, where the unseen counts.
    points, step = np.array([[2.0, 2], [9, 2]]), np.array([1e-3, 2e-3])
    slopes = np.eye(2)[:, :, None] * step
    tangent = Declared(lambda fit: fit.weighted_sum(points, np.eye(2), slopes))
    cs.testing.check_functional(tangent, res)
    found, ahead = res.conf_set(tangent), res.get_prediction(points + step)
    np.testing.assert_allclose(found.params, ahead.predicted_mean, atol=1e-5)
    np.testing.assert_allclose(found.bse, ahead.se_mean, rtol=2e-3)


def test_many_sums_keep_their_variances(res):
    at = np.random.default_rng(0).uniform(-3, 8, (600, 2))
    many, few = (res.conf_set("gradient", at=points) for points in (at, at[-20:]))
    np.testing.assert_allclose(many.bse[-40:], few.bse, rtol=1e-3)


def test_averages_over_a_subset_with_held_inputs_and_row_weights(res):
    X = res.model.sample.X
    subset, readings = X[:, 1] > 2, [cs.Reading(0, {1: 3.0}, X[:, 0]), cs.Reading(weight=-2)]
    average = Declared(lambda fit: fit.population_average([readings], subset=subset))
    cs.testing.check_functional(average, res)
    slopes = res.conf_set("gradient", at=X * [1, 0] + [0, 3], along="x1").params.to_numpy()
    expected = (X[:, 0] * slopes - 2 * res.predict())[subset].mean()
    assert res.conf_set(average).params.item() == pytest.approx(expected)


def test_a_subgroups_average_slope_and_an_elasticity_cover():
    # For sin x on [0, 5]: the mean of cos x below 2, and the mean of x cos x.
    truth = np.array([np.sin(2) / 2, np.sin(5) + (np.cos(5) - 1) / 5])

    def trial(rng):
        x = rng.uniform(0, 5, 200)
        fit = cs.KernelModel(np.sin(x) + 0.1 * rng.normal(size=200), x).fit()
        averages = [
            lambda f: f.population_average([cs.Reading(along=0)], subset=x < 2),
            lambda f: f.population_average([cs.Reading(along=0, weight=x)]),
        ]
        bounds = np.vstack([fit.conf_set(Declared(average)).conf_int() for average in averages])
        return dict(enumerate(covers(bounds, truth)))

    assert cs.coverage_study(trial, 120, rng=0)["mean"].between(0.9, 0.995).all()


def averaged(res, readings, **options):
    return res.conf_set(Declared(lambda fit: fit.population_average([readings], **options)))


def test_the_order_of_readings_changes_nothing(res):
    for readings in [
        [cs.Reading(along=0), cs.Reading(along=1)],
        [cs.Reading(held={0: 1.0, 1: 1.0}), cs.Reading(weight=-1)],
    ]:
        turned = [cs.Reading(r.along, dict(reversed(r.held.items())), r.weight) for r in readings]
        np.testing.assert_allclose(averaged(res, turned[::-1]).bse, averaged(res, readings).bse)


def test_a_subset_of_few_clusters_has_few_degrees_of_freedom():
    groups = np.repeat(np.arange(30), 6)

    def fit(rng):
        x = rng.normal(size=30)[groups] + 0.1 * rng.normal(size=180)
        return cs.KernelModel(x + 0.2 * rng.normal(size=180), x).fit(groups=groups)

    def trial(rng):
        return averaged(fit(rng), cs.Reading(), subset=groups < 3).contains([0.0])

    assert cs.coverage_study(trial, 80, rng=0)["mean"].item() > 0.9
    with pytest.raises(cs.DataError, match="one row or cluster"):
        averaged(fit(np.random.default_rng(0)), cs.Reading(), subset=groups == 0)


def test_a_subsample_of_weighted_rows_counts_each_row_as_one_draw():
    y, X = wavy_data(1000, 2, noise=0.01)
    res = cs.KernelModel(y, X, freq_weights=np.full(1000, 100)).fit()
    error = averaged(res, cs.Reading(), most_rows=500).bse.item()
    assert error == pytest.approx(y.std() * np.sqrt((1 - 0.5) / 500), rel=0.1)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda f: f.population_average([]), "at least one Reading"),
        (lambda f: f.population_average([cs.Reading(along=2)]), "0 to 1"),
        (lambda f: f.population_average([cs.Reading(weight=np.ones(3))]), "each of the 150"),
        (lambda f: f.population_average([cs.Reading()], subset=[0, 1]), "True or False"),
        (lambda f: f.population_average([cs.Reading()], most_rows=0), "most_rows"),
        (lambda f: f.population_average([cs.Reading(held={0: [1, 2]})]), "at one number"),
        (lambda f: f.population_average([cs.Reading()], names="mean"), "list of names"),
        (lambda f: f.weighted_sum(np.ones((3, 2)), [1, 2]), r"shape \(3,\)"),
        (lambda f: f.weighted_sum(np.ones((3, 2)), slopes=np.ones((2, 3))), r"shape \(3, 2\)"),
        (lambda f: f.weighted_sum(np.ones((1, 2)), [[1], [2]], [[1, 1]]), "each of the sums"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused(declare, message, res):
    with pytest.raises(cs.ConfsetsError, match=message):
        res.conf_set(Declared(declare))
