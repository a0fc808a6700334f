"""A sample's cells within strata, without the strata that say nothing."""

import numpy as np

from confsets.core.sample import Sample
from confsets.errors import DataError
from confsets.limits import enforce
from confsets.toolkit import read_only
from confsets_resampling.candidate import Candidate
from confsets_resampling.cells import Cells
from confsets_resampling.families.conditional import Conditional
from confsets_resampling.families.strata import Strata


def stratified_cells(sample: Sample) -> Cells:
    """Rows with equal inputs pooled within each of the sample's `groups`.

    Given its total, a stratum has only one outcome if its labels, or its inputs, are all alike.
    """
    assert sample.groups is not None
    offset = np.zeros(len(sample.y)) if sample.offset is None else sample.offset
    rows, place = np.unique(np.c_[sample.groups, offset, sample.X], axis=0, return_inverse=True)
    trials, events = (np.bincount(place.ravel(), sample.frequencies * v) for v in (1, sample.y))
    codes = rows[:, 0].astype(np.intp)
    counts, sizes, totals = (np.bincount(codes, v) for v in (None, trials, events))
    telling = (counts > 1) & (totals > 0) & (totals < sizes)
    if not telling.any():
        raise DataError(
            "No stratum holds both labels and different inputs, so the data say nothing within "
            "strata. Check strata=: it should name the matched set, not the row."
        )
    enforce(
        "trials times events within strata",
        float(sizes[telling] @ totals[telling]),
        "Strata this large can enter as a factor.",
    )
    kept = telling[codes]
    strata = Strata(np.append(0, np.cumsum(counts[telling])), totals[telling], trials[kept])
    offset, X = rows[kept, 1], read_only(rows[kept, 2:])
    # Less each stratum's first row, a column that never changes within one is exactly 0.
    design = strata.centred(X - X[strata.ends[strata.codes]])
    family = Conditional(strata, design, offset)
    return Cells(Candidate(np.zeros(X.shape[1]), X, family, offset, trials[kept]), events[kept])


def one_row_a_trial(cells: Cells) -> Cells:
    """Within a cell the events come first, which no ranker of the inputs can tell."""
    model, trials = cells.model, cells.trials.astype(int)
    assert isinstance(model.family, Conditional)
    rows, family = np.repeat(np.arange(len(trials)), trials), model.family.expanded()
    labels = np.arange(len(rows)) - (np.cumsum(trials) - trials)[rows] < cells.events[rows]
    return Cells(
        Candidate(model.theta, read_only(model.X[rows]), family, family.offset), 1.0 * labels
    )
