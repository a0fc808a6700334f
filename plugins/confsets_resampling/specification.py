"""An exact model before it is fitted: its data, its family and its parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from confsets import limits
from confsets.core import registry
from confsets.core.design import two_valued
from confsets.core.family import Distribution, Family
from confsets.core.ranker import Ranker
from confsets.data import columns
from confsets.data.design import Coding
from confsets.data.model import Model
from confsets.data.response import read_counts
from confsets.data.source import Request, Source, new_offset
from confsets.errors import DataError, OptionError, PluginError, choice, listed, refuse_options
from confsets.toolkit import Array, read_only
from confsets_families.distributions import Poisson
from confsets_families.links import Cloglog
from confsets_resampling.candidate import Candidate
from confsets_resampling.cells import Cells
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.families.base import IndexFamily, ParametricFamily
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.families.counts import CountFamily, Counting, parametric
from confsets_resampling.stratified import stratified_cells

PARAMETERS, ROWS = "parameters in an exact model", "rows in an exact model"
FEWER = "Drop or merge inputs. If a factor names strata or matched sets, pass it as strata=."
RATES = " For a rate, give the count and its exposure=."


def _require_suited(family: ParametricFamily, exposure: Any, strata: Any) -> None:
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
        **unknown: Any,
    ) -> None:
        refuse_options(Specification, unknown)
        given = registry.resolve("family", ParametricFamily | Counting, family)
        self.family, self.family_name = parametric(given), registry.name_of(given)
        self.ranker: Ranker = registry.resolve("ranker", Ranker, ranker)
        source = X if isinstance(X, Source) else Source.of_arrays(y, X)
        if source.formula:
            intercept = source.formula.intercept = source.formula.intercept and intercept
        self._source = source.snapshot()  # for the columns that effects set and group by
        coding = Coding(require_room=self._require_room)
        offsets = {"offset": offset, "exposure": exposure}
        binary = self.family.response_distribution.binary
        _require_suited(self.family, exposure, strata)
        extras = offsets | {"strata": strata}
        self.sample = sample = source.read(Request(missing, event, binary, coding, extras))
        self._offsets = {
            k: v if v is None or isinstance(v, str) else True for k, v in offsets.items()
        }
        self.stratified = strata is not None
        if not binary:
            read_counts(pd.Series(sample.y, name=sample.response.name), RATES)
            limits.enforce(
                "events in an exact model", sample.y.sum(), "Wald intervals serve those."
            )
        limits.enforce(ROWS, len(sample.own_rows().y), "Wald intervals serve that many.")
        limits.enforce("trials in an exact model", sample.nobs, "Wald intervals serve that many.")

        constant = (np.ptp(sample.X, axis=0) == 0) & (sample.X[0] != 0)
        supplied = source.formula is None and constant.any()
        self._prepends = bool(intercept and self.family.takes_intercept and not supplied)
        self._prepends &= not self.stratified
        inputs = ["Intercept"] * self._prepends + sample.design.names
        self.exog_names = [str(name) for name in self.family.names(inputs)]
        self._require_parameters()
        self.terms = {name: [j] for j, name in enumerate(self.exog_names)}
        if self.exog_names == inputs:
            self.terms = {"Intercept": [0]} if self._prepends else {}
            for term in sample.design.terms:
                if term.columns:
                    self.terms[term.name] = [j + self._prepends for j in term.columns]

        X = read_only(self._with_intercept(sample.X))
        start = np.asarray(self.family.start(X), dtype=float)
        self.start = Candidate(start, X, self.family, sample.offset, sample.weights)
        self._require_identified()
        if sample.offset is not None and self.family.saturates:
            assert isinstance(self.family, IndexFamily)
            # A large offset would leave every row sure at the start, with no slope to climb.
            cancelled = np.linalg.lstsq(self.family.design(X), sample.offset, rcond=None)[0]
            self.start = replace(self.start, theta=start - cancelled)
        self.dispersion = self.read_dispersion(dispersion)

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
        """The sample's rows; a row of counts makes two, its events and its others."""
        return Cells(self.start, self.sample.y * self.start.sizes)

    @cached_property
    def places(self) -> Array:
        """The cell that each of `rows` belongs to."""
        return self.rows.places()

    @cached_property
    def cells(self) -> Cells:
        """Rows with equal inputs pooled, in an order that does not depend on the user's."""
        return stratified_cells(self.sample) if self.stratified else self.rows.pooled(self.places)

    @cached_property
    def counts(self) -> Cells | None:
        """The user's rows of counts, likewise ordered, if they can show extra variation."""
        sample, poisson = self.sample, isinstance(self.family.response_distribution, Poisson)
        if self.stratified or not (poisson or sample.response.counted):
            return None
        rows = np.arange(len(sample.y)) if sample.rows is None else sample.rows
        _, first, owners = np.unique(rows, return_index=True, return_inverse=True)
        counts = self.rows.pooled(owners)
        order = np.lexsort((counts.events, counts.trials, self.places[first]))
        spare = (poisson or counts.trials.max() > 1) and len(order) > len(self.exog_names)
        return Cells(counts.model.on_rows(order), counts.events[order]) if spare else None

    def _require_room(self, width: int) -> None:
        """Refuse too many parameters before their columns are built."""
        if width > limits.LIMITS[PARAMETERS]:  # then the family may still have fewer
            count = len(self.family.names(list(map(str, range(width)))))
            limits.enforce(PARAMETERS, count, FEWER)

    def _require_parameters(self) -> None:
        names = self.exog_names
        if not names:
            raise DataError("The model has no parameters: give it an input or an intercept.")
        limits.enforce(PARAMETERS, len(names), FEWER)
        if len(set(names)) < len(names):
            repeated = {name for name in names if names.count(name) > 1}
            raise DataError(f"Two parameters are named {listed(repeated)}. Rename the column.")

    def _require_identified(self) -> None:
        start, family = self.start, self.family
        if start.theta.shape != (len(self.exog_names),):
            raise PluginError("The family's start must have one value for each of its parameters.")
        if not admitted(start, start.theta[None])[0][0]:
            raise PluginError(
                f"At its start {start.theta}, the family gives NaN or a probability outside "
                "[0, 1], or is out of bounds. Choose another start."
            )
        if not isinstance(family, IndexFamily):
            return
        design = family.design(start.X)
        if isinstance(within := self.cells.model.family if self.stratified else None, Conditional):
            design = within.design
        sizes = np.linalg.norm(design, axis=0)
        triangle = np.linalg.qr(design / np.where(sizes > 0, sizes, 1), mode="r")
        _, spread, turn = np.linalg.svd(triangle)
        lost = turn[np.count_nonzero(spread > 1e-10) :]
        if len(lost):
            aliased = np.array(self.exog_names)[np.abs(lost).max(axis=0) > 1e-6]
            few = f" There are only {len(design)} rows." * (len(design) < len(turn))
            if self.stratified:
                few = " Only differences within strata that hold both labels count."
            raise DataError(
                f"The columns {listed(aliased)} are aliased: one is constant or a combination of "
                f"the others, so the data cannot tell their coefficients apart. Drop {len(lost)} "
                f"of them.{few}"
            )

    def _with_intercept(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), X]) if self._prepends else X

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

    def levels(self, name: str) -> Sequence[Any]:
        """Those of a factor, or the two values of an indicator."""
        variables = self.sample.design.variables
        variable = variables[choice("column", name, variables)]
        if variable.levels:
            return variable.levels
        if not (variable.span and two_valued(columns.as_numbers(self.column(name, name)))):
            raise OptionError(
                f"{name!r} is continuous, so it has no levels. Pass its value in at=."
            )
        return variable.span

    def own_rows(self) -> tuple[Array, Array]:
        """The inputs and offsets of the rows used; a row of counts appears once."""
        self.require_means()
        sample = self.sample.own_rows()
        offset = np.zeros(len(sample.y)) if sample.offset is None else sample.offset
        return self._with_intercept(sample.X), offset
