import re
from pathlib import Path

from cutlass_nb.emulator.instructions.form import DECODERS


def test_the_docs_list_exactly_the_instructions_that_are_decoded():
    page = (Path(__file__).parents[2] / "docs" / "emulator.md").read_text()
    section = page.partition("## Instructions")[2].partition("\n#")[0]
    cells = [row.split("|")[2] for row in section.splitlines() if row.startswith("|")]
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == {prefix.partition(".")[0] for prefix in DECODERS} | {
        "ret",
        "exit",
    }
