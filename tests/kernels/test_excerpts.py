import html
import re

import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import excerpts

SOURCE = """// A heading {
int twice(int x) {
  int y = x;

  // Double it.
  y += x;  // <b> & }
  return y;
}

int last;
"""


@pytest.fixture
def demo(monkeypatch, tmp_path):
    (tmp_path / "demo.cuh").write_text(SOURCE)
    monkeypatch.setattr(excerpts, "CUDA_DIRECTORY", tmp_path)


@pytest.mark.parametrize(
    ("start", "end", "first", "last"),
    [
        ("heading", None, 1, 8),
        ("int y", None, 3, 3),
        ("Double", None, 5, 7),
        ("last", None, 10, 10),
        ("int", "int", 2, 3),
    ],
)
def test_a_passage_ends_with_its_paragraph_or_function(demo, start, end, first, last):
    lines = [f"{number:4}  {SOURCE.splitlines()[number - 1]}".rstrip() for number in range(first, last + 1)]
    assert repr(cn.kernels.excerpt("demo.cuh", start, end)).splitlines() == ["demo.cuh", *lines]


def test_the_html_reads_as_the_text(demo):
    passage = cn.kernels.excerpt("demo", "Double")
    assert html.unescape(re.sub("<.*?>", "", passage._repr_html_())) == repr(passage)


def test_a_name_and_a_configuration_give_the_kernels_source():
    kernel = cn.kernels.MmaGemm()
    passage = cn.kernels.excerpt(kernel, "__global__")
    assert passage == cn.kernels.excerpt("mma", "__global__")
    assert kernel.source.splitlines()[passage.first - 1] in repr(passage)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("other", "int"), "Use one of demo.cuh"),
        (("demo", "thrice"), "No line of demo.cuh contains 'thrice'"),
        (("demo", "return", "Double"), "after line 7"),
        (("demo", 3), "pieces of its lines"),
    ],
)
def test_what_is_not_there_is_named(demo, arguments, message):
    with pytest.raises(cn.Error, match=message):
        cn.kernels.excerpt(*arguments)
