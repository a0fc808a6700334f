"""Reads a Markdown page as a notebook whose cells are its Python blocks."""

import itertools
import re

import nbformat
from nbformat import v4

# Show each bare expression, but not the Axes that a plot returns.
SETUP = """\
%config InteractiveShell.ast_node_interactivity = "all"
%config InlineBackend.figure_formats = ["retina"]
import matplotlib.pyplot, pandas, tqdm, warnings
formatter = get_ipython().display_formatter.ipython_display_formatter
for kind in (matplotlib.axes.Axes, matplotlib.text.Text, matplotlib.lines.Line2D):
    formatter.for_type(kind, lambda artist: None)
pandas.set_option("display.precision", 3, "display.width", 100, "display.max_rows", 14)
warnings.simplefilter("ignore", tqdm.TqdmWarning)
"""


def read(text: str) -> nbformat.NotebookNode:
    prose, *rest = re.split(r"^```python\n(.*?)\n```$", text, flags=re.DOTALL | re.MULTILINE)
    cells = [v4.new_markdown_cell(prose)]
    for code, prose in itertools.batched(rest, 2, strict=True):
        cells += [v4.new_code_cell(code), v4.new_markdown_cell(prose)]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    if rest:
        cells.insert(0, v4.new_code_cell(SETUP, metadata={"tags": ["remove-cell"]}))
    else:
        metadata["mystnb"] = {"execution_mode": "off"}
    return v4.new_notebook(cells=cells, metadata=metadata)
