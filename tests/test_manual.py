import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    examples = re.findall(r"```python\n(.*?)```", text, re.S)
    for example in examples:
        if "import cutlass_nb" in example:
            exec(example, {})
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", re.sub(r"```.*?```|`[^`\n]*`", "", text, flags=re.S))
    assert [link for link in links if not (page.parent / link).exists()] == []
