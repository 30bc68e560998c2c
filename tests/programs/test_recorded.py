"""The programs in cases/ print the same and exit the same here as they did on an H100."""

import json

import pytest

import cutlass_nb as cn
from tests.programs.record import CASES, RECORDING, fingerprint, runs, setting


@pytest.mark.parametrize("source", sorted(CASES.glob("*.cu")), ids=lambda path: path.stem)
def test_as_on_an_h100(source, monkeypatch):
    monkeypatch.chdir(CASES)
    recorded = json.loads(RECORDING.read_text())["cases"][source.stem]
    assert recorded["fingerprint"] == fingerprint(source), "Run tests/programs/record.py on an H100."
    for arguments in runs(source):
        result = cn.run(source.name, setting(source, "nvcc"), arguments)
        assert {"status": result.status, "output": result.output.splitlines()} == recorded["runs"][arguments]
        assert {each.kind for each in result.findings} <= {"failed call", "fault", "lost output"}
