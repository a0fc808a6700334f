"""Renders formulas with KaTeX as the site is built.

The pages then need no script and no network, and a formula that does not parse fails the build.
"""

import json
import shutil
import subprocess
from pathlib import Path

from docutils import nodes
from sphinx.util.math import get_node_equation_number

KATEX = Path(__file__).parents[1] / "node_modules/katex/dist"
# sphinxcontrib-katex would do this, but it can connect to its server before that listens.
RENDER = """
const katex = require(process.argv[1]);
const formulas = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(formulas.map(([tex, displayMode]) =>
    katex.renderToString(tex, { displayMode }))));
"""


def latex(node):
    """Sphinx puts a blank line between the equations of one block; KaTeX would run them on."""
    equations = node.astext().strip().split("\n\n")
    if len(equations) == 1:
        return equations[0]
    return r"\begin{gathered} " + r" \\[0.6em] ".join(equations) + r" \end{gathered}"


def render(app, doctree):
    formulas = list(doctree.findall(lambda node: isinstance(node, nodes.math | nodes.math_block)))
    if formulas:
        request = [(latex(node), isinstance(node, nodes.math_block)) for node in formulas]
        command = ["node", "--eval", RENDER, KATEX / "katex.js"]
        reply = subprocess.check_output(command, input=json.dumps(request).encode())
        for node, html in zip(formulas, json.loads(reply), strict=True):
            node["html"] = html


def visit_inline(translator, node):
    translator.body.append(node["html"])
    raise nodes.SkipNode


def visit_block(translator, node):
    translator.body.append(translator.starttag(node, "div", CLASS="math"))
    if node.get("number"):
        number = get_node_equation_number(translator, node)
        translator.body.append(f'<span class="eqno">({number})</span>')
    translator.body.append(node["html"] + "</div>")
    raise nodes.SkipNode


def copy_fonts(app, exception):
    static = Path(app.outdir, "_static")
    shutil.copytree(KATEX / "fonts", static / "fonts", dirs_exist_ok=True)
    shutil.copy(KATEX / "katex.min.css", static)


def setup(app):
    app.add_html_math_renderer("katex", (visit_inline, None), (visit_block, None))
    app.add_css_file("katex.min.css")
    app.connect("doctree-read", render)
    app.connect("build-finished", copy_fonts)
    return {"parallel_read_safe": True}
