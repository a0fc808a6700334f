"""Nonparametric regression by a regularized kernel fit."""

from dataclasses import replace
from typing import Any

from confsets import seeds
from confsets.core import registry
from confsets.data.parameters import read_alpha
from confsets.errors import OptionError, choice
from confsets_delta.results import KernelResults
from confsets_delta.specification import Specification


class KernelModel(Specification):
    """A regularized kernel fit, with confidence sets for its functionals (Hable 2012).

    `"y ~ a + b + g"`, or arrays, ask for any smooth function of the inputs. With `s()` or `re()` a
    formula reads as in mgcv: `"y ~ treat + s(age) + re(school)"`.

    Parameters
    ----------
    y : (n,) array or Series
    X : (n,) or (n, d) array, or a frame
    family : str or KernelFamily, optional
        By default `"logistic"` for a response with two values, and otherwise `"squared"`.
    kernel : str or Kernel, optional
        By default `"gaussian"`, and for a term of one input a spline. `"linear"` is least squares.
    penalty : "auto", float or list of float
        λ in (1/n) Σ loss + λ‖f‖². A list is chosen from by five-fold cross-validation. Only with
        `"auto"` do the sets target the true function. With a number or a list the model is one
        kernel, whose bandwidth is still tuned unless the kernel has one.
    intercept : bool
        Whether to fit an unpenalised constant.
    freq_weights : array or column name, optional
        How many times each row occurred; whole numbers.
    prob_weights : array or column name, optional
        Sampling weights: how much of the population each row stands for, on any scale.
    offset, exposure : array or column name, optional
        The offset, and the logarithm of the exposure, are added to f before the link.
    missing : "raise" or "drop"
    event : optional
        The value of a binary response that counts as 1; by default the later one.
    max_rank : int, optional
        The most features to use; by default as many as the sample's size allows.
    weights : None
        Refused, since it could mean either `freq_weights` or `prob_weights`.

    Examples
    --------
    >>> import confsets as cs
    >>> from statsmodels.datasets import engel
    >>> households = engel.load_pandas().data
    >>> res = cs.KernelModel.from_formula("foodexp ~ income", households).fit(rng=0)
    >>> res.conf_int().round(2)  # the average slope
            lower  upper
    income   0.52    0.6
    >>> res.get_prediction({"income": [500, 1000]}).conf_int().round()
       lower  upper
    0  337.0  372.0
    1  630.0  666.0
    """

    def fit(
        self,
        alpha: float = 0.05,
        cov_type: str = "robust",
        rng: seeds.Seed = None,
        groups: Any = None,
        time: Any = None,
    ) -> KernelResults:
        """Tune and fit.

        Parameters
        ----------
        alpha : float
            One minus the level.
        cov_type : "robust" or "plugin"
            `"plugin"` is the paper's estimator and χ² quantile, with nothing added.
        rng : int or Generator, optional
            Seeds simultaneous bands and cross-validation; nothing else is random.
        groups : array or column name, optional
            Clusters, for both the covariance and the tuning.
        time : array, column name or False, optional
            The rows' times, along which the noise may be correlated, within any groups. By default
            an input that is a date, or has distinct, evenly spaced values. False rules that out.
        """
        alpha = read_alpha(alpha)
        seed = seeds.as_seed(rng)
        covariance = choice("cov_type", cov_type, ["robust", "plugin"])
        model = self.with_groups(groups)
        if model.sample.groups is not None:
            method = "jackknife" if covariance == "robust" else covariance
            covariance = f"{method}, {model.sample.groups.max() + 1} clusters"
        if time is not None and time is not False:
            if cov_type == "plugin":
                raise OptionError("The paper's covariance has no time=; use cov_type='robust'.")
            time = model.times(time)
        if model.sample.importance is not None:
            covariance += ", weighted"
        folds = seeds.stream(seed, "folds")
        if cov_type == "plugin":
            time = False
        options = replace(self.options, cov_type=cov_type, rng=folds, time=time)
        choices = {
            "family": registry.name_of(self.family),
            "kernel": registry.name_of(self.kernel),
            "covariance": covariance,
        }
        return KernelResults(model, self.family.fit(model.sample, options), alpha, seed, choices)
