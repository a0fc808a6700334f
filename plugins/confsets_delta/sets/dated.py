"""The set of the dates at which a mean reaches a value."""

from typing import Any

import numpy as np
import pandas as pd

from confsets.core.design import Calendar
from confsets.report.inverse import InverseSet


class DatedInverse(InverseSet):
    """An `InverseSet` of dates or durations. An open side is the first or last that pandas has."""

    @classmethod
    def of(cls, days: InverseSet, calendar: Calendar) -> DatedInverse:
        def shown(values: tuple[float, ...]) -> Any:
            return tuple(
                calendar.shown(v) if np.isfinite(v) else _end(calendar, v > 0) for v in values
            )

        pieces = tuple(map(shown, days.pieces))
        return cls(days.along, days.value, days.level, shown(days.crossings), pieces, days.held)

    def contains(self, value: Any) -> bool:
        """Whether one of the pieces holds this date or duration, which may be text."""
        if self.pieces and isinstance(low := self.pieces[0][0], pd.Timestamp):
            value = pd.Timestamp(value)
            return super().contains(value if value.tzinfo else value.tz_localize(low.tzinfo))
        return super().contains(pd.Timedelta(value)) if self.pieces else False


def _end(calendar: Calendar, last: bool) -> Any:
    if not calendar.dates:
        return pd.Timedelta.max if last else pd.Timedelta.min
    end = pd.Timestamp.max if last else pd.Timestamp.min
    return end.tz_localize("UTC") if calendar.zone else end
