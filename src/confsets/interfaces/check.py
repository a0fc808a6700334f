"""One row of a diagnostics table."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """A check, its value, and what that means for the user. Summaries show those not `ok`.

    Examples
    --------
    >>> cs.Check("rank", 12, "The features span the kernel.").ok
    True
    """

    name: str
    value: float | str
    meaning: str
    ok: bool = True
