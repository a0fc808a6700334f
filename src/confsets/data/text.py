"""Text that is no set of labels: numbers and dates stored as text, and labels spelled twice."""

import re
from collections import Counter, defaultdict

import numpy as np
import pandas as pd

from confsets.errors import DataError, listed
from confsets.toolkit import Array

DATE = r"\d{1,4}([-/. ])\w{1,3}\1\d{1,4}(?:[\sT].*)?"
NUMBER = r"[.,]?\d(?:[\d.,'’_\s]*\d)?(?:e[-+]?\d+)?"
# "1,5", "$3", "(40)", "5%", "2024-01-31": nothing but a number or a date, however it is written.
BARE_NUMBER = re.compile(
    rf"""[\s'"=$€£¥₹(+−–-]*(?:{DATE}|{NUMBER})[\s.'")%$€£¥₹]*""", re.IGNORECASE
)
# "12 kg", "100m", "<0.1", "2. HS Grad": one number among other signs. Not "18-25", nor "1st".
NUMBER_WITH_UNIT = re.compile(
    rf"""([\s'"=$€£¥₹<>≤≥~(+−–-]*){NUMBER}(?!st$|nd$|rd$|th$)(\D{{0,12}})""", re.IGNORECASE
)
# A judgement: more values than this, each with a unit, are measurements and not levels.
MOST_NAMED_AMOUNTS = 12
# A judgement about speed: the number of distinct values by which a column is classified.
INSPECTED = 10_000


def odd_first(column: pd.Series) -> str:
    """The distinct values, led by those that are not plain numbers."""
    values = pd.Series(column.astype(str).unique()[:INSPECTED])
    odd = pd.to_numeric(values, errors="coerce").isna()
    return listed([*values[odd], *values[~odd]], 5)


def refuse_numbers_as_text(column: pd.Series, values: Array, counts: Array) -> None:
    """Refuse a column if half of its distinct `values`, or of its rows, look like numbers."""
    commonest = np.argsort(-counts, kind="stable")[:INSPECTED]
    values, counts = values[commonest], counts[commonest]
    numeric = np.array([bool(BARE_NUMBER.fullmatch(value)) for value in values])
    matches = [NUMBER_WITH_UNIT.fullmatch(value) for value in values]
    units = [f"{match[1]}#{match[2].strip()}".casefold() if match else "" for match in matches]
    uses = Counter(unit for unit in units if unit)
    # "100m" and "200m" name levels if they are few and recur; "12 kg" throughout is a quantity.
    few = len(values) <= min(MOST_NAMED_AMOUNTS, len(column) / 2)
    one_spaced_unit = len(uses) == 1 and any(m[2].startswith(" ") for m in matches if m)
    if one_spaced_unit or not few:
        numeric |= np.array([uses[unit] > 1 for unit in units])
    if numeric.mean() >= 0.5 or counts[numeric].sum() >= 0.5 * len(column):
        raise DataError(
            f"Column {column.name!r} looks like numbers or dates stored as text: "
            f"{odd_first(column)}. Convert it (pd.to_numeric, or read_csv's decimal= and "
            "na_values=); if these are labels, say so with .astype('category')."
        )


def refuse_respellings(name: str, levels: list[str]) -> None:
    spellings = defaultdict(list)
    for level in levels:
        spellings[" ".join(level.split()).casefold()].append(level)
    if any(len(alike) > 1 for alike in spellings.values()):
        found = [level for alike in sorted(spellings.values(), key=len)[::-1] for level in alike]
        raise DataError(
            f"Column {name!r} has labels that differ only in case or spaces; the values found are "
            f"{listed(found)}. Merge them with .str.strip().str.lower(), or keep them apart with "
            ".astype('category')."
        )
