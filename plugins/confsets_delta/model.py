"""Nonparametric regression by a regularized kernel fit."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from confsets import limits, seeds
from confsets.core import registry
from confsets.core.kernel import Kernel
from confsets.core.sample import Sample
from confsets.data.design import Coding
from confsets.data.model import Model
from confsets.data.parameters import read_alpha
from confsets.data.source import Request, Source
from confsets.errors import DataError, OptionError, choice, listed, refuse_options
from confsets.toolkit import number
from confsets_delta.family import KernelFamily
from confsets_delta.options import FitOptions
from confsets_delta.results import KernelResults


class KernelModel(Model):
    """A regularized kernel fit, with confidence sets for its functionals (Hable 2012).

    In a formula, list each variable once: the kernel supplies curvature and interactions.

    Parameters
    ----------
    y : (n,) array or Series
    X : (n,) or (n, d) array, or a frame
    family : str or KernelFamily, optional
        By default `"logistic"` for a response with two values, and otherwise `"squared"`.
    kernel : str or Kernel
    penalty : "auto", float or list of float
        λ in (1/n) Σ loss + λ‖f‖². A list is chosen from by five-fold cross-validation. Only with
        `"auto"` do the sets target the true function.
    intercept : bool
        Whether to fit an unpenalised constant.
    freq_weights : array or column name, optional
        How many times each row occurred; whole numbers.
    missing : "raise" or "drop"
    event : optional
        The value of a binary response that counts as 1; by default the later one.
    max_rank : int, optional
        The most features to use; by default as many as the sample's size allows.

    Examples
    --------
    >>> x = np.linspace(0, 5, 200)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 200)
    >>> res = cs.KernelModel(y, x).fit()
    >>> res.conf_set("gradient", at=[3.0]).contains([np.cos(3.0)])
    True
    """

    def __init__(
        self,
        y: Any,
        X: Any,
        family: str | KernelFamily | None = None,
        kernel: str | Kernel = "gaussian",
        penalty: Any = "auto",
        intercept: bool = True,
        *,
        freq_weights: Any = None,
        missing: str = "raise",
        event: Any = None,
        max_rank: int | None = None,
        **unknown: Any,
    ) -> None:
        if "weights" in unknown:
            raise OptionError(
                "There is no weights=: survey weights read as frequencies would make the intervals "
                "too short. For rows that occurred several times, pass freq_weights=."
            )
        refuse_options(KernelModel, unknown)
        source = X if isinstance(X, Source) else Source.of_arrays(y, X)
        chosen = None if family is None else registry.resolve("family", KernelFamily, family)
        binary = None if chosen is None else chosen.binary
        request = Request(
            missing, event, binary, Coding(all_levels=True), {"freq_weights": freq_weights}
        )
        self.sample = source.read(request)
        # Groups arrive at `fit`, and may name a column or drop further rows.
        self._source, self._request = source.snapshot(), request.snapshot()
        _require_separate_inputs(self.sample)
        automatic = "logistic" if self.sample.response.event else "squared"
        self.family: KernelFamily = chosen or registry.family(automatic)
        self.kernel: Kernel = registry.resolve("kernel", Kernel, kernel).aligned(
            self.sample.design.names
        )
        if max_rank is not None:
            max_rank = int(number("max_rank", max_rank, whole=True))
            limits.enforce("features (max_rank)", max_rank, "Lower it, or leave it out.")
        intercept = bool(intercept) and (source.formula is None or source.formula.intercept)
        self._options = FitOptions(
            self.kernel, _read_penalty(penalty), intercept, max_rank=max_rank
        )

    @property
    def exog_names(self) -> list[str]:  # type: ignore[override]
        """The names of the rows of the table of average slopes."""
        return [effect.name for effect in self.sample.effects]

    def fit(
        self,
        alpha: float = 0.05,
        cov_type: str = "robust",
        rng: seeds.Seed = None,
        groups: Any = None,
        **unknown: Any,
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
        """
        refuse_options(KernelModel.fit, unknown)
        alpha, seed = read_alpha(alpha), seeds.as_seed(rng)
        covariance = choice("cov_type", cov_type, ["robust", "plugin"])
        model = self._with_groups(groups)
        if model.sample.groups is not None:
            covariance += f", {model.sample.groups.max() + 1} clusters"
        options = replace(self._options, cov_type=cov_type, rng=seeds.stream(seed, "folds"))
        choices = {
            "family": registry.name_of(self.family),
            "kernel": registry.name_of(self.kernel),
            "covariance": covariance,
        }
        return KernelResults(model, self.family.fit(model.sample, options), alpha, seed, choices)

    def _with_groups(self, groups: Any) -> Self:
        if groups is None:
            return self
        model = copy.copy(self)
        extras = {**self._request.extras, "groups": groups}
        model.sample = self._source.read(replace(self._request, extras=extras))
        if not np.any(model.sample.groups):
            raise DataError("groups holds one cluster, which gives no estimate of the variance.")
        return model


def _read_penalty(penalty: Any) -> str | float | tuple[float, ...]:
    if isinstance(penalty, str):
        return choice("penalty", penalty, ["auto"])
    if np.ndim(penalty) == 0:
        return number("penalty", penalty)
    if not len(penalty):
        raise OptionError("The list of penalties is empty.")
    return tuple(number("Each penalty", value) for value in penalty)


def _require_separate_inputs(sample: Sample) -> None:
    terms = sample.design.terms
    if sample.nobs < 3:
        raise DataError(f"A kernel fit needs at least 3 rows; there are {sample.nobs}.")
    for variable in sample.design.variables:
        using = [term for term in terms if variable in term.variables]
        several = any(len(t.columns) > 1 and not t.categorical for t in using)
        crossed = any(t.categorical and len(t.variables) > 1 for t in using)
        if len(using) > 1 or several or crossed:
            raise DataError(
                f"The variable {variable!r} enters more than once, through "
                f"{listed(term.name for term in using)}. One input could not move while the other "
                "stays fixed, so the slopes would mean nothing. List it once: the kernel supplies "
                "curvature and interactions."
            )
    if not sample.effects:
        raise DataError("A kernel fit needs a numeric input, or a factor with two levels or more.")
