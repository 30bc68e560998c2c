import builtins
import functools
import math
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import cutlass_nb as cn

PAGE = (Path(__file__).parents[1] / "docs" / "cutlass-map.md").read_text()
ROWS = [row for row in re.findall(r"^\| (.+) \| (.+) \| (.+) \|$", PAGE, re.M) if row[0] != "CUTLASS"]
NAMES = sorted({name for _, python, _ in ROWS for name in re.findall(r"`(\w[^`]*)`", python)})
ROOTS = vars(builtins) | {"cn": cn, "np": np, "math": math, "ml_dtypes": ml_dtypes}


@pytest.mark.parametrize("name", NAMES)
def test_every_python_name_resolves_and_is_public(name):
    def member(owner, part):
        assert part in getattr(owner, "__all__", dir(owner))
        return getattr(owner, part)

    root, *parts = name.split(".")
    functools.reduce(member, parts, ROOTS[root])


def test_every_row_has_a_lesson():
    assert len(ROWS) == PAGE.count("\n| ") - PAGE.count("\n| CUTLASS |")
    assert [row for row in ROWS if not re.search(r"\d\d_\w+", row[2])] == []


def test_nothing_is_left_out(reference):
    tables = ("layouts", "thread_maps", "threadblock_swizzles")
    wanted = {case["type"].split("<")[0].split("::")[-1] for table in tables for case in reference(table)}
    wanted |= {case["op"] for case in reference("cute") if "op" in case} | set(cn.tiling.__all__)
    assert wanted - {part for name in NAMES for part in name.split(".")} == set()
