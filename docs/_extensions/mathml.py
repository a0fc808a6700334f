"""Renders mathematics as MathML when the site is built.

The pages then need no script and no network, and a formula that does not parse fails the build.
"""

from docutils import nodes
from docutils.utils.math import MathError
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.util import logging

LOG = logging.getLogger(__name__)


def visit(translator, node):
    block = isinstance(node, nodes.math_block)
    try:
        markup = tex2mathml(node.astext(), as_block=block)
    except MathError as error:
        LOG.warning("%s in %r", error, node.astext(), location=node)
        raise nodes.SkipNode from error
    translator.body.append(f'<div class="equation">{markup}</div>' if block else markup)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (visit, None), (visit, None))
    return {"parallel_read_safe": True}
