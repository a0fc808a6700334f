"""A summary, rendered as text, HTML or LaTeX. Users' text stays text in each."""

import html
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd

WIDTH = 80
LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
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
        return f"{value:.0f}" if 999.95 <= size < 1e7 else f"{value + 0.0:#.4g}"
    return str(value)


def percent(level: float) -> str:
    return f"{100 * level:.4g}%"


def _wrap(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, facts about the fit, a table and notes.

    Examples
    --------
    >>> exact_fit.summary().as_html()[:7]
    '<table>'
    """

    title: str
    facts: Sequence[tuple[str, object]]
    table: pd.DataFrame
    notes: Sequence[str] = ()

    def _cells(self) -> list[list[str]]:
        """The header and the body."""
        rows = [["", *map(str, self.table.columns)]]
        tests = [str(column).startswith("p") for column in self.table.columns]
        for name, *values in self.table.itertuples(name=None):
            cells = [
                ("<0.0001" if value < 1e-4 else f"{value:.4f}") if is_test else show(value)
                for value, is_test in zip(values, tests, strict=True)
            ]
            rows.append([str(name), *cells])
        return rows

    def as_text(self) -> str:
        """Plain text, at most 80 columns wide."""
        lines = [line.center(WIDTH).rstrip() for line in _wrap(self.title)] + ["=" * WIDTH]
        facts = [f"{label + ':':<14}{show(value)}" for label, value in self.facts]
        short = [fact for fact in facts if len(fact) < WIDTH // 2 - 1]
        lines += [line for fact in facts if fact not in short for line in _wrap(fact, " " * 14)]
        for left, right in zip_longest(short[::2], short[1::2], fillvalue=""):
            lines.append(f"{left:<{WIDTH // 2}}{right}".rstrip())
        rows = self._cells()
        widths = [max(9, *map(len, column)) + 2 for column in list(zip(*rows, strict=True))[1:]]
        room = WIDTH - sum(widths)
        for row, (name, *cells) in enumerate(rows):
            if row < 2:
                lines.append("-" * WIDTH)
            if len(name) > room:
                lines += _wrap(name)
                name = ""
            lines.append(name.ljust(room) + "".join(map(str.rjust, cells, widths)))
        lines.append("=" * WIDTH)
        return "\n".join(lines + [line for note in self.notes for line in _wrap(note, "  ")])

    def as_html(self) -> str:
        """Two HTML tables and a paragraph for each note."""

        def cell(tag: str, text: str, align: str) -> str:
            # In an element of its own, a dollar sign cannot start a notebook's mathematics.
            safe = html.escape(text).replace("$", "<span>$</span>")
            return f'<{tag} style="text-align:{align}">{safe}</{tag}>'

        facts = [cell("th", k, "left") + cell("td", show(v), "left") for k, v in self.facts]
        rows = [
            cell("th", name, "left") + "".join(cell("td" if i else "th", c, "right") for c in cells)
            for i, (name, *cells) in enumerate(self._cells())
        ]
        return "\n".join(
            [
                "<table>",
                cell("caption", self.title, "left"),
                *(f"<tr>{row}</tr>" for row in facts),
                "</table>\n<table>",
                *(f"<tr>{row}</tr>" for row in rows),
                "</table>",
                *(cell("p", note, "left") for note in self.notes),
            ]
        )

    def as_latex(self) -> str:
        """Two LaTeX tables and the notes; no package is needed."""

        def row(cells: Sequence[str]) -> str:
            return " & ".join(cell.translate(LATEX) for cell in cells) + r" \\"

        header, *body = self._cells()
        return "\n".join(
            [
                r"\begin{center}",
                rf"\textbf{{{self.title.translate(LATEX)}}}\par\medskip",
                r"\begin{tabular}{ll}",
                *(row([label, show(value)]) for label, value in self.facts),
                r"\end{tabular}\par\medskip",
                rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}\hline",
                row(header) + r" \hline",
                *map(row, body),
                r"\hline\end{tabular}",
                r"\end{center}",
                *(note.translate(LATEX) + r"\par" for note in self.notes),
            ]
        )

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
