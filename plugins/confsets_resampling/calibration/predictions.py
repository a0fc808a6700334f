"""A classifier's predicted probabilities, with the outcomes that they are tested on."""

from typing import Any

import numpy as np
import pandas as pd

from confsets.core.sample import Sample
from confsets.data import columns, tables
from confsets.data.design import Coding
from confsets.data.source import Request, Source
from confsets.errors import DataError, listed
from confsets.toolkit import Array

# Numerical: two columns that were saved to three decimals add up to 1 within this.
ROUNDING = 1e-3
# Numerical: arithmetic in single precision can leave a probability this far outside [0, 1].
OVERSHOOT = 1e-6


def read_predictions(y: Any, prob: Any, X: Any, missing: str, event: Any) -> tuple[Sample, Array]:
    """The sample, and the predicted probability of its event in each row."""
    tables.same_index({"y": y, "prob": prob})
    table = tables.as_frame(prob, "prob")
    if table.shape[1] not in (1, 2) and len(table):
        raise DataError(f"prob must have shape (n,) or (n, 2); got {table.shape}.")
    if X is None:
        source = Source(pd.DataFrame(index=table.index), False, False, y)
    else:
        source = Source.of_arrays(y, X)
        tables.same_index({"X": X, "prob": prob})
    given = [
        tables.as_column(table.iloc[:, j], "prob").rename("prob") for j in range(table.shape[1])
    ]
    # The request checks these columns' lengths, and drops rows where they are missing.
    extras = {"prob": given[0].array if given else None}
    extras |= {f"prob {j}": given[j].array for j in range(1, len(given))}
    sample = source.read(Request(missing, event, True, Coding(all_levels=True), extras))
    used = slice(None) if sample.rows is None else sample.rows
    values = _probabilities(np.array([columns.as_numbers(column.iloc[used]) for column in given]))
    if len(values) == 1:
        return sample, values[0]
    if np.abs(values.sum(axis=0) - 1).max() > ROUNDING:
        raise DataError("The two columns of prob must add up to 1. Pass only the event's column.")
    names = list(table.columns) if tables.has_names(prob) else []
    if sample.response.event in names:
        return sample, values[names.index(sample.response.event)]
    # predict_proba orders its columns by sorted label, whatever the event or the categories' order.
    labels = tables.as_column(y, "y").iloc[used]
    return sample, values[0 if _event_sorts_first(labels, sample.y, event) else 1]


def _probabilities(values: Array) -> Array:
    outside = np.abs(values - 0.5) > 0.5 + OVERSHOOT
    if outside.any():
        raise DataError(
            f"prob must lie in [0, 1]; found {listed(values[outside], 3)}. Pass probabilities, "
            "not log-odds or percentages."
        )
    return values.clip(0, 1)


def _event_sorts_first(labels: pd.Series, y: Array, event: Any) -> bool:
    """Whether the event's label sorts before the other. `y` is 1 where `labels` are the event."""
    if 0 < y.mean() < 1:
        return bool(labels.iloc[y.argmax()] < labels.iloc[y.argmin()])
    if event is None:
        return False
    if y[0]:  # the other label never occurs, so only 0 and -1 are known to come first
        return event in (0, -1)
    return bool(event < labels.iloc[0])
