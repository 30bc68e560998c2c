"""Times CUTLASS's example 48 as a whole program, with its build cached and its own timing loop of 1,000 launches."""

import time

from tests.programs.sweep import run

if __name__ == "__main__":
    run("48_*/*.cu", "--help")
    start = time.perf_counter()
    result = run("48_*/*.cu", "--m=256 --n=256 --k=256")
    seconds = time.perf_counter() - start
    assert "Disposition: Passed" in result.output
    emulated = sum(not launch.repeated for launch in result.launches)
    print(f"Example 48 at 256³: {seconds:.1f} s for {len(result.launches):,} launches, {emulated} of them emulated")
