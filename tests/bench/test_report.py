import json
from pathlib import Path

import pytest

import cutlass_nb as cn
from cutlass_nb.bench import report
from cutlass_nb.bench.plot import plot
from cutlass_nb.bench.problem import Problem
from cutlass_nb.bench.results import Results, Row, Table

DOCS = Path(__file__).parents[2] / "docs"
ROWS = [
    Row.timed("peer", "big tile", [5.0, 2.0, 4.0], {"small tile": "It is wrong."}),
    Row.timed("interleaved", "default", [1.0], {}),
    Row("broken", error="It does not compile."),
]
PROBLEM = Problem("int8", 1000, 1000, 1000)
RESULTS = Results(
    "2000-01-01",
    "Imaginary GPU",
    "1.0",
    {"cupy": "1"},
    {},
    [Table(PROBLEM, "device", ROWS), Table(PROBLEM, "host", ROWS)],
)


@pytest.fixture
def saved(tmp_path):
    RESULTS.save(tmp_path / "page.json")
    return tmp_path / "page.json"


@pytest.mark.parametrize("path", sorted(DOCS.glob("performance*.json")), ids=lambda path: path.name)
def test_the_docs_match_their_result_file(path):
    assert path.with_suffix(".md").read_text(encoding="utf-8") == report.updated_page(path), (
        "run python -m cutlass_nb.bench.report"
    )
    assert path.with_suffix(".png").exists()


def test_results_come_back_as_saved(saved):
    assert Results.load(saved) == RESULTS
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("text", "message"), [(json.dumps({"format": 99}), "has format 99"), ("{", "Cannot read"), ("[]", "Cannot read")]
)
def test_other_files_are_refused(saved, text, message):
    saved.write_text(text)
    with pytest.raises(cn.Error, match=message):
        Results.load(saved)


def test_tables_give_rates_ratios_and_failures():
    device, host = map(report.markdown_table, RESULTS.tables)
    assert "| `peer` | big tile | 4.0 | 2.0–5.0 | 500 | 1.00× |" in device
    assert "| `interleaved` | default | 1.0 | 1.0–1.0 | 2000 | 4.00× |" in device
    assert "| `interleaved` | default | 1.0 | 1.0–1.0 | 0.25× |" in host
    assert "It does not compile." in device
    assert "It is wrong." in device


def test_a_failed_baseline_leaves_ratios_blank():
    assert "| 2000 |  |" in report.markdown_table(Table(PROBLEM, "device", ROWS[::-1]))


def test_only_the_generated_section_is_rewritten(saved):
    page = saved.with_suffix(".md")
    with pytest.raises(cn.Error, match="no place for the tables"):
        report.main([str(saved)])
    page.write_text("before\n<!-- generated: start -->stale<!-- generated: end -->\nafter\n")
    report.main([str(saved)])
    text = page.read_text(encoding="utf-8")
    assert (text[:6], text[-6:], "stale" in text, "Imaginary GPU" in text) == ("before", "after\n", False, True)
    assert report.updated_page(saved) == text
    assert saved.with_suffix(".png").exists()


def test_bars_are_as_long_as_the_rates():
    (axes,) = plot(RESULTS).axes
    assert [bar.get_width() for bar in axes.patches] == [500, 2000]
