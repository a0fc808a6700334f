"""The validated record of the data, which is all that a method sees of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from confsets.core.design import Design, Effect
from confsets.toolkit import Array


@dataclass(frozen=True)
class Response:
    """A response's name and, if it is binary, the event that 1 stands for.

    It is `counted` if it was given as successes and failures, and `averaged` if each value is the
    mean of as many draws as its row's importance.
    """

    name: str
    event: str | None = None
    counted: bool = False
    averaged: bool = False

    def __str__(self) -> str:
        return self.name if self.event is None else f"{self.name} (event: {self.event})"


@dataclass(frozen=True)
class Sample:
    """Validated data. The arrays are private, read-only copies.

    Attributes
    ----------
    y : (n,) array
        The response; 0 or 1 if it is binary.
    X : (n, d) array
        The inputs, without an added intercept.
    design, response
        The names and terms of the columns of X; the response's `name`, and its `event` if binary.
    weights, offset : (n,) array or None
        How many times each row occurred; the known part of its index, log exposure included.
    groups : (n,) array or None
        The codes of clusters or strata, from 0 up.
    rows : (n,) array or None
        Where each row stood in the user's data, if that is not 0, 1, 2, ...
    dropped : int
        How many rows were left out for missing values.
    importance : (n,) array or None
        What one occurrence counts for in the loss and in averages, such as a sampling weight.
    """

    y: Array
    X: Array
    design: Design
    response: Response
    weights: Array | None = None
    offset: Array | None = None
    groups: Array | None = None
    rows: Array | None = None
    dropped: int = 0
    importance: Array | None = None

    def __post_init__(self) -> None:
        for array in (self.y, self.X, self.weights, self.offset, self.importance):
            if array is not None:
                array.flags.writeable = False

    @property
    def nobs(self) -> int:
        """The number of observations, which is the sum of `frequencies`."""
        return len(self.y) if self.weights is None else round(self.weights.sum())

    @property
    def frequencies(self) -> Array:
        """How many times each row occurred, which is `weights` or ones."""
        return np.broadcast_to(1.0, self.y.shape) if self.weights is None else self.weights

    @property
    def masses(self) -> Array:
        """Each row's total weight, `frequencies` times any `importance`."""
        return self.frequencies if self.importance is None else self.frequencies * self.importance

    @cached_property
    def effects(self) -> list[Effect]:
        """How each input's effect is measured, by a slope, or by a change of level."""
        return [e for term in self.design.terms for e in self.design.effects(term, self.X)]

    def own_rows(self) -> Sample:
        """One row for each of the user's. A row of counts is otherwise a success and a failure."""
        return self if self.rows is None else self.take(np.unique(self.rows, return_index=True)[1])

    @property
    def label(self) -> str:
        """A name for the response's mean, to label an axis."""
        name, event = self.response.name, self.response.event
        if event is None:
            return name
        return f"P({event})" if self.response.counted else f"P({name} = {event})"

    def take(self, rows: Array) -> Sample:
        """The sample made of the rows at the positions `rows`, which may repeat."""
        fields = ("y", "X", "weights", "offset", "groups", "importance")
        arrays = {field: getattr(self, field) for field in fields}
        taken = {field: array[rows] for field, array in arrays.items() if array is not None}
        return replace(self, rows=rows if self.rows is None else self.rows[rows], **taken)
