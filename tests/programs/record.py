"""Records what the programs in cases/ print, and how they exit, on a GPU: python tests/programs/record.py [OUTPUT]

It needs nvcc and cuBLAS, and nothing of this package. A case's comments give its other options (`// nvcc: ...`) and the
arguments of each of its runs (`// args: one | two`).
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CASES = Path(__file__).with_name("cases")
RECORDING = Path(__file__).with_name("recorded.json")


def setting(source, name):
    return "".join(re.findall(rf"(?m)^// {name}: (.*)", source.read_text()))


def runs(source):
    return [arguments.strip() for arguments in setting(source, "args").split("|")]


def fingerprint(source):
    files = [*sorted(CASES.glob(f"{source.stem}*")), CASES / "show.h"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


def record(source):
    with tempfile.TemporaryDirectory() as folder:
        options = ["-arch=sm_90a", *setting(source, "nvcc").split(), "-o", f"{folder}/program"]
        compiled = subprocess.run(["nvcc", source.name, *options], cwd=CASES).returncode == 0
        found = {}
        for arguments in runs(source) if compiled else ():
            done = subprocess.run([f"{folder}/program", *arguments.split()], capture_output=True, text=True, timeout=60)
            found[arguments] = {"status": done.returncode, "output": done.stdout.splitlines()}
    return source.stem, {"fingerprint": fingerprint(source), "runs": found}


if __name__ == "__main__":
    card = subprocess.check_output(
        ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], text=True
    )
    with ThreadPoolExecutor() as pool:
        cases = dict(pool.map(record, sorted(CASES.glob("*.cu"))))
    Path(*sys.argv[1:] or [RECORDING]).write_text(json.dumps({"card": card.strip(), "cases": cases}, indent=1) + "\n")
