"""A summary, rendered as text, HTML or LaTeX. Users' text stays text in each."""

import html
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd

WIDTH = 80
# Numbers of these sizes are written whole. The first is where four digits round to 1000.
WHOLE = 999.95, 1e7
LEAST_SHOWN_PVALUE = 1e-4
LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "≤": r"\ensuremath{\le}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
)


def show(value: object) -> str:
    """A table cell: four significant digits for a float."""
    if isinstance(value, float | np.floating):
        size = abs(float(value))
        return f"{value:.0f}" if WHOLE[0] <= size < WHOLE[1] else f"{value + 0.0:#.4g}"
    return str(value)


def show_pvalue(value: float, least: float) -> str:
    """`least` is the smallest p-value that the test can give, or 0."""
    if least and value <= least:
        return f"≤{np.ceil(round(least * 10**5, 6)) / 10**5:.5f}".rstrip("0")  # rounded up
    return f"<{LEAST_SHOWN_PVALUE}" if value < LEAST_SHOWN_PVALUE else f"{value:.4f}"


def settings(held: Mapping[str, object]) -> str:
    """Such as "sex = F, age = 40"."""
    return ", ".join(f"{name} = {setting(value)}" for name, value in held.items())


def setting(value: object) -> str:
    """A held value: a whole number without its zeros, and a date without its midnight."""
    if isinstance(value, pd.Timestamp):
        return str(value.floor("s")).removesuffix(" 00:00:00")
    return show(int(value) if isinstance(value, float) and value.is_integer() else value)


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2 rows"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def percent(level: float) -> str:
    return f"{100 * level:.4g}%"


def _wrap(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _text_table(rows: list[list[str]]) -> Iterator[str]:
    longest_name, *needed = (max(map(len, column)) for column in zip(*rows, strict=True))
    widths = [max(width, 9) + 2 for width in needed]
    if sum(widths) + longest_name > WIDTH:  # even columns matter less than a row on one line
        widths = [width + 2 for width in needed]
    room = WIDTH - sum(widths)
    for row, (name, *cells) in enumerate(rows):
        if row < 2:
            yield "-" * WIDTH
        if len(name) > room:
            yield from _wrap(name)
            name = ""
        yield name.ljust(room) + "".join(map(str.rjust, cells, widths, strict=False))


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, facts about the fit, a table, any others beneath it, and notes.

    It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    table : DataFrame
        The main table, as numbers.
    """

    title: str
    facts: Sequence[tuple[str, object]]
    table: pd.DataFrame
    notes: Sequence[str] = ()
    least_pvalue: float = 0.0
    other_tables: Sequence[pd.DataFrame] = ()

    def _tables(self) -> list[list[list[str]]]:
        return [self._cells(table) for table in (self.table, *self.other_tables)]

    def _cells(self, table: pd.DataFrame) -> list[list[str]]:
        """The header and the body."""
        rows = [["", *map(str, table.columns)]]
        tests = [str(column).startswith("p") for column in table.columns]
        for name, *values in table.itertuples(name=None):
            cells = [
                show_pvalue(value, self.least_pvalue) if is_test else show(value)
                for value, is_test in zip(values, tests, strict=True)
            ]
            rows.append([str(name), *cells])
        return rows

    def as_text(self) -> str:
        """Plain text, at most 80 columns wide."""
        lines = [line.center(WIDTH).rstrip() for line in _wrap(self.title)] + ["=" * WIDTH]
        facts = [f"{label + ': ':<14}{show(value)}" for label, value in self.facts]
        short = [fact for fact in facts if len(fact) < WIDTH // 2 - 1]
        lines += [line for fact in facts if fact not in short for line in _wrap(fact, " " * 14)]
        for left, right in zip_longest(short[::2], short[1::2], fillvalue=""):
            lines.append(f"{left:<{WIDTH // 2}}{right}".rstrip())
        lines += [line for rows in self._tables() for line in _text_table(rows)]
        lines.append("=" * WIDTH)
        return "\n".join(lines + [line for note in self.notes for line in _wrap(note, "  ")])

    def as_html(self) -> str:
        """HTML tables and a paragraph for each note."""

        def cell(tag: str, text: str, align: str) -> str:
            # In an element of its own, a dollar sign cannot start a notebook's mathematics.
            safe = html.escape(text).replace("$", "<span>$</span>")
            return f'<{tag} style="text-align:{align}">{safe}</{tag}>'

        facts = [cell("th", k, "left") + cell("td", show(v), "left") for k, v in self.facts]
        lines = ["<table>", cell("caption", self.title, "left")]
        lines += [f"<tr>{row}</tr>" for row in facts]
        for rows in self._tables():
            lines.append("</table>\n<table>")
            for i, (name, *cells) in enumerate(rows):
                values = "".join(cell("td" if i else "th", text, "right") for text in cells)
                lines.append(f"<tr>{cell('th', name, 'left')}{values}</tr>")
        return "\n".join([*lines, "</table>", *(cell("p", note, "left") for note in self.notes)])

    def as_latex(self) -> str:
        """LaTeX tables and the notes; no package is needed."""

        def row(cells: Sequence[str]) -> str:
            name, *values = (cell.translate(LATEX) for cell in cells)
            values = [re.sub(r"^-(?=\d|inf$)", r"\\ensuremath{-}", value) for value in values]
            values = [
                re.sub(r"(^|(?<=-}))inf$", r"\\ensuremath{\\infty}", value) for value in values
            ]
            return " & ".join([name, *values]) + r" \\"

        lines = [r"\begin{center}", rf"\textbf{{{self.title.translate(LATEX)}}}\par\medskip"]
        lines += [r"\begin{tabular}{ll}", *(row([k, show(value)]) for k, value in self.facts)]
        for header, *body in self._tables():
            lines.append(r"\end{tabular}\par\medskip")
            lines.append(rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}\hline")
            lines += [row(header) + r" \hline", *map(row, body), r"\hline"]
        lines += [r"\end{tabular}", r"\end{center}"]
        return "\n".join([*lines, *(note.translate(LATEX) + r"\par" for note in self.notes)])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
