"""The average effect of one column, by group or on a subset."""

from dataclasses import replace

import numpy as np
import pandas as pd

from confsets.core.design import Term, two_valued
from confsets.core.functional import Functional
from confsets.errors import DataError, OptionError, choice
from confsets.toolkit import Array
from confsets_delta.fitted.averages import Reading
from confsets_delta.fitted.function import FittedFunction
from confsets_delta.functionals.averages import MIN_AVERAGED_ROWS, held_at, inputs_of, settings
from confsets_delta.linearisation import Linearisation, Scale
from confsets_delta.population import averaged_rows, row_shares
from confsets_delta.terms.inputs import Inputs

# The rows' own terms that may be held; past that, the average is over fewer rows. A choice of speed
# or memory.
MAX_TERMS = 3e7
RATIO = Scale(np.exp, np.log, np.exp, null=1.0)


class AverageEffect(Functional):
    r"""The contrast of each level b of a column with the reference a, over a group G of rows.

    .. math::

        m_b - m_a \qquad \text{or} \qquad \log m_b - \log m_a, \qquad
        m_v = \frac{1}{\lvert G \rvert} \sum_{i \in G} \mu(x_i \mid x_j = v)

    See `KernelResults.average_effect`. `by` and `subset` are at the sample's rows.
    """

    def __init__(self, column: str, kind: str, by: pd.Series | None, subset: Array | None) -> None:
        self.column, self.by, self.subset = column, by, subset
        self.kind = choice("kind", kind, ["difference", "ratio"])

    def linearise(self, fit: FittedFunction) -> Linearisation:
        readings, names = self._readings(fit)
        if len(readings) == 1 and self.kind == "ratio":
            raise OptionError(
                f"{self.column!r} is continuous, so its effect is a slope, not a ratio."
            )
        members, labels = self._groups(len(fit.sample.y))
        each = [replace(reading, weight=group) for group in members for reading in readings]
        most = max(int(MAX_TERMS / len(each)), MIN_AVERAGED_ROWS)
        linear = fit.population_average(each, subset=self.subset, most_rows=most)
        linear = _within_groups(linear, fit, [group for group in members for _ in readings])
        if self.kind == "ratio":
            linear = _logarithm(linear)
        if len(readings) > 1:  # each level less the reference, which comes first
            contrasts = np.column_stack([-np.ones(len(names)), np.eye(len(names))])
            linear = linear.mapped(np.kron(np.eye(len(members)), contrasts))
        names = [name + label for label in labels for name in names]
        return replace(linear, names=names, scale=RATIO if self.kind == "ratio" else None)

    def _readings(self, fit: FittedFunction) -> tuple[list[Reading], list[str]]:
        """A slope, or the mean at the reference level and at each other; and the effects' names."""
        design, X = fit.sample.design, fit.sample.X
        inputs = {term.name: term for term in design.terms}
        column = choice("column", self.column, {**design.variables, **inputs})
        own = inputs_of(design, column) if column in design.variables else [inputs[column]]
        variable = design.variables.get(column)
        if variable and variable.levels and len(own) > 1:  # as in C(year) + year:region
            held = settings(fit, column, np.array(variable.levels, dtype=object))[1]
            names = [f"{column}[T.{level}]" for level in variable.levels[1:]]
            return [Reading(held=values) for values in held], names
        # Beside an indicator such as I(x > 65), the column's own effect is its slope.
        continuous = [t for t in own if not (t.categorical or two_valued(X[:, t.columns[0]]))]
        return _readings_of(continuous[0] if continuous else own[0], fit, column)

    def _groups(self, count: int) -> tuple[list[Array], list[str]]:
        if self.by is None:
            return [np.ones(count)], [""]
        groups = pd.Categorical(self.by)
        inside = groups.codes if self.subset is None else groups.codes[self.subset]
        present, sizes = np.unique(inside, return_counts=True)
        if sizes.min() < 2:
            label = groups.categories[present[sizes.argmin()]]
            raise DataError(f"The group {label!r} of by= is one row. Merge it, or use a subset.")
        labels = [f" | {self.by.name} = {groups.categories[code]}" for code in present]
        return [1.0 * (groups.codes == code) for code in present], labels


def _logarithm(linear: Linearisation) -> Linearisation:
    """The delta method for log ψ, whose derivative is D/ψ."""
    if (linear.value <= 0).any():
        raise OptionError("A ratio needs positive means; use kind='difference'.")
    return replace(linear.mapped(np.diag(1 / linear.value)), value=np.log(linear.value))


def _readings_of(term: Term, fit: FittedFunction, column: str) -> tuple[list[Reading], list[str]]:
    """One input's slope, or the mean at each of its levels; and the effects' names."""
    design = fit.sample.design
    effects = design.effects(term, fit.sample.X)
    if term.categorical and isinstance(design, Inputs):  # also those that no table holds
        effects = design.changes(term)
    if not effects:
        raise DataError(f"{column!r} has one level, so it has no effect.")
    names = [effect.name for effect in effects]
    if effects[0].change is None:
        return [Reading(along=term.columns[0])], names
    values = [effects[0].change[0], *(e.change[1] for e in effects if e.change)]
    return [Reading(held=held_at(term.columns, value)) for value in values], names


def _within_groups(
    linear: Linearisation, fit: FittedFunction, members: list[Array]
) -> Linearisation:
    """From averages of (membership times a value) to the value's averages within the groups."""
    assert linear.row_terms is not None
    inside = np.column_stack([member[averaged_rows(linear)] for member in members])
    shares = row_shares(linear, fit.sample) @ inside
    if not shares.all():
        raise DataError("by= has too many groups for these data. Merge some of them.")
    terms = linear.row_terms + linear.value - inside * (linear.value / shares)
    return replace(linear, row_terms=terms).mapped(np.diag(1 / shares))
