"""Data as cells: so many events in so many trials, at each distinct row of inputs."""

from dataclasses import dataclass, replace

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.rankers.geometry import orthonormal

# Numerical: leverages that agree to this many decimals are equal but for rounding.
LEVERAGE_DECIMALS = 9


@dataclass(frozen=True, eq=False)
class Cells:
    """A model whose rows have trials, and the events in each row."""

    model: Candidate
    events: Array

    @property
    def trials(self) -> Array:
        return self.model.sizes

    @property
    def proportions(self) -> Array:
        """Events per trial."""
        return np.asarray(self.events / self.trials)

    def pooled(self, codes: Array) -> Cells:
        """One cell for each code, from 0 up. Rows that share a code must have equal inputs."""
        _, first_rows = np.unique(codes, return_index=True)
        model = replace(self.model.on_rows(first_rows), trials=np.bincount(codes, self.trials))
        return Cells(model, np.bincount(codes, self.events))

    def codes(self) -> Array:
        """Each row's position among the distinct rows, in order of their leverage.

        Neither the order of the rows nor the coding of the columns changes a leverage.
        """
        model = self.model
        rows = model.X if model.offset is None else np.column_stack([model.X, model.offset])
        distinct, inverse = np.unique(rows, axis=0, return_inverse=True)
        columns, _ = orthonormal(np.column_stack([np.ones(len(distinct)), distinct]))
        leverages = (columns**2).sum(axis=1)
        order = np.argsort(leverages.round(LEVERAGE_DECIMALS), kind="stable")
        return np.asarray(np.argsort(order)[inverse.ravel()])
