"""Sphinx's settings, for the pages that build.py lays out."""

from typing import Any

from docutils.nodes import SkipNode
from sphinx.application import Sphinx

from cutlass_nb.views.renderers import page

project = html_title = "cutlass_nb"
extensions = ["myst_nb", "sphinx.ext.autodoc"]

nb_execution_mode = "off"  # build.py has run them
myst_heading_anchors = 4
default_role = "code"  # docstrings quote names as Markdown does
add_module_names = False
autodoc_member_order = "bysource"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = False
html_show_search_summary = False  # a summary is fetched, which a page opened from the disk may not do


def add_renderers(app: Sphinx, name: str, template: str, context: dict[str, Any], tree: Any) -> None:
    if 'class="cn-view"' in context.get("body", ""):
        context["body"] += page.renderers()


def setup(app: Sphinx) -> None:
    app.connect("html-page-context", add_renderers)
    # Sphinx would fetch MathJax from a CDN for a page with a formula.
    app.add_html_math_renderer("as-typed", (as_typed, None), (as_typed, None))
    app.config.html_math_renderer = "as-typed"


def as_typed(writer: Any, node: Any) -> None:
    writer.body.append(f"<code>{writer.encode(node.astext())}</code>")
    raise SkipNode
