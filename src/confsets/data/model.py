"""What both models have before they are fitted."""

from collections.abc import Callable
from typing import Any, Self

from confsets.core.sample import Sample
from confsets.data.formula import callers_names
from confsets.data.source import Source


class Model:
    """A sample and a family. A subclass takes `(y, X, ...)`, where X may be a `Source`."""

    sample: Sample
    exog_names: list[str]

    @classmethod
    def from_formula(cls, formula: str, data: Any, *args: Any, **options: Any) -> Self:
        """Build the model from `"y ~ x + C(g)"`, or for counts `"successes + failures ~ x"`.

        The other arguments are the model's own.
        """
        build: Callable[..., Self] = cls
        return build(None, Source.of_formula(formula, data, callers_names()), *args, **options)

    @property
    def endog_names(self) -> str:
        """The response's name."""
        return self.sample.response.name
