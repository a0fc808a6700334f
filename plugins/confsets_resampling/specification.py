"""An exact model before it is fitted: its data, its family and its parameters."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from confsets import limits
from confsets.core import registry
from confsets.core.ranker import Ranker
from confsets.data.design import Coding
from confsets.data.model import Model
from confsets.data.source import Request, Source, new_offset
from confsets.errors import DataError, OptionError, PluginError, listed, refuse_options
from confsets.toolkit import Array, read_only
from confsets_resampling.candidate import Candidate
from confsets_resampling.cells import Cells
from confsets_resampling.engine.scoring import admitted
from confsets_resampling.families.base import IndexFamily, ParametricFamily

PARAMETERS, ROWS = "parameters in an exact model", "rows in an exact model"


class Specification(Model):
    """All of `ExactModel` but `fit`, which its results need too."""

    def __init__(
        self,
        y: Any,
        X: Any,
        family: str | ParametricFamily = "logit",
        ranker: str | Ranker = "score",
        *,
        intercept: bool = True,
        offset: Any = None,
        missing: str = "raise",
        event: Any = None,
        dispersion: bool | None = None,
        **unknown: Any,
    ) -> None:
        refuse_options(Specification, unknown)
        self.family: ParametricFamily = registry.resolve("family", ParametricFamily, family)
        self.ranker: Ranker = registry.resolve("ranker", Ranker, ranker)
        source = X if isinstance(X, Source) else Source.of_arrays(y, X)
        if source.formula:
            intercept = source.formula.intercept = source.formula.intercept and intercept
        coding = Coding(require_room=self._require_room)
        self.sample = sample = source.read(
            Request(missing, event, True, coding, {"offset": offset})
        )
        self._offsets = {"offset": offset if offset is None or isinstance(offset, str) else True}
        limits.enforce(ROWS, len(sample.own_rows().y), "Wald intervals serve that many.")
        limits.enforce("trials in an exact model", sample.nobs, "Wald intervals serve that many.")

        constant = (np.ptp(sample.X, axis=0) == 0) & (sample.X[0] != 0)
        supplied = source.formula is None and constant.any()
        self._prepends = bool(intercept and self.family.takes_intercept and not supplied)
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
                "dispersion=True needs rows of counts, such as 'dead + alive ~ dose', and more "
                "rows than parameters."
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
        return self.rows.pooled(self.places)

    @cached_property
    def counts(self) -> Cells | None:
        """The user's rows of counts, likewise ordered, if they can show extra variation."""
        if self.sample.rows is None or self.sample.weights is None:
            return None
        _, first, owners = np.unique(self.sample.rows, return_index=True, return_inverse=True)
        counts = self.rows.pooled(owners)
        order = np.lexsort((counts.events, counts.trials, self.places[first]))
        spare = counts.trials.max() > 1 and len(order) > len(self.exog_names)
        return Cells(counts.model.on_rows(order), counts.events[order]) if spare else None

    def _require_room(self, width: int) -> None:
        """Refuse too many parameters before their columns are built."""
        if width > limits.LIMITS[PARAMETERS]:  # then the family may still have fewer
            count = len(self.family.names(list(map(str, range(width)))))
            limits.enforce(PARAMETERS, count, "Drop or merge inputs.")

    def _require_parameters(self) -> None:
        names = self.exog_names
        if not names:
            raise DataError("The model has no parameters: give it an input or an intercept.")
        limits.enforce(PARAMETERS, len(names), "Drop or merge inputs.")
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
        sizes = np.linalg.norm(design, axis=0)
        triangle = np.linalg.qr(design / np.where(sizes > 0, sizes, 1), mode="r")
        _, spread, turn = np.linalg.svd(triangle)
        lost = turn[np.count_nonzero(spread > 1e-10) :]
        if len(lost):
            aliased = np.array(self.exog_names)[np.abs(lost).max(axis=0) > 1e-6]
            few = f" There are only {len(design)} rows." * (len(design) < len(turn))
            raise DataError(
                f"The columns {listed(aliased)} are aliased: one is constant or a combination of "
                f"the others, so the data cannot tell their coefficients apart. Drop {len(lost)} "
                f"of them.{few}"
            )

    def _with_intercept(self, X: Array) -> Array:
        return np.column_stack([np.ones(len(X)), X]) if self._prepends else X

    def inputs(self, new: Any) -> Array:
        """New data as the matrix that the family sees."""
        return self._with_intercept(self.sample.design.encode(new))

    def offsets(self, new: Any, offset: Any) -> Array:
        """The offset for each row of new data."""
        return new_offset(self.sample.design, new, self._offsets, offset=offset)

    def own_rows(self) -> tuple[Array, Array]:
        """The inputs and offsets of the rows used; a row of counts appears once."""
        sample = self.sample.own_rows()
        offset = np.zeros(len(sample.y)) if sample.offset is None else sample.offset
        return self._with_intercept(sample.X), offset
