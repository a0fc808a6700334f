"""An exact model before it is fitted: its data, its family and its parameters."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from confsets import limits
from confsets.core import registry
from confsets.core.family import Distribution, Family
from confsets.core.ranker import Ranker
from confsets.data.design import Coding
from confsets.data.model import Model
from confsets.data.response import read_counts
from confsets.data.source import Request, Source, new_offset
from confsets.errors import DataError, OptionError, PluginError, listed
from confsets.toolkit import Array, read_only
from confsets_families.distributions import Poisson
from confsets_families.links import Cloglog
from confsets_resampling.candidate import Candidate
from confsets_resampling.cells import Cells
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.families.counts import CountFamily, HasCountDistribution, as_parametric
from confsets_resampling.stratified import stratified_cells

PARAMETER_LIMIT = "parameters in an exact model"
ROW_LIMIT = "rows in an exact model"
FEWER_PARAMETERS = (
    "Drop or merge inputs. If a factor names strata or matched sets, pass it as strata=."
)
RATE_ADVICE = " For a rate, give the count and its exposure=."
# Numerical: columns of unit length are aliased if they have a singular value below the first. A
# column is named as one of them if its weight in that singular vector is above the second.
ALIASING_TOLERANCE = 1e-10
ALIASED_WEIGHT = 1e-6


def _require_compatible(family: ParametricFamily, exposure: Any, strata: Any) -> None:
    stated = family.distribution
    if isinstance(stated, Distribution) and not (stated.binary or isinstance(family, CountFamily)):
        raise PluginError("A family whose response is not binary must extend CountFamily.")
    if exposure is not None and not isinstance(family, CountFamily | Cloglog):
        raise OptionError("exposure= multiplies a rate, so it needs family='poisson' or 'cloglog'.")
    if strata is not None and not (isinstance(family, IndexFamily) and family.log_odds):
        raise OptionError(
            "strata= needs family='logit'. For counts, enter the strata as a factor, which gives "
            "the same estimates."
        )


class Specification(Model):
    """All of `ExactModel` but `fit`, which its results need too."""

    def __init__(
        self,
        y: Any,
        X: Any,
        family: str | Family = "logit",
        ranker: str | Ranker = "score",
        *,
        intercept: bool = True,
        offset: Any = None,
        exposure: Any = None,
        strata: Any = None,
        missing: str = "raise",
        event: Any = None,
        dispersion: bool | None = None,
    ) -> None:
        given = registry.resolve("family", ParametricFamily | HasCountDistribution, family)
        self.family = as_parametric(given)
        self.family_name = registry.name_of(given)
        self.ranker: Ranker = registry.resolve("ranker", Ranker, ranker)
        self.stratified = strata is not None

        source = X if isinstance(X, Source) else Source.of_arrays(y, X)
        if source.formula:
            intercept = source.formula.intercept and intercept
            source.formula.intercept = intercept
        self._source = source.snapshot()  # for the columns that effects set and group by
        _require_compatible(self.family, exposure, strata)
        binary = self.family.response_distribution.binary
        coding = Coding(require_room=self._require_room)
        offsets = {"offset": offset, "exposure": exposure}
        extras = offsets | {"strata": strata}
        self.sample = source.read(Request(missing, event, binary, coding, extras))
        # For new data: the name of the column that each came from, or True if it was an array.
        self._offsets = {
            name: value if value is None or isinstance(value, str) else True
            for name, value in offsets.items()
        }
        self._require_usable_sample(binary)

        inputs = self.sample.X
        constant = (np.ptp(inputs, axis=0) == 0) & (inputs[0] != 0)
        has_intercept = self.stratified or (source.formula is None and constant.any())
        self._adds_intercept = bool(intercept and self.family.takes_intercept and not has_intercept)
        self._name_parameters()
        self._set_start()
        self.dispersion = self.read_dispersion(dispersion)

    def _require_usable_sample(self, binary: bool) -> None:
        sample = self.sample
        if not binary:
            read_counts(pd.Series(sample.y, name=sample.response.name), RATE_ADVICE)
            limits.enforce(
                "events in an exact model", sample.y.sum(), "Wald intervals serve those."
            )
        limits.enforce(ROW_LIMIT, len(sample.own_rows().y), "Wald intervals serve that many.")
        limits.enforce("trials in an exact model", sample.nobs, "Wald intervals serve that many.")

    def _name_parameters(self) -> None:
        """Set `exog_names`, and `terms`, which maps each term to its parameters' positions."""
        design = self.sample.design
        added = ["Intercept"] if self._adds_intercept else []
        inputs = added + design.names
        self.exog_names = [str(name) for name in self.family.names(inputs)]
        self._require_parameters()
        if self.exog_names != inputs:  # the family's parameters are not the columns' coefficients
            self.terms = {name: [j] for j, name in enumerate(self.exog_names)}
            return
        self.terms = {name: [0] for name in added}
        for term in design.terms:
            if term.columns:
                self.terms[term.name] = [j + len(added) for j in term.columns]

    def _set_start(self) -> None:
        """Set `start`, the model on the sample's rows at the θ from which fits begin."""
        sample, family = self.sample, self.family
        X = read_only(self._with_intercept(sample.X))
        theta = np.asarray(family.start(X), dtype=float)
        self.start = Candidate(theta, X, family, sample.offset, sample.weights)
        self._require_admitted_start()
        if not isinstance(family, IndexFamily):
            return
        self._require_identified(family.design(X))
        if sample.offset is not None and family.saturates:
            # A large offset would start every probability at 0 or 1, where there is no gradient.
            absorbed = np.linalg.lstsq(family.design(X), sample.offset, rcond=None)[0]
            self.start = replace(self.start, theta=theta - absorbed)

    def read_dispersion(self, dispersion: object) -> bool | None:
        if not (dispersion is None or isinstance(dispersion, bool | np.bool_)):
            raise OptionError(f"dispersion must be True, False or None; got {dispersion!r}.")
        if dispersion and not self.counts:
            raise OptionError(
                "dispersion=True needs rows of counts, such as 'dead + alive ~ dose' or a Poisson "
                "response, more rows than parameters, and no strata."
            )
        return None if dispersion is None else bool(dispersion)

    @cached_property
    def rows(self) -> Cells:
        """The sample's rows; a row of counts makes two, its events and its non-events."""
        return Cells(self.start, self.sample.y * self.start.sizes)

    @cached_property
    def cell_codes(self) -> Array:
        """The cell that each of `rows` belongs to."""
        return self.rows.codes()

    @cached_property
    def cells(self) -> Cells:
        """Rows with equal inputs pooled, in an order that does not depend on the user's."""
        if self.stratified:
            return stratified_cells(self.sample)
        return self.rows.pooled(self.cell_codes)

    @cached_property
    def counts(self) -> Cells | None:
        """The user's rows of counts, likewise ordered, if they can show extra variation."""
        sample = self.sample
        poisson = isinstance(self.family.response_distribution, Poisson)
        if self.stratified or not (poisson or sample.response.counted):
            return None
        rows = np.arange(len(sample.y)) if sample.rows is None else sample.rows
        _, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
        counts = self.rows.pooled(inverse)
        can_vary = poisson or counts.trials.max() > 1
        if not can_vary or len(first) <= len(self.exog_names):
            return None
        order = np.lexsort((counts.events, counts.trials, self.cell_codes[first]))
        return Cells(counts.model.on_rows(order), counts.events[order])

    def _require_room(self, width: int) -> None:
        """Refuse too many parameters before their columns are built."""
        if width > limits.LIMITS[PARAMETER_LIMIT]:  # then the family may still have fewer
            count = len(self.family.names(list(map(str, range(width)))))
            limits.enforce(PARAMETER_LIMIT, count, FEWER_PARAMETERS)

    def _require_parameters(self) -> None:
        names = self.exog_names
        if not names:
            raise DataError("The model has no parameters: give it an input or an intercept.")
        limits.enforce(PARAMETER_LIMIT, len(names), FEWER_PARAMETERS)
        if len(set(names)) < len(names):
            repeated = {name for name in names if names.count(name) > 1}
            raise DataError(f"Two parameters are named {listed(repeated)}. Rename the column.")

    def _require_admitted_start(self) -> None:
        start = self.start
        if start.theta.shape != (len(self.exog_names),):
            raise PluginError("The family's start must have one value for each of its parameters.")
        if not admitted(start, start.theta[None])[0][0]:
            raise PluginError(
                f"At its start {start.theta}, the family gives NaN or a probability outside "
                "[0, 1], or is out of bounds. Choose another start."
            )

    def _require_identified(self, design: Array) -> None:
        if self.stratified:
            conditional = self.cells.model.family
            assert isinstance(conditional, Conditional)
            design = conditional.design
        scales = np.linalg.norm(design, axis=0)
        triangle = np.linalg.qr(design / np.where(scales > 0, scales, 1), mode="r")
        _, singular_values, right = np.linalg.svd(triangle)
        null_space = right[np.count_nonzero(singular_values > ALIASING_TOLERANCE) :]
        if not len(null_space):
            return
        aliased = np.array(self.exog_names)[np.abs(null_space).max(axis=0) > ALIASED_WEIGHT]
        cause = ""
        if self.stratified:
            cause = " Only differences within strata that hold both labels count."
        elif len(design) < design.shape[1]:
            cause = f" There are only {len(design)} rows."
        raise DataError(
            f"The columns {listed(aliased)} are aliased: one is constant or a combination of the "
            f"others, so the data cannot tell their coefficients apart. Drop {len(null_space)} of "
            f"them.{cause}"
        )

    def _with_intercept(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), X]) if self._adds_intercept else X

    def require_means(self) -> None:
        if self.stratified:
            raise OptionError(
                "With strata= the strata's own risks drop out, so there are no predictions, and no "
                "effects but odds ratios. If the strata are large, enter them as a factor."
            )

    @property
    def unit_exposure(self) -> float | None:
        """The exposure at which a mean is a rate, if the model has one."""
        return None if self._offsets["exposure"] is None else 1.0

    def inputs(self, new: Any) -> Array:
        """New data as the matrix that the family sees."""
        self.require_means()
        return self._with_intercept(self.sample.design.encode(new))

    def offsets(self, new: Any, offset: Any, exposure: Any = None) -> Array:
        """The offset for each row of new data."""
        return new_offset(self.sample.design, new, self._offsets, offset=offset, exposure=exposure)

    def own_rows(self) -> tuple[Array, Array]:
        """The inputs and offsets of the rows used; a row of counts appears once."""
        self.require_means()
        sample = self.sample.own_rows()
        offset = np.zeros(len(sample.y)) if sample.offset is None else sample.offset
        return self._with_intercept(sample.X), offset
