"""Puts the course inside the wheel, for `cutlass-nb lab` to copy. An editable installation reads it from the clone."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PAGES = ("README.md", "notebooks/*.ipynb", "docs/*", "tests/data/README.md")  # as in cutlass_nb/course/pages.py


class IncludeCourse(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for pattern in PAGES if version != "editable" else ():
            for path in Path(self.root).glob(pattern):
                if path.is_file() and not path.name.startswith("."):
                    name = path.relative_to(self.root).as_posix()
                    build_data["force_include"][str(path)] = f"cutlass_nb/_course/{name}"
