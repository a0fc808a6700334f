"""What a summary says of the breaks, the serial correlation and the cycles that a fit found."""

import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from confsets.core.design import Variable
from confsets.report.summary import percent, show
from confsets_delta.additive import correlation
from confsets_delta.additive.breaks import REPORTED_LEVEL
from confsets_delta.additive.selection import NOISELESS
from confsets_delta.additive.tuning import Tuning
from confsets_delta.noise.timeline import Timeline
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.structure import Structure

BREAK_COLUMNS = ["term", "kind", "place", "lower", "upper", "size", "probability"]
# An interval narrower than this share of its ends needs more than the usual four digits.
FEW_DIGITS = 0.01
UNITS = {unit: pd.Timedelta(f"1 {unit}") for unit in ("day", "hour", "minute", "second")}


def found_breaks(rows: TermRows, structure: Structure) -> list[tuple[Any, ...]]:
    """A row of `BREAK_COLUMNS` for each detected break, in order along each term."""
    names = dict(enumerate(rows.design.names))
    table = []
    for term in structure.terms:
        blocks = [rows.blocks[b] for b in term.irregular]
        breaks = [block for block in blocks if isinstance(block, Break) and block.report.detected]
        for block in sorted(breaks, key=lambda block: block.report.place):
            variable = rows.design.variables.get(names.get(block.axis.column, ""), Variable(None))
            report = block.report
            places = map(variable.shown, (report.place, report.lower, report.upper))
            table.append((term.name, report.kind, *places, report.size, report.probability))
    return table


def _shown(*places: Any) -> list[str]:
    """With enough digits to tell the last two apart."""
    if isinstance(places[0], pd.Timestamp):
        return [f"{place:%Y-%m-%d %H:%M}".removesuffix(" 00:00") for place in places]
    if isinstance(places[0], pd.Timedelta):
        return [str(place.round("s")) for place in places]
    width = places[-1] - places[-2]
    size = max(map(abs, places))
    if not 0 < width < size * FEW_DIGITS:
        return list(map(show, places))
    decimals = max(1 - math.floor(math.log10(width)), 0)
    return [f"{place:.{decimals}f}" for place in places]


def break_notes(breaks: list[tuple[Any, ...]]) -> list[str]:
    notes = []
    for term, kind, *places, size, _ in breaks:
        place, lower, upper = _shown(*places)
        change = "the slope changes by" if kind == "kink" else "the curve moves by"
        notes.append(
            f"There is a {kind} in {term} at {place} ({percent(REPORTED_LEVEL)}: "
            f"{lower} to {upper}), where {change} {show(size)}. The intervals "
            "allow for the doubt about its place."
        )
    return notes


def _span(timeline: Timeline, gaps: float = 1.0) -> str:
    span = timeline.step * gaps
    if not isinstance(span, pd.Timedelta):
        return f"{span:.4g}"
    unit = next((unit for unit in UNITS if span >= UNITS[unit]), "second")
    count = f"{span / UNITS[unit]:.3g}"
    return f"1 {unit}" if count == "1" else f"{float(count):g} {unit}s"


def serial_notes(tuning: Tuning, timelines: Sequence[Timeline]) -> list[str]:
    serial = tuning.serial
    if serial is None:
        names = " or ".join(timeline.name for timeline in timelines)
        return [f"No serial correlation was found along {names}."] if timelines else []
    note = (
        f"The noise has a serial correlation of {serial.correlation:.2f} at a gap of "
        f"{_span(serial.timeline)} in {serial.timeline.name}"
    )
    if serial.shared > 1:
        note += ", and the rows of one time share some of it"
    return [f"{note}. The fit and its intervals allow for that; time=False rules it out."]


def cycle_notes(tuning: Tuning, timelines: Sequence[Timeline]) -> list[str]:
    """A note for each cycle in the residuals: the curve is then the trend without it."""
    if not timelines or tuning.unexplained < NOISELESS:
        return []
    residuals = tuning.residuals()
    return [
        f"The response also has a cycle of about {_span(timeline, period)} in {timeline.name}. "
        "The fit and its intervals are for the mean without it; a term s(..., period=...) adds it."
        for timeline in timelines
        if (period := correlation.longest_period(timeline, tuning.curvature, residuals))
    ]
