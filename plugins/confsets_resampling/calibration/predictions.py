"""A classifier's predicted probabilities, with the outcomes that they are tested on."""

from typing import Any

import numpy as np
import pandas as pd

from confsets.core.sample import Sample
from confsets.data import columns, tables
from confsets.data.source import Request, Source
from confsets.errors import DataError, listed
from confsets.toolkit import Array

ROUNDING = 1e-3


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
    given = {f"prob {j}": table.iloc[:, j].rename("prob").array for j in range(table.shape[1])}
    request = Request(missing, event, True, True, {"prob": given.pop("prob 0", None), **given})
    sample = source.read(request)
    used = table if sample.rows is None else table.iloc[sample.rows]
    values = np.array(
        [columns.as_numbers(used.iloc[:, j].rename("prob")) for j in range(used.shape[1])]
    )
    outside = (values < 0) | (values > 1)
    if outside.any():
        raise DataError(
            f"prob must lie in [0, 1]; found {listed(values[outside], 3)}. Pass probabilities, "
            "not log-odds or percentages."
        )
    if len(values) == 1:
        return sample, values[0]
    if np.abs(values.sum(axis=0) - 1).max() > ROUNDING:
        raise DataError("The two columns of prob must add up to 1. Pass only the event's column.")
    names = list(table.columns) if tables.has_names(prob) else []
    if sample.response.event in names:
        return sample, values[names.index(sample.response.event)]
    # predict_proba orders its columns by sorted label, whatever the event or the categories' order.
    labels = tables.as_column(y, "y")
    labels = labels if sample.rows is None else labels.iloc[sample.rows]
    if 0 < sample.y.mean() < 1:
        first = labels.iloc[sample.y.argmax()] < labels.iloc[sample.y.argmin()]
    else:
        first = event is not None and (event in (0, -1) if sample.y[0] else event < labels.iloc[0])
    return sample, values[0 if first else 1]
