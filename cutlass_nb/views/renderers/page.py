"""Views as HTML that needs neither a kernel nor a network: a whole file, or a fragment of a larger page."""

import base64
import json
from html import escape
from pathlib import Path

from cutlass_nb.views.renderers import wire
from cutlass_nb.views.renderers.controller import Controller

_FRONTEND = Path(__file__).with_name("frontend")
# One module, because neither a widget nor a page opened from the disk can import another.
SCRIPT = "\n".join(path.read_text("utf-8") for path in sorted(_FRONTEND.glob("*.js")))
STYLE = (_FRONTEND / "view.css").read_text("utf-8")


def html(view: Controller, theme: str | None = None) -> str:
    """A whole HTML file. With no `theme`, it is light or dark as its reader's browser is."""
    return document(view.title, fragment(view, theme), theme)


def document(title: str, body: str, theme: str | None, head: str = "") -> str:
    """A whole HTML file around `body`, with the script that draws each `fragment` in it. `head` is extra markup for the
    file's head. With no `theme`, the background is light or dark as its reader's browser is.
    """
    light, dark = (colours["background"] for colours in wire.encode_themes(theme).values())
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>{head}
<link rel="icon" href="data:,">
<style>
body {{ max-width: 928px; margin: 16px auto; background: {light}; }}
@media (prefers-color-scheme: dark) {{ body {{ background: {dark}; }} }}
</style>
{renderers()}<body>
{body}
</html>
"""


def fragment(view: Controller, theme: str | None = None, picture: bytes | None = None) -> str:
    """A `<div>` that holds one view's data as JSON, for a page that includes `renderers()` to draw. `picture` is an
    optional PNG that is shown until the script has run.
    """
    data = json.dumps([view.setup(theme), view.frame()], default=_base64).replace("<", "\\u003c")  # as in </script>
    image = f'<img alt="{escape(view.title)}" src="data:image/png;base64,{_base64(picture)}">' if picture else ""
    return f'<div class="cn-view"><script type="application/json">{data}</script>{image}</div>'


def renderers() -> str:
    """The style sheet and the script that a page includes once, to draw all its fragments."""
    return f"""<style>
{STYLE}</style>
<script type="module">
{SCRIPT}
for (const place of document.querySelectorAll(".cn-view")) {{
  const [setup, frame] = JSON.parse(place.firstChild.textContent);
  place.replaceChildren();
  new View(place, setup).show(frame);
}}
</script>
"""


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
