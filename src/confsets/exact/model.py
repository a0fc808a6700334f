"""Parametric models for a binary response, with finite-sample regions."""

from typing import Any, Self

import numpy as np

from confsets import defaults, limits, registry, seeds
from confsets.data import columns, tables
from confsets.data.formula import callers_names
from confsets.data.parameters import read_alpha
from confsets.data.sample import Request, Source
from confsets.errors import DataError, OptionError, PluginError, listed, refuse_options
from confsets.exact.engine import admitted
from confsets.exact.labels import Labels, read_m, top_rank
from confsets.exact.region import Region
from confsets.exact.results import ExactResults
from confsets.interfaces.candidate import Candidate
from confsets.interfaces.family import IndexFamily, ParametricFamily
from confsets.interfaces.ranker import Ranker
from confsets.toolkit import Array, number


class ExactModel:
    """A binary regression whose confidence region is exact at every sample size (Tamás 2020).

    Parameters
    ----------
    y : (n,) array or Series
        0/1, -1/+1, bool or two labels.
    X : (n,) or (n, d) array, or a frame
    family : str or ParametricFamily
    ranker : str or Ranker
    intercept : bool
        Whether to put `Intercept` in front, if the family takes one and no column is constant.
    offset : array or column name, optional
        Added to the linear index.
    missing : "raise" or "drop"
    event : optional
        The label that counts as 1; by default the later in sorted or category order.

    Examples
    --------
    >>> res = cs.ExactModel([0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6]).fit(rng=0)
    >>> float(res.conf_int().loc["x1", "upper"])
    inf
    """

    def __init__(
        self,
        y: Any,
        X: Any,
        family: str | ParametricFamily = defaults.PARAMETRIC_FAMILY,
        ranker: str | Ranker = defaults.RANKER,
        *,
        intercept: bool = True,
        offset: Any = None,
        missing: str = "raise",
        event: Any = None,
        **unknown: Any,
    ) -> None:
        refuse_options(ExactModel, unknown)
        self.family: ParametricFamily = registry.resolve("family", ParametricFamily, family)
        self.ranker: Ranker = registry.resolve("ranker", Ranker, ranker)
        if offset is not None and not isinstance(self.family, IndexFamily):
            raise OptionError("An offset needs a family with a linear index, such as 'logit'.")
        source = X if isinstance(X, Source) else Source.of_arrays(y, X)
        if source.formula:
            intercept = source.formula.intercept = source.formula.intercept and intercept
        self.sample = sample = source.read(Request(missing, event, True, extras={"offset": offset}))
        self._offset_column = offset if isinstance(offset, str) else None
        limits.enforce("trials in an exact model", sample.nobs, "Wald intervals serve that many.")

        constant = (np.ptp(sample.X, axis=0) == 0) & (sample.X[0] != 0)
        supplied = source.formula is None and constant.any()
        self._prepends = bool(intercept and self.family.takes_intercept and not supplied)
        inputs = ["Intercept"] * self._prepends + sample.design.names
        self.exog_names = [str(name) for name in self.family.names(inputs)]
        self.endog_names = sample.response.name
        self._require_parameters()
        self.terms = {name: [j] for j, name in enumerate(self.exog_names)}
        if self.exog_names == inputs:
            self.terms = {"Intercept": [0]} if self._prepends else {}
            for term in sample.design.terms:
                if term.columns:
                    self.terms[term.name] = [j + self._prepends for j in term.columns]

        if sample.weights is not None:
            sample = sample.take(np.repeat(np.arange(len(sample.y)), sample.weights.astype(int)))
        self._y, X = sample.y, self._with_intercept(sample.X)
        X.flags.writeable = False
        start = np.asarray(self.family.start(X), dtype=float)
        self._start = Candidate(start, X, self.family, sample.offset)
        self._require_identified()

    @classmethod
    def from_formula(cls, formula: str, data: Any, *args: Any, **options: Any) -> Self:
        """Build the model from `"y ~ x + C(g)"`, or for counts `"successes + failures ~ x"`.

        The other arguments are those of `ExactModel`.
        """
        return cls(None, Source.of_formula(formula, data, callers_names()), *args, **options)

    def _require_parameters(self) -> None:
        names = self.exog_names
        if not names:
            raise DataError("The model has no parameters: give it an input or an intercept.")
        limits.enforce("parameters in an exact model", len(names), "Drop or merge inputs.")
        if len(set(names)) < len(names):
            repeated = {name for name in names if names.count(name) > 1}
            raise DataError(f"Two parameters are named {listed(repeated)}. Rename the column.")

    def _require_identified(self) -> None:
        start, family = self._start, self.family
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
        frame = self.sample.design.frame(new)
        if offset is None and self._offset_column in frame.columns:
            offset = self._offset_column
        if (offset is None) != (self.sample.offset is None):
            state = "has no offset" if offset is not None else "has an offset, so pass offset="
            raise DataError(f"The model {state}: predictions must match it.")
        if offset is None:
            return np.zeros(len(frame))
        if np.ndim(offset) == 0 and not isinstance(offset, str):
            offset = np.full(len(frame), offset)
        source = Source(frame, True, tables.has_index(new))
        return columns.as_numbers(source.column(offset, "offset"))

    def own_rows(self) -> tuple[Array, Array]:
        """The inputs and offsets of the rows used; a row of counts appears once."""
        sample = self.sample.own_rows()
        offset = np.zeros(len(sample.y)) if sample.offset is None else sample.offset
        return self._with_intercept(sample.X), offset

    def fit(
        self,
        alpha: float | None = None,
        m: int = 1000,
        rng: seeds.Seed = None,
        ranks: tuple[int, int] | None = None,
        n_jobs: int = 1,
        **unknown: Any,
    ) -> ExactResults:
        """Fix the region. Intervals and diagnostics are computed when first used.

        Parameters
        ----------
        alpha : float, default 0.05
            One minus the level, which is rounded up to a multiple of 1/m.
        m : int
            The number of label sets, the observed one included.
        rng : int or Generator, optional
            Without one a fresh seed is drawn, which the summary prints.
        ranks : (p, q), optional
            In place of `alpha`: accept the ranks from p to q.
        n_jobs : int
            joblib workers for searches and scans; the results do not depend on it.
        """
        refuse_options(ExactModel.fit, unknown)
        m = read_m(m)
        limits.enforce("labels (m times n) in an exact model", m * len(self._y), "Lower m.")
        if m < self.ranker.fewest_sets:
            raise OptionError(f"This ranker needs m of at least {self.ranker.fewest_sets}.")
        if ranks is None:
            ranks = 1, top_rank(read_alpha(0.05 if alpha is None else alpha), m)
        elif alpha is not None:
            raise OptionError("Give alpha or ranks, not both: the ranks set the level.")
        elif np.shape(ranks) != (2,):
            raise OptionError(f"ranks must be a pair (p, q); got {ranks!r}.")
        p = int(number("p in ranks=(p, q)", ranks[0], 0, m + 1, whole=True))
        q = int(number("q in ranks=(p, q)", ranks[1], p - 1, m + 1, whole=True))
        region = Region(self._start, Labels(self._y, m, seeds.as_seed(rng)), self.ranker)
        return ExactResults(self, region, (p, q), n_jobs)
