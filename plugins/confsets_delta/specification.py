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
from confsets.errors import DataError, OptionError, choice, listed, refuse_options
from confsets.toolkit import Array, number
from confsets_delta.family import KernelFamily
from confsets_delta.loss import LossFunction
from confsets_delta.noise.counts import success_shares
from confsets_delta.options import FitOptions, Times
from confsets_delta.terms.formula import declared, with_terms
from confsets_delta.terms.inputs import Inputs
from confsets_delta.terms.structure import is_linear
from confsets_families.links import Log

# With fewer rows than this beyond its slopes and levels, the automatic model is one kernel.
FEWEST_SPARE_ROWS, SPARE_SHARE = 3, 0.2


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
        **unknown: Any,
    ) -> None:
        if "weights" in unknown:
            raise OptionError(
                "There is no weights=, since its two meanings need different intervals. Pass "
                "prob_weights= for sampling weights, or freq_weights= for rows that recur."
            )
        refuse_options(Specification, unknown)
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
        formula = self._source.formula
        terms = [term for term in (declared(formula) if formula else []) if term.kind != "linear"]
        tunable = penalty == "auto" and (family is None or isinstance(family, LossFunction))
        if terms and not tunable:
            raise OptionError(
                f"Each term such as {terms[0].name} has a penalty of its own, which the fit of a "
                "loss chooses. Leave penalty= out, and use a family that is a loss."
            )
        if formula:
            formula.labels |= {v for t in terms for p in t.parts if p.labels for v in p.variables}
        summed = bool(terms) or (tunable and (is_linear(kernel) or not kernel.fixed))
        if summed:
            self._read_as(Coding(design=Inputs, dates=True))
            summed = bool(terms) or _has_room(self.sample, is_linear(kernel))
        if not summed:
            self._read_as(Coding(all_levels=True, dates=True))
        if self.sample.nobs < 3:
            raise DataError(f"A kernel fit needs at least 3 rows; there are {self.sample.nobs}.")
        if not (terms or (summed and is_linear(kernel))):
            _require_separate_inputs(self.sample.design)
        design = self.sample.design
        factors = design.levels.values() if isinstance(design, Inputs) else []
        if not (self.sample.effects or any(len(levels) > 1 for levels in factors)):
            raise DataError(
                "A kernel fit needs a numeric input, or a factor with two levels or more."
            )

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
        if not (days := dates.holds(column)) and columns.kind_of(column) != "numbers":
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


def _has_room(sample: Sample, straight: bool) -> bool:
    """Whether unpenalised slopes and levels would leave enough rows to measure the noise."""
    design = sample.design
    assert isinstance(design, Inputs)
    count = 1 + sum(len(design.levels.get(j, (0, 1))) - 1 for j in range(len(design.sources)))
    needed = 1 if straight else max(FEWEST_SPARE_ROWS, SPARE_SHARE * sample.nobs)
    return sample.nobs - count >= needed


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


def _require_separate_inputs(design: Design) -> None:
    terms = design.terms
    used = [(t.name, t.variables, len(t.columns) > 1 and not t.categorical) for t in terms]
    crossed = {v for t in terms if t.categorical and len(t.variables) > 1 for v in t.variables}
    if isinstance(design, Inputs):
        used = [
            (
                t.name,
                tuple(v for p in t.parts for v in p.variables),
                len(design.columns_of(t.parts)) > 1,
            )
            for t in design.declared
        ]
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
