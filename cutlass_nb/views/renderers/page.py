"""Scenes as HTML that needs neither a kernel nor a network: a whole file, or a part of a larger page."""

import base64
import json
from html import escape
from pathlib import Path
from typing import Any

from cutlass_nb.views.colours import theme_called
from cutlass_nb.views.renderers import wire
from cutlass_nb.views.scene import Scene

_STARTS = {"listing": "new ListingView(place, data)", "canvas": "new SceneView(place).show(data)"}


def html(scene: Scene, theme: str | None = None, listing: dict[str, Any] | None = None) -> str:
    light, dark = (theme_called(theme or name).background for name in ("light", "dark"))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(scene.title)}</title>
<link rel="icon" href="data:,">
<style>
body {{ max-width: 940px; margin: 16px auto; background: {light}; }}
@media (prefers-color-scheme: dark) {{ body {{ background: {dark}; }} }}
</style>
{renderers()}<body>
{fragment(scene, theme, listing)}
</html>
"""


def fragment(
    scene: Scene, theme: str | None = None, listing: dict[str, Any] | None = None, picture: bytes | None = None
) -> str:
    """Data that `renderers` draws, and the PNG `picture` to stand in until then."""
    parts = [_data("listing", listing)] if listing else []
    if scene.rows:
        parts.append(_data("canvas", wire.encode(scene, theme)))
    if picture:
        parts.append(f'<img alt="{escape(scene.title)}" src="data:image/png;base64,{_base64(picture)}">')
    return f'<div class="cn-view">{"".join(parts)}</div>'


def renderers() -> str:
    """What a page needs once, to bring all its fragments to life. It is inline, since file:// allows no imports."""
    return "".join(
        f"""<style>
{_source(f"{name}.css")}</style>
<script type="module">
{_source(f"{name}.js")}
for (const holder of document.querySelectorAll('.cn-view > [data-renderer="{name}"]')) {{
  const data = JSON.parse(holder.textContent), place = document.createElement("div");
  holder.after(place);
  {start};
  holder.parentNode.querySelector(":scope > img")?.remove();
}}
</script>
"""
        for name, start in _STARTS.items()
    )


def _data(renderer: str, content: dict[str, Any]) -> str:
    data = json.dumps(content, default=_base64).replace("<", "\\u003c")  # a label may hold </script>
    return f'<script type="application/json" data-renderer="{renderer}">{data}</script>'


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _source(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")
