"""Renders formulas with KaTeX as the site is built.

The pages then need no script and no network, and a formula that does not parse fails the build.
"""

import shutil
from pathlib import Path

from docutils import nodes
from sphinxcontrib import katex

KATEX = Path(__file__).parents[1] / "node_modules/katex/dist"


def configure(app, config):
    config.katex_prerender = True
    config.katex_js_path = str(KATEX / "katex.min.js")
    config.katex_css_path = "katex.min.css"
    katex.KATEX_DEFAULT_OPTIONS["throwOnError"] = True


def stack_equations(app, doctree):
    """Sphinx puts a blank line between the equations of one block; KaTeX would run them on."""
    for block in doctree.findall(nodes.math_block):
        equations = block.astext().strip().split("\n\n")
        if len(equations) > 1:
            body = r" \\[0.6em] ".join(equations)
            block[:] = [nodes.Text(rf"\begin{{gathered}} {body} \end{{gathered}}")]


def copy_fonts(app, exception):
    static = Path(app.outdir, "_static")
    shutil.copytree(KATEX / "fonts", static / "fonts", dirs_exist_ok=True)
    shutil.copy(KATEX / "katex.min.css", static)


def setup(app):
    app.setup_extension("sphinxcontrib.katex")
    app.connect("config-inited", configure)
    app.connect("doctree-read", stack_equations)
    app.connect("build-finished", copy_fonts)
    return {"parallel_read_safe": True}
