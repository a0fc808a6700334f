"""The inputs of a model with terms: a column each, in which a factor is its levels' codes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from confsets.core.design import Effect, Term, Variable, two_valued
from confsets.data import columns
from confsets.data.columns import Column
from confsets.data.design import Coding, TableDesign
from confsets.data.formula import Formula
from confsets.data.formula_design import Rowwise
from confsets.errors import DataError, listed
from confsets.toolkit import Array
from confsets_delta.terms.expressions import Expressions, Labels, plain_labels
from confsets_delta.terms.formula import Declared, Expression, declared, of_columns

# Each level's row in the table of average slopes costs a pass over the data. A choice of speed or
# memory.
MAX_TABULATED_LEVELS = 100
# The level of a random factor that has no effect, at which curves hold it.
AVERAGE = "(average)"


class Inputs(TableDesign):
    """Tells the inputs, which can move one at a time, from what is derived from them.

    An expression is an input, and gets a slope or a difference of its own, unless it shares a
    column with another: in `x + I(x**2)` the one input is x. An indicator such as `I(x > 65)` is
    always an input, since a slope cannot cross its jump.

    Attributes
    ----------
    declared : list of Declared
    levels : dict
        The labels of each factor, by its column.
    random : set
        The columns of factors that only `re()` uses. Their codes go on past the known levels:
        first `AVERAGE`, then new ones.
    places : dict
        Each expression's columns among those that `expand` gives.
    sources : list of tuple
        The inputs behind each of those columns.
    """

    def __init__(
        self,
        formula: Formula | None,
        variables: dict[str, Variable],
        types: Mapping[str, Any],
        named: bool,
    ) -> None:
        super().__init__(variables, named)
        self.declared = declared(formula) if formula else of_columns(variables)
        self._expressions = Expressions(formula, types)
        self._inputs: list[Expression] = []
        self._derived: list[Expression] = []
        self.levels: dict[int, tuple[Any, ...]] = {}
        self.places: dict[Expression, tuple[int, ...]] = {}
        self.names = []
        self.terms = []

    @property
    def explicit(self) -> bool:
        """Whether the formula says which terms bend."""
        return any(term.kind != "linear" for term in self.declared)

    def learn(self, clean: Mapping[str, Column], count: int, coding: Coding) -> Array:
        values = self._evaluate_terms(clean)
        used = list(values)
        self._derived = _derived(values, clean)
        for part in used:
            # The inputs behind a derived expression are its raw columns.
            for raw in _raw_columns(part) if part in self._derived else [part]:
                if raw not in values:
                    values[raw] = self._expressions.value(raw, clean)
                self._add_input(raw, values)
        self._place_derived(values, count)
        self._learn_random()
        X = expanded = self._stacked([values[part] for part in self._inputs], count)
        if self._derived:
            expanded = np.column_stack([X, *(np.asarray(values[part]) for part in self._derived)])
        checked = [v for p in used if p.code and not plain_labels(p.code) for v in p.variables]
        self._rowwise = Rowwise(clean, expanded, dict.fromkeys(checked))
        return X

    def _used(self) -> list[Expression]:
        return list(dict.fromkeys(part for term in self.declared for part in term.expressions))

    def _evaluate_terms(self, clean: Mapping[str, Column]) -> dict[Expression, Array | Labels]:
        """Rewrite the terms by `_as_labels` and `_as_one`, and give each expression's values."""
        values = {part: self._expressions.value(part, clean) for part in self._used()}
        self.declared = [_as_labels(term, clean) for term in self.declared]
        self.declared = [_as_one(term, self.declared, values) for term in self.declared]
        return {
            p: values[p] if p in values else self._expressions.value(p, clean) for p in self._used()
        }

    def _place_derived(self, values: Mapping[Expression, Array | Labels], count: int) -> None:
        """Give the derived columns their places, after those of the inputs."""
        self.sources: list[tuple[int, ...]] = [(j,) for j in range(len(self._inputs))]
        for part in self._derived:
            width = np.reshape(np.asarray(values[part]), (count, -1)).shape[1]
            self.places[part] = tuple(range(len(self.sources), len(self.sources) + width))
            self.sources += [tuple(self._column_of(v) for v in part.variables)] * width

    @property
    def transformed(self) -> list[int]:
        """The inputs that derived columns read. Those, like bs(x), may end where the data do."""
        return sorted({j for sources in self.sources[len(self.terms) :] for j in sources})

    def columns_of(self, parts: Sequence[Expression]) -> tuple[int, ...]:
        return tuple(j for part in parts for j in self.places[part])

    def _column_of(self, variable: str) -> int:
        return self.places[Expression(variable, (variable,))][0]

    def _add_input(self, part: Expression, values: Mapping[Expression, Array | Labels]) -> None:
        if part in self.places:
            return
        value = values[part]
        j = len(self._inputs)
        reference = 0
        if isinstance(value, Labels):
            levels = tuple(value.values.categories)
            for column, known in self.levels.items():  # g, C(g) and re(g) are one input
                other = self._inputs[column]
                alike = known == levels and other.variables == part.variables
                if alike and np.array_equal(value.values.codes, values[other].values.codes):  # type: ignore[union-attr]
                    self.places[part] = (column,)
                    return
            reference = _reference(part.name, value)
            self.levels[j] = levels
        self.places[part] = (j,)
        self._inputs.append(part)
        self.names.append(part.name)
        self.terms.append(Term(part.name, (j,), part.variables, j in self.levels, reference))

    def _learn_random(self) -> None:
        fixed = [part for part in self.places if not part.labels]
        taken = {column for part in fixed for column in self.places[part]}
        self.random = set(self.levels) - taken
        self._random_variables = set(self.variables) - {v for part in fixed for v in part.variables}
        for name in self._random_variables:
            self.variables[name] = replace(self.variables[name], typical=AVERAGE)

    def labels(self, column: pd.Series) -> pd.Categorical:
        """A random factor may have new levels, but not of another type: those would all be new."""
        levels = self.variables[str(column.name)].levels or ()
        if column.name not in self._random_variables:
            return super().labels(column)
        known = set(levels)
        text = isinstance(levels[0], str)
        new = [v for v in column.unique() if v not in known]
        new = [v for v in new if isinstance(v, str) == text or v == AVERAGE]
        return columns.read_known(column, [*levels, *new])

    def matrix(self, clean: Mapping[str, Column], count: int) -> Array:
        names = [p.name for p in self._inputs + self._derived for _ in self.places[p]]
        self._rowwise.require(self._alone, names)
        return self._stacked([self._expressions.value(p, clean) for p in self._inputs], count)

    def _alone(self, row: Mapping[str, Column]) -> Array:
        X = self._stacked([self._expressions.value(p, row) for p in self._inputs], 1)
        return np.column_stack(self.expand(list(X.T)))

    def _stacked(self, values: Sequence[Array | Labels], count: int) -> Array:
        X = np.empty((count, len(values)), order="F")
        for j, value in enumerate(values):
            X[:, j] = self._codes(j, value.values) if isinstance(value, Labels) else value
        return X

    def _codes(self, j: int, values: pd.Categorical) -> Array:
        known = self.levels[j]
        given = tuple(values.categories)
        if given == known and values.codes.min() >= 0:
            return np.asarray(values.codes)
        if j not in self.random:
            return np.asarray(
                columns.read_known(pd.Series(values, name=self.names[j]), known).codes
            )
        codes = {level: code for code, level in enumerate(known)}
        for place, level in enumerate(given):
            average = AVERAGE in level if isinstance(level, tuple) else level == AVERAGE
            codes.setdefault(level, len(known) + (0 if average else 1 + place))
        return np.asarray(np.array([codes[level] for level in given])[values.codes])

    def expand(self, inputs: Sequence[Array]) -> list[Array]:
        """The columns of the inputs, and then those derived from them."""
        expanded = list(inputs)
        for part in self._derived:
            raw: dict[str, Column] = {}
            for name in part.variables:
                j = self._column_of(name)
                raw[name] = inputs[j]
                if j in self.levels:
                    codes = inputs[j].astype(int)
                    raw[name] = pd.Categorical.from_codes(codes, pd.Index(self.levels[j]))
            derived = np.asarray(self._expressions.value(part, raw))
            expanded += list(derived.reshape(len(derived), -1).T)
        return expanded

    def changes(self, term: Term) -> list[Effect]:
        """A factor's differences from its reference level."""
        base = np.array([float(term.reference)])
        return [
            Effect(f"{term.name}[T.{level}]", term.columns, (base, np.array([float(code)])))
            for code, level in enumerate(self.levels[term.columns[0]])
            if code != term.reference
        ]

    def effects(self, term: Term, X: Array) -> list[Effect]:
        if not term.categorical:
            return super().effects(term, X)
        j = term.columns[0]
        tabulated = j not in self.random and len(self.levels[j]) <= MAX_TABULATED_LEVELS
        return self.changes(term) if tabulated else []


def _raw_columns(part: Expression) -> list[Expression]:
    return [Expression(name, (name,)) for name in part.variables]


def _reference(name: str, labels: Labels) -> int:
    """The code of a factor's reference level. Every level must have rows."""
    levels = tuple(labels.values.categories)
    counts = np.bincount(labels.values.codes + 1, minlength=len(levels) + 1)[1:]
    if empty := [level for level, count in zip(levels, counts, strict=True) if not count]:
        raise DataError(f"No row of {name!r} has the level {listed(empty)}. Drop it.")
    if labels.base is None:
        return 0
    if labels.base not in levels:
        raise DataError(f"The reference {labels.base!r} of {name!r} is none of {listed(levels)}.")
    return levels.index(labels.base)


def _as_labels(term: Declared, clean: Mapping[str, Column]) -> Declared:
    """In `treat + s(x, by=C(treat))`, the indicator is that factor, not a second input."""
    part = term.parts[0]
    if term.kind != "linear" or len(term.parts) > 1 or part.code is not None:
        return term
    column = clean[part.variables[0]]
    if not isinstance(column, pd.Categorical) or len(column.categories) != 2:
        return term
    return replace(term, parts=(replace(part, code=f"C(Q({part.variables[0]!r}))"),))


def _as_one(
    term: Declared, terms: list[Declared], values: Mapping[Expression, Array | Labels]
) -> Declared:
    """A product of numbers that enter nowhere else is one input."""
    own = [name for part in term.parts for name in part.variables]
    others = {v for t in terms if t is not term for part in t.expressions for v in part.variables}
    if term.kind != "linear" or len(term.parts) < 2 or others.intersection(own):
        return term
    if any(isinstance(value := values[part], Labels) or value.ndim > 1 for part in term.parts):
        return term
    code = " * ".join(f"1.0 * ({part.code or f'Q({part.variables[0]!r})'})" for part in term.parts)
    return replace(term, parts=(Expression(term.name, tuple(dict.fromkeys(own)), code),))


def _derived(
    values: Mapping[Expression, Array | Labels], clean: Mapping[str, Column]
) -> list[Expression]:
    """The expressions that cannot move while the others stay fixed."""
    numbers = {part: v for part, v in values.items() if not isinstance(v, Labels)}
    computed = [part for part in numbers if part.code is not None]
    users = Counter(name for part in values for name in part.variables)
    shared = [p for p in computed if any(users[name] > 1 for name in p.variables)]
    jumps = {part for part in shared if two_valued(numbers[part]) and _cuts_a_number(part, clean)}
    users.subtract(name for part in values if part in jumps for name in part.variables)
    return [
        part
        for part in computed
        if numbers[part].ndim > 1
        or (part not in jumps and any(users[name] > 1 for name in part.variables))
    ]


def _cuts_a_number(part: Expression, clean: Mapping[str, Column]) -> bool:
    raw = [clean[name] for name in part.variables]
    return any(isinstance(column, np.ndarray) and not two_valued(column) for column in raw)
