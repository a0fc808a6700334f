"""Dates, periods and durations, as days. A date's are counted from the start of 1970, in UTC."""

import pandas as pd

from confsets.core.design import Calendar
from confsets.errors import DataError

DATES = {"date", "datetime", "datetime64", "period"}
DURATIONS = {"timedelta", "timedelta64"}


def _kind(column: pd.Series) -> str:
    known = {"M": "datetime64", "m": "timedelta64"}
    return known.get(column.dtype.kind) or pd.api.types.infer_dtype(column)


def is_temporal(column: pd.Series) -> bool:
    """Whether the column holds dates or durations."""
    return column.dtype.kind not in "biuf" and _kind(column) in DATES | DURATIONS


def calendar(column: pd.Series) -> Calendar:
    return Calendar(_kind(column) in DATES, getattr(column.iloc[0], "tzinfo", None))


def days(column: pd.Series, like: Calendar | None = None) -> pd.Series:
    """New data must be `like` the fit's. Text is read as ISO 8601, and in the fit's time zone."""
    like = like or calendar(column)
    kind = _kind(column)
    if kind not in (DATES if like.dates else DURATIONS) | {"string"}:
        held = "dates" if like.dates else "durations"
        raise DataError(f"Column {column.name!r} held {held} in the fit, but has {column.iloc[0]}.")
    try:
        if not like.dates:
            return pd.to_timedelta(column) / pd.Timedelta(days=1)
        if kind == "period":
            column = column.astype(pd.PeriodDtype(column.iloc[0].freq)).dt.start_time
        zoned = kind != "string" and calendar(column).zone is not None
        stamps = pd.to_datetime(column, format="ISO8601", utc=zoned)
        stamps = stamps if stamps.dt.tz else stamps.dt.tz_localize(like.zone or "UTC")
    except ValueError as error:
        raise DataError(f"Column {column.name!r} cannot be read as times: {error}") from None
    elapsed = stamps.dt.tz_convert(None) - pd.Timestamp("1970").as_unit("s")
    return elapsed / pd.Timedelta(days=1).as_unit("s")
