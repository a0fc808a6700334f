"""Ranks over a grid of candidates."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from confsets import limits
from confsets.data.parameters import read_values, require_names
from confsets.errors import DataError
from confsets.toolkit import Array
from confsets_resampling import pictures
from confsets_resampling.rank_set import RankSet
from confsets_resampling.specification import Specification


def _snake(axes: list[Array]) -> Array:
    """The grid's flat positions, in an order in which each is a neighbour of the last."""
    order = np.zeros(1, dtype=int)
    for axis in axes:
        there = np.argsort(axis, kind="stable")
        sweeps = np.where(np.arange(len(order))[:, None] % 2, there[::-1], there)
        order = (order[:, None] * len(axis) + sweeps).ravel()
    return order


class Scan:
    """The ranks on a grid of parameter values.

    Attributes
    ----------
    grid : dict of arrays
    ranks : array
        Shaped like the grid, in the dict's order. It is a masked array if the family does not
        admit some candidates.
    inside : bool array
        Which candidates the region holds.

    Examples
    --------
    >>> import confsets as cs
    >>> assay = {"dose": [1, 2, 3], "dead": [1, 5, 9], "alive": [9, 5, 1]}
    >>> res = cs.ExactModel.from_formula("dead + alive ~ dose", assay).fit(m=100, rng=0)
    >>> res.scan({"Intercept": -4.4, "dose": [0, 2.2, 4]}).inside
    array([[False,  True, False]])
    """

    def __init__(
        self, model: Specification, rank_set: RankSet, grid: Mapping[str, Any], n_jobs: int
    ) -> None:
        names = model.exog_names
        if not isinstance(grid, Mapping):
            raise DataError("The grid must be a dict from each parameter's name to its values.")
        require_names(list(grid), names)
        size = math.prod(np.size(values) for values in grid.values())
        limits.enforce("candidates in a scan", size, "Use a coarser grid, or conf_int.")
        if not size or any(np.ndim(values) > 1 for values in grid.values()):
            raise DataError("Each parameter of the grid needs a number, or a flat list of them.")
        self._model, self._rank_set = model, rank_set
        self.grid = {k: read_values(np.reshape(v, (-1, 1)), [k])[0][:, 0] for k, v in grid.items()}
        order = _snake(list(self.grid.values()))
        ranks = np.empty(len(order), dtype=int)
        ranks[order] = rank_set.ranks_of(self._thetas(names)[order], n_jobs)
        ranks = ranks.reshape([len(axis) for axis in self.grid.values()])
        self.inside = rank_set.accepts(ranks)
        refused = ranks > rank_set.m
        self.ranks: Array = np.ma.array(ranks - refused, mask=refused) if refused.any() else ranks

    def _thetas(self, names: list[str]) -> Array:
        mesh = dict(zip(self.grid, np.meshgrid(*self.grid.values(), indexing="ij"), strict=True))
        return np.column_stack([mesh[name].ravel() for name in names])

    def to_frame(self) -> pd.DataFrame:
        """One row a candidate: its parameters, its `rank` (NaN if not admitted) and `inside`."""
        ranks = pd.Series(self.ranks.ravel(), name="rank")
        thetas = pd.DataFrame(self._thetas(list(self.grid)), columns=list(self.grid))
        return pd.concat([thetas, ranks, pd.Series(self.inside.ravel(), name="inside")], axis=1)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The rank map, with the region's outline and the Wald ellipse."""
        return pictures.rank_map(self._rank_set, self.grid, self.ranks, self.inside, ax)

    def plot_models(self, ax: Axes | None = None, along: str | None = None) -> Axes:
        """The candidates' mean curves along a column, coloured by rank."""
        thetas = self._thetas(self._model.exog_names)
        return pictures.candidate_curves(
            self._model, self._rank_set.m, thetas, self.ranks, self.inside, along, ax
        )
