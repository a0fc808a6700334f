"""Keeps a curve finite through a run of zeros, or of like labels.

There the fit before the link has no floor, and its error no ceiling. So where it rests on less than
one event, each of its degrees of freedom gets half an event, as in Firth's method.
"""

from dataclasses import dataclass, replace

import numpy as np

from confsets.core.sample import Sample
from confsets.toolkit import Array

# The events for each degree of freedom: the half of Jeffreys' prior.
EVENTS_PER_DOF = 0.5
# A label moves by at most this much, however few the rows. A judgement, checked by
# kernel_problems.py.
MAX_LABEL_SHIFT = 0.1


@dataclass(frozen=True, eq=False)
class PseudoEvents:
    """The response `y` with the events added so far, their size, and their `rate` at no offset.

    They stay once added, or the rounds would take them off and on.
    """

    sample: Sample
    binary: bool
    y: Array
    rate: float = 0.0
    event: float = 0.0

    def added(self, influence: Array, edf: float, dispersion: float | None) -> PseudoEvents:
        r"""Move each response that is 0, or a label that is 1, inwards by

        .. math::

            \delta_i = \frac{\tfrac12\, \mathrm{edf} \cdot e}{\sum_l w_l E_l}\, E_i
            \operatorname{clip}(e\, I_i - 1, 0, 1)

        E is the exposure, and e the size of one `event`: the `dispersion` of counts, or the median
        positive amount. The `influence` I is how far one unit of a row's response moves its own
        linear predictor, so eI > 1 where the fit rests on less than one event.
        """
        sample, y = self.sample, self.sample.y
        at_boundary = (y == 0) | ((y == 1) & self.binary)
        if not (edf and at_boundary.any()):
            return self
        # Counts come in bunches as large as their dispersion. An amount's event is the usual one.
        amounts = (y * sample.masses / sample.frequencies)[y > 0]
        event = min(dispersion, amounts.max()) if dispersion else float(np.median(amounts))
        shares = np.clip(event * influence - 1, 0, 1) * at_boundary
        if not shares.any():
            return self
        offset = None if self.binary else sample.offset
        exposures = np.ones(len(y)) if offset is None else np.exp(offset)
        rate = EVENTS_PER_DOF * edf * event / (sample.masses @ exposures)
        if self.binary:
            rate = min(rate, MAX_LABEL_SHIFT)
        moves = rate * shares * exposures
        moved = np.where(y == 0, np.maximum(self.y, moves), np.minimum(self.y, y - moves))
        return replace(self, y=moved, event=event, rate=max(self.rate, float(rate * shares.max())))
