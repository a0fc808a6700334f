"""Intervals for a new observation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import confsets as cs
from samples import covers, panel

FIT = cs.KernelModel.from_formula
RESPONSES = {
    "changing": ("squared", lambda rng, x: np.sin(5 * x) + (0.1 + x**2) * rng.normal(size=len(x))),
    "skewed": ("squared", lambda rng, x: x + (0.2 + x) * rng.lognormal(size=len(x))),
    "quantile": (
        cs.family("smooth-pinball", quantile=0.9),
        lambda rng, x: (0.3 + x) * rng.normal(size=len(x)),
    ),
    "counts": ("poisson", lambda rng, x: rng.poisson(rng.gamma(3, np.exp(2 + 2 * x)))),
    "amounts": ("gamma", lambda rng, x: rng.gamma(1 + 6 * x, np.exp(x))),
    "zeros": ("tweedie", lambda rng, x: rng.gamma(rng.poisson(0.5 + 4 * x), 1.0)),
}


def observed(res, new, **options):
    frame = res.get_prediction(new).summary_frame(observation=True, **options)
    return frame[["obs_ci_lower", "obs_ci_upper"]].to_numpy()


@pytest.mark.parametrize("kind", RESPONSES)
def test_each_third_of_the_range_is_covered(kind):
    family, respond = RESPONSES[kind]

    def trial(rng):
        x, new = rng.random(500), np.linspace(0, 1, 900)
        inside = covers(
            observed(cs.KernelModel(respond(rng, x), x, family).fit(), new), respond(rng, new)
        )
        return dict(enumerate(inside.reshape(3, -1).mean(axis=1)))

    assert cs.coverage_study(trial, 12, rng=0)["mean"].between(0.925, 0.975).all()


def test_even_normal_noise_gives_the_classical_interval():
    data = panel(200, 20).assign(y=lambda d: d.y - d.truth + d.x)
    expected = smf.ols("y ~ x", data).fit().get_prediction(data[:50]).summary_frame(alpha=0.1)
    found = observed(FIT("y ~ x", data, kernel="linear").fit(), data[:50], alpha=0.1)
    np.testing.assert_allclose(found, expected[["obs_ci_lower", "obs_ci_upper"]], atol=0.07)


def test_the_noise_follows_a_factor_and_a_new_level_adds_its_variance():
    data = panel(40, 20).assign(
        y=lambda d: d.truth + (d.y - d.truth) * np.where(d.sex == "f", 3, 1)
    )
    res = FIT("y ~ x + s(z) + treat + sex + re(unit)", data).fit()
    new = pd.DataFrame(
        {"x": 0, "z": 0, "treat": 0, "sex": list("fmm"), "unit": ["u0001", "u0001", "new"]}
    )
    loud, quiet, unknown = np.diff(observed(res, new)).ravel()
    assert (
        loud == pytest.approx(2 * 1.96 * 1.5, rel=0.2) and quiet < loud / 2 and unknown > 2 * quiet
    )


def test_a_label_is_certain_only_where_the_other_is_rarer_than_alpha():
    x = np.random.default_rng(0).uniform(-8, 8, 2000)
    y = np.random.default_rng(1).logistic(size=2000) < x
    assert observed(cs.KernelModel(y, x).fit(), [-6, 0, 6]).tolist() == [[0, 0], [0, 1], [1, 1]]
    with pytest.raises(cs.OptionError, match="a mean, a median or a quantile"):
        observed(cs.KernelModel(y, x, "smooth-hinge").fit(), [0])


@pytest.mark.parametrize("options", [{}, {"penalty": 1e-2}])
def test_a_small_sample_reaches_past_its_own_extremes(options):
    def trial(rng):
        res = cs.KernelModel(rng.normal(size=12), rng.random(12), **options).fit()
        return covers(observed(res, rng.random(50)), rng.normal(size=50)).mean()

    assert 0.92 < cs.coverage_study(trial, 60, rng=0)["mean"].item() < 0.995


def test_counts_of_successes_have_no_new_observation():
    data = pd.DataFrame({"x": np.arange(30), "s": np.arange(30) % 7, "f": 5})
    fitted = cs.KernelModel.from_formula("s + f ~ x", data).fit().get_prediction([3])
    with pytest.raises(cs.OptionError, match="number of trials"):
        fitted.summary_frame(observation=True)
