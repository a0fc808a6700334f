"""Reads the data and the options of a kernel model."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from confsets import limits
from confsets.core import registry
from confsets.core.design import Design
from confsets.core.kernel import Kernel
from confsets.core.sample import Sample
from confsets.data import columns, dates
from confsets.data.design import Coding
from confsets.data.formula import callers_names
from confsets.data.model import Model
from confsets.data.source import Request, Source, new_offset
from confsets.errors import DataError, OptionError, choice, listed
from confsets.toolkit import Array, number
from confsets_delta.family import KernelFamily
from confsets_delta.loss import LossFunction
from confsets_delta.noise.counts import success_shares
from confsets_delta.options import FitOptions, Times
from confsets_delta.terms.formula import declared, with_terms
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.structure import is_linear
from confsets_families.links import Log

# The automatic model is a sum of terms if this many rows, and this share of them, are left beyond
# its slopes and levels. Otherwise it is one kernel. A judgement.
MIN_SPARE_ROWS = 3
SPARE_SHARE = 0.2
# A slope, an intercept and one residual.
MIN_ROWS = 3


class Specification(Model):
    """All of `KernelModel` but `fit`, which its results need too."""

    def __init__(
        self,
        y: Any,
        X: Any,
        family: str | KernelFamily | None = None,
        kernel: str | Kernel | None = None,
        penalty: Any = "auto",
        intercept: bool = True,
        *,
        freq_weights: Any = None,
        prob_weights: Any = None,
        offset: Any = None,
        exposure: Any = None,
        missing: str = "raise",
        event: Any = None,
        max_rank: int | None = None,
        weights: None = None,
    ) -> None:
        if weights is not None:
            raise OptionError(
                "There is no weights=, since its two meanings need different intervals. Pass "
                "prob_weights= for sampling weights, or freq_weights= for rows that recur."
            )

        source = X if isinstance(X, Source) else Source.of_arrays(y, X)
        chosen = None if family is None else registry.resolve("family", KernelFamily, family)
        binary = None if chosen is None else chosen.binary
        given = registry.resolve("kernel", Kernel, "gaussian" if kernel is None else kernel)
        penalty = _read_penalty(penalty)
        intercept = bool(intercept) and (source.formula is None or source.formula.intercept)
        extras = {"freq_weights": freq_weights, "prob_weights": prob_weights}
        extras |= {"offset": offset, "exposure": exposure}
        self._source = source.snapshot()  # groups arrive at `fit`, and may drop further rows
        self._request = Request(missing, event, binary, Coding(), extras).snapshot()
        self._read(chosen, given, penalty)
        automatic = "logistic" if self.sample.response.event else "squared"
        self.family: KernelFamily = chosen or registry.family(automatic)
        _require_suited(self.family, offset, exposure, prob_weights)
        self.kernel: Kernel = given
        if not isinstance(self.sample.design, Inputs):
            self.kernel = given.aligned(self.sample.design.names)
        if max_rank is not None:
            max_rank = int(number("max_rank", max_rank, whole=True))
            limits.enforce("features (max_rank)", max_rank, "Lower it, or leave it out.")
        curve_kernel = None if kernel is None else given
        self.options = FitOptions(
            self.kernel, penalty, intercept, max_rank=max_rank, curve_kernel=curve_kernel
        )

    @classmethod
    def from_formula(cls, formula: str, data: Any, *args: Any, **options: Any) -> Self:
        """Build the model from `"y ~ a + b"`, `"y ~ g + s(a)"` or `"successes + failures ~ a"`.

        The other arguments are the model's own.
        """
        text, scope = with_terms(formula, callers_names())
        return cls(None, Source.of_formula(text, data, scope), *args, **options)

    def _read(self, family: KernelFamily | None, kernel: Kernel, penalty: object) -> None:
        """Read the sample for a sum of terms or, where that does not apply, for one kernel."""
        tunable = penalty == "auto" and (family is None or isinstance(family, LossFunction))
        explicit = self._read_explicit_terms(tunable)
        additive = explicit or (tunable and (is_linear(kernel) or not kernel.fixed))
        if additive:
            self._read_as(Coding(design=Inputs, dates=True))
            additive = explicit or _has_spare_rows(self.sample, is_linear(kernel))
        if not additive:
            self._read_as(Coding(all_levels=True, dates=True))
        if self.sample.nobs < MIN_ROWS:
            raise DataError(
                f"A kernel fit needs at least {MIN_ROWS} rows; there are {self.sample.nobs}."
            )
        if not (explicit or (additive and is_linear(kernel))):
            _require_separate_inputs(self.sample.design)
        _require_an_input(self.sample)

    def _read_explicit_terms(self, tunable: bool) -> bool:
        """Whether the formula has `s()` or `re()`. Marks the columns that `re()` groups by."""
        formula = self._source.formula
        if not formula:
            return False
        terms = [term for term in declared(formula) if term.kind != "linear"]
        if terms and not tunable:
            raise OptionError(
                f"Each term such as {terms[0].name} has a penalty of its own, which the fit of a "
                "loss chooses. Leave penalty= out, and use a family that is a loss."
            )
        for term in terms:
            formula.labels |= {v for part in term.parts if part.labels for v in part.variables}
        return bool(terms)

    def _read_as(self, coding: Coding) -> None:
        self._request = replace(self._request, coding=coding)
        self.sample = self._source.read(self._request)

    def offsets(self, new: Any, count: int, offset: Any, exposure: Any) -> Array:
        """The offset for each of the `count` rows of new data."""
        if self.sample.offset is None and offset is None and exposure is None:
            return np.broadcast_to(0.0, count)
        fitted = self._request.extras
        return new_offset(self.sample.design, new, fitted, offset=offset, exposure=exposure)

    def times(self, given: Any) -> Times:
        """The values that `time=` stands for."""
        if not isinstance(self.sample.design, Inputs):
            raise OptionError(
                "time= needs the automatic model or terms. Leave out the penalty and the bandwidth."
            )
        if given is True:
            raise OptionError("time= takes the column of the times, by name or as an array.")
        column = self.column(given, "time")
        days = dates.is_temporal(column)
        if not days and columns.kind_of(column) != "numbers":
            raise DataError(
                f"time must be numbers or dates, but {column.name!r} holds {column.iloc[0]!r}. "
                "Convert it, as with pd.to_datetime."
            )
        times = columns.as_numbers(dates.days(column) if days else column)
        if not np.ptp(times):
            raise DataError("time holds one value, so it gives the rows no order.")
        return Times(str(column.name), times, days)

    def observed(self) -> Array:
        """The response at the user's rows; for counts, the share of successes."""
        return self.sample.y if self.sample.rows is None else success_shares(self.sample)[0]

    def row_labels(self) -> pd.Index:
        """The labels of the user's rows that the fit uses."""
        rows, index = self.sample.own_rows().rows, self._source.table.index
        return index if rows is None else index[rows]

    @property
    def exog_names(self) -> list[str]:  # type: ignore[override]
        """The names of the rows of the table of average slopes."""
        return [effect.name for effect in self.sample.effects]

    def with_groups(self, groups: Any) -> Self:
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


def _has_spare_rows(sample: Sample, linear: bool) -> bool:
    """Whether unpenalised slopes and levels would leave enough rows to measure the noise."""
    design = sample.design
    assert isinstance(design, Inputs)
    parameters = 1
    for j in range(len(design.sources)):
        parameters += len(design.levels[j]) - 1 if j in design.levels else 1
    needed = 1 if linear else max(MIN_SPARE_ROWS, SPARE_SHARE * sample.nobs)
    return sample.nobs - parameters >= needed


def _require_an_input(sample: Sample) -> None:
    factors = sample.design.levels.values() if isinstance(sample.design, Inputs) else []
    if not (sample.effects or any(len(levels) > 1 for levels in factors)):
        raise DataError("A kernel fit needs a numeric input, or a factor with two levels or more.")


def _require_suited(family: KernelFamily, offset: Any, exposure: Any, prob_weights: Any) -> None:
    given = any(column is not None for column in (offset, exposure, prob_weights))
    if given and not isinstance(family, LossFunction):
        raise OptionError(
            f"{type(family).__name__} is no loss, so it takes no offset, exposure or prob_weights."
        )
    if exposure is not None and not isinstance(getattr(family, "link_function", None), Log):
        raise OptionError(
            "An exposure multiplies the mean, which needs a log link: pass family='poisson'. "
            "To add a column to f, use offset=."
        )


def _term_usage(design: Design) -> list[tuple[str, tuple[str, ...], bool]]:
    """Each term's name, the raw variables that it reads, and whether it makes several inputs."""
    if not isinstance(design, Inputs):
        return [
            (t.name, t.variables, len(t.columns) > 1 and not t.categorical) for t in design.terms
        ]
    usage = []
    for term in design.declared:
        variables = tuple(v for part in term.parts for v in part.variables)
        usage.append((term.name, variables, len(design.columns_of(term.parts)) > 1))
    return usage


def _require_separate_inputs(design: Design) -> None:
    used = _term_usage(design)
    crossed = {
        v for t in design.terms if t.categorical and len(t.variables) > 1 for v in t.variables
    }
    for variable in design.variables:
        using = [(name, several) for name, variables, several in used if variable in variables]
        if len(using) > 1 or using[0][1] or variable in crossed:
            raise DataError(
                f"The variable {variable!r} enters more than once, through "
                f"{listed(name for name, _ in using)}. One input could not move while the other "
                "stays fixed, so the slopes would mean nothing. List it once: the kernel supplies "
                "curvature and interactions. To choose the terms yourself, mark the smooth ones "
                "with s(), or pass kernel='linear'."
            )
