"""What a summary says of the breaks and the serial correlation that a fit found."""

from typing import Any

import pandas as pd

from confsets.core.design import Variable
from confsets.report.summary import percent, show
from confsets_delta.additive.breaks import REPORTED_LEVEL
from confsets_delta.additive.tuning import Tuning
from confsets_delta.noise.timeline import Timeline
from confsets_delta.terms.irregular import Break
from confsets_delta.terms.rows import TermRows
from confsets_delta.terms.structure import Structure

BREAK_COLUMNS = ["term", "kind", "place", "lower", "upper", "size", "probability"]


def found_breaks(rows: TermRows, structure: Structure) -> list[tuple[Any, ...]]:
    """A row of `BREAK_COLUMNS` for each plain one, in order along each term."""
    found, names = [], dict(enumerate(rows.design.names))
    for term in structure.terms:
        own = [block for b in term.irregular if isinstance(block := rows.blocks[b], Break)]
        for block in sorted(own, key=lambda block: block.report.place):
            variable = rows.design.variables.get(names.get(block.axis.column, ""), Variable(None))
            if (report := block.report).plain:
                places = map(variable.shown, (report.place, report.lower, report.upper))
                found.append((term.name, report.kind, *places, report.size, report.probability))
    return found


def _shown(place: object) -> str:
    return (
        f"{place:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        if isinstance(place, pd.Timestamp)
        else show(place)
    )


def break_notes(found: list[tuple[Any, ...]]) -> list[str]:
    notes = []
    for term, kind, place, lower, upper, size, _ in found:
        change = "the slope changes by" if kind == "kink" else "the curve moves by"
        notes.append(
            f"There is a {kind} in {term} at {_shown(place)} ({percent(REPORTED_LEVEL)}: "
            f"{_shown(lower)} to {_shown(upper)}), where {change} {show(size)}. The intervals "
            "allow for the doubt about its place."
        )
    return notes


def serial_notes(tuning: Tuning, timeline: Timeline | None) -> list[str]:
    if timeline is None:
        return []
    if (serial := tuning.serial) is None:
        return [f"No serial correlation was found along {timeline.name}."]
    note = (
        f"The noise has a serial correlation of {serial.correlation:.2f} at a gap of "
        f"{timeline.step:.4g} in {timeline.name}"
    )
    if serial.shared > 1:
        note += ", and the rows of one time share some of it"
    return [f"{note}. The fit and its intervals allow for that; time=False rules it out."]
