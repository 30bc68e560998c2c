"""Public docstrings describe their parameters, and every example in the package runs. `cn` and `np` are predefined."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import cutlass_nb as cn
from tests.release.interface import public_objects

PACKAGE = Path(cn.__file__).parent
WITH_EXAMPLES = sorted(
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in PACKAGE.rglob("*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)
PUBLIC = {name: each for name, each in public_objects() if inspect.isclass(each) or inspect.isroutine(each)}


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_examples_print_what_they_say(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUTLASS_NB_BACKEND", "emulator")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(import_module(module), extraglobs={"cn": cn, "np": np}, optionflags=flags)
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_parameters_and_an_example(name):
    thing, text = PUBLIC[name], PUBLIC[name].__doc__ or ""
    assert ">>> " in text
    if inspect.isroutine(thing) and inspect.signature(thing).parameters:
        described = text.partition("Parameters\n")[2].partition("Examples\n")[0]
        assert [each for each in inspect.signature(thing).parameters if each not in described] == []
