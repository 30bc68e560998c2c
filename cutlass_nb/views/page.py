"""A scene as one HTML file that needs neither a kernel nor a network."""

import base64
import json
from html import escape
from pathlib import Path
from typing import Any

from cutlass_nb.views import wire
from cutlass_nb.views.colours import THEMES, theme_called
from cutlass_nb.views.scene import Scene


def html(scene: Scene, theme: str | None = None, listing: dict[str, Any] | None = None) -> str:
    themes = {name: theme_called(theme or name) for name in THEMES}
    parts = []
    if listing:
        parts.append(_part("listing", "listing", listing, "new ListingView(document.body, data)"))
    if scene.rows:
        parts.append(_part("canvas", "scene", wire.encode(scene, themes), "new SceneView(document.body).show(data)"))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(scene.title)}</title>
<link rel="icon" href="data:,">
<style>
body {{ max-width: 940px; margin: 16px auto; background: {themes["light"].background}; }}
@media (prefers-color-scheme: dark) {{ body {{ background: {themes["dark"].background}; }} }}
</style>
<body>
{"".join(parts)}</html>
"""


def _part(renderer: str, name: str, content: dict[str, Any], start: str) -> str:
    script, style = (Path(__file__).with_name(f"{renderer}.{kind}").read_text("utf-8") for kind in ("js", "css"))
    data = json.dumps(content, default=lambda array: base64.b64encode(array).decode())
    data = data.replace("<", "\\u003c")  # a label may hold </script>
    return f"""<style>
{style}</style>
<script type="application/json" id="{name}">{data}</script>
<script type="module">
{script}
const data = JSON.parse(document.getElementById("{name}").textContent);
{start};
</script>
"""
