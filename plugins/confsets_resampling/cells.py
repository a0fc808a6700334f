"""Binary data as counts: so many events in so many trials at each row of inputs."""

from dataclasses import dataclass, replace

import numpy as np

from confsets.toolkit import Array
from confsets_resampling.candidate import Candidate
from confsets_resampling.rankers.geometry import orthonormal

# Leverages that agree to this many decimals are equal but for rounding.
DECIMALS = 9


@dataclass(frozen=True, eq=False)
class Cells:
    """A model whose rows have trials, and the events in each."""

    model: Candidate
    events: Array

    @property
    def trials(self) -> Array:
        return self.model.sizes

    @property
    def shares(self) -> Array:
        return np.asarray(self.events / self.trials)

    def pooled(self, places: Array) -> Cells:
        """One cell for each place, from 0 up. Rows that share a place must have equal inputs."""
        model = self.model.on_rows(np.unique(places, return_index=True)[1])
        trials, events = (np.bincount(places, counts) for counts in (self.trials, self.events))
        return Cells(replace(model, trials=trials), events)

    def places(self) -> Array:
        """Each row's place among the distinct rows, in an order that the inputs alone decide.

        It goes by leverage, which neither the rows' order nor the columns' coding changes.
        """
        model = self.model
        rows = model.X if model.offset is None else np.column_stack([model.X, model.offset])
        distinct, place = np.unique(rows, axis=0, return_inverse=True)
        leverages = (orthonormal(np.column_stack([np.ones(len(distinct)), distinct]))[0] ** 2).sum(
            axis=1
        )
        order = np.argsort(leverages.round(DECIMALS), kind="stable")
        return np.asarray(np.argsort(order)[place.ravel()])
