"""A sample's cells within strata, without the strata that carry no information."""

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

    A stratum whose labels are all equal, or whose inputs are, has only one outcome given its total.
    It is dropped.
    """
    assert sample.groups is not None
    offset = np.zeros(len(sample.y)) if sample.offset is None else sample.offset
    keyed = np.column_stack([sample.groups, offset, sample.X])
    rows, inverse = np.unique(keyed, axis=0, return_inverse=True)
    trials = np.bincount(inverse.ravel(), sample.frequencies)
    events = np.bincount(inverse.ravel(), sample.frequencies * sample.y)

    codes = rows[:, 0].astype(np.intp)
    n_cells = np.bincount(codes)
    sizes, totals = np.bincount(codes, trials), np.bincount(codes, events)
    informative = (n_cells > 1) & (totals > 0) & (totals < sizes)
    if not informative.any():
        raise DataError(
            "No stratum holds both labels and different inputs, so the data say nothing within "
            "strata. Check strata=: it should name the matched set, not the row."
        )
    enforce(
        "trials times events within strata",
        float(sizes[informative] @ totals[informative]),
        "Strata this large can enter as a factor.",
    )

    kept = informative[codes]
    ends = np.append(0, np.cumsum(n_cells[informative]))
    strata = Strata(ends, totals[informative], trials[kept])
    offset, X = rows[kept, 1], read_only(rows[kept, 2:])
    # Less each stratum's first row, a column that never changes within one is exactly 0.
    design = strata.centred(X - X[strata.ends[strata.codes]])
    family = Conditional(strata, design, offset)
    return Cells(Candidate(np.zeros(X.shape[1]), X, family, offset, trials[kept]), events[kept])


def one_row_per_trial(cells: Cells) -> Cells:
    """Stratified cells as 0/1 labels. A cell's events come first, which no ranker of X can tell."""
    model, trials = cells.model, cells.trials.astype(int)
    assert isinstance(model.family, Conditional)
    family = model.family.expanded()
    rows = np.repeat(np.arange(len(trials)), trials)
    position_in_cell = np.arange(len(rows)) - (np.cumsum(trials) - trials)[rows]
    labels = (position_in_cell < cells.events[rows]).astype(float)
    return Cells(Candidate(model.theta, read_only(model.X[rows]), family, family.offset), labels)
