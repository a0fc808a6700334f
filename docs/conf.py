"""The manual's site. Build it with `tox -e docs`."""

import sys
from importlib.metadata import version as installed
from pathlib import Path

sys.path.append(str(Path(__file__).parent / "_extensions"))

project = "confsets"
release = installed(project)
extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
    "formulas",
    "linked_code",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "jupyter_execute", "node_modules"]

# Every Python block of a page is run, and any error or warning fails the build.
nb_custom_formats = {".md": "notebooks.read"}
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_output_stderr = "warn"
nb_merge_streams = True
# A summary reads best as it prints.
nb_mime_priority_overrides = [("html", "text/html", None)]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4

default_role = "literal"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
viewcode_line_numbers = True
copybutton_exclude = ".linenos, .gp, .go"

html_theme = "furo"
html_title = f"confsets {release}"
html_math_renderer = "katex"
html_show_copyright = False
html_copy_source = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
