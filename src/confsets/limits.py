"""Sizes past which work is refused before it starts. docs/data.md lists them."""

from confsets.errors import LimitError

LIMITS = {
    "rows in an exact model": 1_000_000,
    "trials in an exact model": 10_000_000_000,
    "events in an exact model": 10_000_000_000,
    "trials times events within strata": 1_000_000_000,
    "parameters in an exact model": 50,
    "labels (m times n) in an exact model": 100_000_000,
    "labels (m times n) in a calibration test": 10_000_000_000,
    "label sets (m)": 100_000,
    "candidates in a scan": 10_000_000,
    "levels of a categorical input": 1_000,
    "columns in a kernel model's terms": 6_000,
    "values in a joint set": 5_000,
    "values times features in one set": 100_000_000,
    "features (max_rank)": 8_000,
}


def enforce(what: str, amount: float, remedy: str) -> None:
    """Raise `LimitError` if `amount` is past the limit on `what`. `remedy` ends the message."""
    if amount > LIMITS[what]:
        raise LimitError(
            f"Too many {what}: {amount:,.0f}, and the limit is {LIMITS[what]:,}. {remedy}"
        )
