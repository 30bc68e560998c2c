"""A scene as one HTML file that needs neither a kernel nor a network."""

import base64
import json
from html import escape
from pathlib import Path

from cutlass_nb.views import wire
from cutlass_nb.views.colours import THEMES, theme_called
from cutlass_nb.views.scene import Scene


def html(scene: Scene, theme: str | None = None) -> str:
    script, style = (Path(__file__).with_name(f"canvas.{kind}").read_text(encoding="utf-8") for kind in ("js", "css"))
    themes = {name: theme_called(theme or name) for name in THEMES}
    data = json.dumps(wire.encode(scene, themes), default=lambda array: base64.b64encode(array).decode())
    data = data.replace("<", "\\u003c")  # a label may hold </script>
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(scene.title)}</title>
<link rel="icon" href="data:,">
<style>
body {{ max-width: 940px; margin: 16px auto; background: {themes["light"].background}; }}
@media (prefers-color-scheme: dark) {{ body {{ background: {themes["dark"].background}; }} }}
{style}</style>
<body>
<script type="application/json" id="scene">{data}</script>
<script type="module">
{script}
new SceneView(document.body).show(JSON.parse(document.getElementById("scene").textContent));
</script>
</html>
"""
