"""A stranger's plugin for each of the four hooks, built on public names alone, from end to end."""

import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import confsets as cs
from confsets_delta import Likelihood, Loss
from samples import clinic, covers, logit_data, wavy_data


class Moments(cs.Ranker):
    def scores(self, labels, candidate):
        return (((labels - candidate.prob) @ candidate.X) ** 2).sum(axis=1)


class Cauchit(cs.IndexFamily):
    distribution = stats.cauchy  # an author's own use of the name does no harm

    def mean(self, index):
        return 0.5 + np.arctan(index) / np.pi

    def slope(self, index):
        return 1 / (np.pi * (1 + index**2))

    def link(self, prob):
        return self.distribution.ppf(prob)


class Cauchy(cs.Kernel):
    def matrix(self, U, V):
        return 1 / (1 + ((U[:, None] - V) ** 2).sum(axis=2))

    def gradient(self, U, V):
        return -2 * (U[:, None] - V) * self.matrix(U, V)[:, :, None] ** 2


class MeanSlope(cs.Functional):
    def linearise(self, fit):
        return fit.population_average([cs.Reading(along=0)], names=["mean slope"])


@dataclass
class Parabolas(cs.FittedFunction):
    """The log of the mean is a constant plus a parabola in each input."""

    coef: np.ndarray
    sample: cs.Sample

    def features(self, X):
        return np.column_stack([X, X**2, np.ones(len(X))])

    def feature_slopes(self, X):
        unit = np.broadcast_to(np.eye(X.shape[1]), (len(X), X.shape[1], X.shape[1]))
        return np.concatenate([unit, 2 * X[:, None] * unit, 0 * X[:, :, None]], axis=2)

    def mean(self, index, order=0):
        return np.exp(index)

    def with_coef(self, coef):
        return replace(self, coef=coef)


class ParabolasFit(cs.KernelFit):
    penalty, target, checks = 0.0, "the closest parabolas", ()

    def __init__(self, sample):
        features = Parabolas(None, sample).features(sample.X)
        weights = np.array(sample.frequencies)
        glm = sm.GLM(sample.y, features, sm.families.Poisson(), freq_weights=weights).fit()
        self.function, self.bandwidth = Parabolas(glm.params, sample), sample.X.std(axis=0)
        self.influence = glm.cov_params() @ features.T * (sample.y - glm.mu)

    def infer(self, functional):
        linear = functional.linearise(self.function)
        return cs.Inference.of(linear, self.influence, self.function.sample)


class PoissonParabolas(cs.KernelFamily):
    def fit(self, sample, options):
        return ParabolasFit(sample)


@cs.hookimpl
def confsets_rankers():
    return {"moments": Moments}


@cs.hookimpl
def confsets_families():
    return {"cauchit": Cauchit, "parabolas": PoissonParabolas}


@cs.hookimpl
def confsets_kernels():
    return {"cauchy": Cauchy}


@cs.hookimpl
def confsets_functionals():
    return {"mean-slope": MeanSlope}


@pytest.fixture(scope="module", autouse=True)
def installed(tmp_path_factory):
    """This module as a distribution with an entry point. Only the reloading is internal."""
    from confsets.core import registry

    info = tmp_path_factory.mktemp("site") / "stranger-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stranger\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[confsets]\nstranger = stranger\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(info.parent)
        patch.setitem(sys.modules, "stranger", sys.modules[__name__])
        registry._table.cache_clear()
        yield
    registry._table.cache_clear()


def drawn(*pictures):
    for ax in pictures:
        ax.figure.canvas.draw()
    return all(ax.has_data() for ax in pictures)


@pytest.mark.parametrize("choice", [{"ranker": "moments"}, {"family": "cauchit"}], ids=str)
def test_a_ranker_and_a_parametric_family(choice):
    [(kind, name)] = choice.items()
    getattr(cs.testing, f"check_{kind}")(getattr(cs, kind)(name))
    y, X = logit_data(150, [0, 1.0])
    res = cs.ExactModel(y, X, **choice).fit(m=40, rng=0)
    assert name in res.summary().as_text() and res.pvalues["x1"] <= 0.05
    at = np.array([-1.0, 0, 1])
    assert covers(res.get_prediction(at).conf_int(), special.expit(at)).all()
    assert drawn(res.plot(), res.plot_intervals(), res.plot_curve())


def test_a_kernel():
    cs.testing.check_kernel(cs.kernel("cauchy"))
    res, at = cs.KernelModel(*wavy_data(200), kernel="cauchy").fit(rng=0), np.arange(1.0, 5)
    assert "cauchy" in res.summary().as_text() and res.contains([np.sin(5) / 5])
    assert covers(res.get_prediction(at).conf_int(simultaneous=True), np.sin(at)).all()
    assert drawn(res.plot(), res.curve(derivative=True).plot())


@pytest.fixture(scope="module")
def counts():
    data = clinic(150)
    return data.assign(y=np.random.default_rng(0).poisson(np.exp(np.sin(data.dose / 3))))


def test_a_kernel_family_that_is_no_loss(counts):
    family = cs.family("parabolas")
    assert not isinstance(family, Loss)
    cs.testing.check_family(family)
    res = cs.KernelModel.from_formula("y ~ dose + age", counts, "parabolas").fit(rng=0)
    assert "the closest parabolas" in res.summary().as_text()

    formula = "y ~ dose + age + I(dose**2) + I(age**2)"
    glm = sm.GLM.from_formula(formula, counts, family=sm.families.Poisson()).fit(cov_type="HC0")
    ours, theirs = (fit.get_prediction(counts[:5]).summary_frame() for fit in (res, glm))
    np.testing.assert_allclose(ours[["mean", "mean_se"]], theirs[["mean", "mean_se"]], rtol=1e-4)

    def slopes(coef):
        _, linear, _, square, _ = coef
        return glm.model.predict(coef) * (linear + 2 * square * counts.dose)

    coef = glm.params.to_numpy()
    gradient = [(slopes(coef + h) - slopes(coef - h)).mean() / 2e-7 for h in 1e-7 * np.eye(5)]
    design = glm.model.exog
    moves = (
        design * glm.resid_response.to_numpy()[:, None] @ np.linalg.inv(design.T * glm.mu @ design)
    )
    variance = ((moves @ gradient + (slopes(coef) - slopes(coef).mean()) / len(counts)) ** 2).sum()
    assert res.params["dose"] == pytest.approx(slopes(coef).mean())
    assert res.bse["dose"] == pytest.approx(np.sqrt(variance), rel=1e-4)
    curves = [res.partial_dependence("dose"), res.curve("age", derivative=True)]
    assert drawn(res.plot(), *(curve.plot() for curve in curves))
    assert res.inverse(2.0, along="dose").crossings


@pytest.mark.parametrize(
    ("name", "options"),
    {
        "values": {"at": [1.0, 2.0]},
        "gradient": {"at": [1.0, 2.0]},
        "contrast": {"at": [1.0, 2.0]},
        "integral": {},
        "average-slopes": {},
        "partial-dependence": {"column": "dose", "grid": [1.0, 2.0]},
        "mean-slope": {},
    }.items(),
)
def test_the_functionals_work_on_a_strangers_fit(name, options, counts):
    res = cs.KernelModel.from_formula("y ~ dose", counts, "parabolas").fit()
    assert cs.testing.check_functional(cs.functional(name, **options), res) is None


@pytest.mark.parametrize("name", ["rkhs-norm", "l2-norm"])
def test_a_norm_is_refused_for_a_fit_that_names_no_rkhs(name, counts):
    with pytest.raises(cs.OptionError, match="Parabolas gives none"):
        cs.KernelModel.from_formula("y ~ dose", counts, "parabolas").fit().conf_set(name)


@pytest.mark.parametrize("groups", [None, np.arange(150) % 15], ids=["rows", "clusters"])
@pytest.mark.parametrize("response", ["level", "ill"])
def test_a_functional_that_says_what_it_is_gets_every_correction(response, groups, counts):
    cs.testing.check_functional(cs.functional("mean-slope"))
    res = cs.KernelModel.from_formula(f"{response} ~ dose", counts).fit(groups=groups)
    found = res.conf_set("mean-slope")
    assert "mean slope" in found.summary().as_text() and drawn(found.plot())
    np.testing.assert_allclose(found.conf_int(), res.conf_int(), rtol=1e-9)


def test_a_strangers_fit_allows_for_weights_and_clusters(counts):
    def errors(data, groups=None, **options):
        model = cs.KernelModel.from_formula("y ~ dose", data, "parabolas", **options)
        return model.fit(groups=groups).bse

    twice = counts.loc[counts.index.repeat(2)]
    np.testing.assert_allclose(
        errors(counts, freq_weights=np.full(150, 2)), errors(twice), rtol=1e-6
    )
    np.testing.assert_allclose(errors(twice, twice.index), errors(counts), rtol=1e-6)


def test_a_strangers_fit_has_the_guards_of_ours(counts, monkeypatch):
    res = cs.KernelModel.from_formula("y ~ dose", counts, "parabolas").fit()
    assert not res.get_prediction([20.0]).diagnostics.loc["outside the data", "ok"]
    slopes = Parabolas.feature_slopes
    monkeypatch.setattr(Parabolas, "feature_slopes", lambda self, X: 2 * slopes(self, X))
    with pytest.raises(AssertionError, match="feature_slopes is not the derivative"):
        cs.testing.check_family(PoissonParabolas())


def test_a_loss_with_a_link_starts_on_its_own_scale_and_refuses_what_it_cannot_reach():
    class Gamma(Loss):
        link_function = cs.family("poisson").link_function

        def value(self, y, t):
            return y * np.exp(-t) + t

        def derivatives(self, y, t):
            return 1 - y * np.exp(-t), y * np.exp(-t)

    rng = np.random.default_rng(0)
    x, at = rng.uniform(0, 5, 300), np.arange(1.0, 5)
    y = rng.gamma(10, 300 * np.exp(np.sin(x)))
    band = cs.KernelModel(y, x, Gamma()).fit(rng=0).get_prediction(at).conf_int(simultaneous=True)
    assert covers(band, 3000 * np.exp(np.sin(at))).all()
    with pytest.raises(cs.DataError, match="link of Gamma cannot reach"):
        cs.KernelModel(-y, x, Gamma()).fit()


def test_a_loss_may_spell_out_its_own_link(counts):
    class SpelledOut(Loss):
        exponential_family = linked = True

        def value(self, y, t):
            return np.exp(t) - y * t

        def derivatives(self, y, t):
            return np.exp(t) - y, np.exp(t)

        def mean(self, t, order=0):
            return np.exp(t)

        def link(self, mean):
            return np.log(mean)

    class Derived(Likelihood):
        distribution = cs.family("poisson").distribution

    built_in, *others = (
        cs.KernelModel(counts.y, counts.dose, family).fit().get_prediction([1.0, 5.0]).conf_int()
        for family in ("poisson", SpelledOut(), Derived())
    )
    np.testing.assert_allclose(others, [built_in] * 2, rtol=1e-6)


def test_both_models_share_their_links_and_distributions():
    exact, kernel = cs.family("logit"), cs.family("logistic")
    assert exact.distribution is kernel.distribution
    assert isinstance(exact, type(kernel.link_function))


@pytest.mark.parametrize(
    ("name", "law"),
    {"logistic": stats.bernoulli, "poisson": stats.poisson, "squared": stats.norm}.items(),
)
def test_distributions_match_scipy(name, law):
    ours, mean = cs.family(name).distribution, np.array([0.2, 0.7])
    y = ours.draw(np.tile(np.linspace(0, 1, 20_001)[1:-1, None], 2), mean)
    np.testing.assert_allclose([y.mean(axis=0), y.var(axis=0)], law.stats(mean), atol=2e-3)
    np.testing.assert_allclose(ours.variance(mean), law.var(mean))
    assert (y[:, 0] <= y[:, 1]).all()

    y, log_density = np.array([1.0, 0]), getattr(law, "logpmf", None) or law.logpdf
    change = log_density(y, mean + 1e-6) - log_density(y, mean)
    np.testing.assert_allclose(ours.log_density(y, mean + 1e-6) - ours.log_density(y, mean), change)
    np.testing.assert_allclose(ours.score(y, mean), change / 1e-6, rtol=1e-4)
    natural = ours.canonical_link.link(mean)
    np.testing.assert_allclose(ours.canonical_log_density(y, natural), ours.log_density(y, mean))
