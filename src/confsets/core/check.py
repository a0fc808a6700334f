"""The checks on a fit, which make its diagnostics and its warnings."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd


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


def verdict(name: str, value: float | str, ok: object, fine: str, trouble: str) -> Check:
    return Check(name, value, fine if ok else trouble, bool(ok))


def diagnostics_table(checks: Sequence[Check]) -> pd.DataFrame:
    rows = [(check.value, check.ok, check.meaning) for check in checks]
    names = pd.Index([check.name for check in checks], name="check")
    return pd.DataFrame(rows, index=names, columns=["value", "ok", "meaning"])


def warning_notes(checks: Sequence[Check]) -> list[str]:
    return [f"Warning ({check.name}): {check.meaning}" for check in checks if not check.ok]
