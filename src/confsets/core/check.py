"""The checks on a fit, which make its diagnostics and its warnings."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Check:
    """One row of a fit's `diagnostics`.

    Attributes
    ----------
    name, value, meaning
        What was checked, what was found, and a sentence on what that means for the user.
    ok : bool or None
        If False, summaries show `meaning` as a warning. None for a value that nothing tests.
    """

    name: str
    value: float | str
    meaning: str
    ok: bool | None = True


def verdict(name: str, value: float | str, ok: object, fine: str, trouble: str) -> Check:
    """A check whose meaning is the sentence `fine` if it passed, and otherwise `trouble`."""
    return Check(name, value, fine if ok else trouble, bool(ok))


def diagnostics_table(checks: Sequence[Check]) -> pd.DataFrame:
    rows = [(check.value, check.ok, check.meaning) for check in checks]
    names = pd.Index([check.name for check in checks], name="check")
    table = pd.DataFrame(rows, index=names, columns=["value", "ok", "meaning"])
    return table.astype({"ok": "boolean"}) if table.ok.isna().any() else table


def warning_notes(checks: Sequence[Check]) -> list[str]:
    failed = [check for check in checks if check.ok is not None and not check.ok]
    return [f"Warning ({check.name}): {check.meaning}" for check in failed]
