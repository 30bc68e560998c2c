"""All offsets of a swizzled 1024×1024 layout, beside pycute; and the solver."""

import numpy as np
import pycute
from _turns import best_seconds

import cutlass_nb as cn

SIDE, SAMPLED_ROWS = 1024, 16

text = f"Sw<3,3,3> o 0 o ({SIDE},{SIDE}):({SIDE},1)"
theirs = pycute.ComposedLayout(pycute.Swizzle(3, 3, 3), 0, pycute.Layout((SIDE, SIDE), (SIDE, 1)))
rows, columns = np.indices((SIDE, SIDE), sparse=True)  # the form of arrays that pycute is fastest on


def ours() -> np.ndarray:
    return layout.offsets()


def scalar_calls() -> list[list[int]]:
    return [[theirs(row, column) for column in range(SIDE)] for row in range(SAMPLED_ROWS)]


def array_call() -> np.ndarray:
    return theirs(rows, columns)


layout = cn.layout.parse(text)
assert np.array_equal(ours(), array_call())
assert np.array_equal(ours()[:SAMPLED_ROWS], scalar_calls())
our_time, sample_time, array_time = best_seconds(ours, scalar_calls, array_call, rounds=15)
scalar_time = sample_time * SIDE / SAMPLED_ROWS
print(f"Offsets of {text}: {our_time * 1e3:.1f} ms")
print(f"  pycute, a call for each (from {SAMPLED_ROWS} rows): {scalar_time:.1f} s, {scalar_time / our_time:.0f}×")
print(f"  pycute, one call on arrays: {array_time * 1e3:.1f} ms, {array_time / our_time:.2f}×")


def solve() -> bool:
    return cn.analysis.solve((128, 64), ["row.store.16B", "ldmatrix.x4"], "float16").solved


assert solve()
print(f"Solver, 128×64 fp16, a 16-byte store and ldmatrix: {best_seconds(solve)[0] * 1e3:.0f} ms")


def diagnose() -> bool:
    fix = cn.analysis.diagnose("(_128,_64,_4):(_64,_1,_8192)", dtype="half").fix
    return fix.solved and "_4>" in fix.cpp


assert diagnose()
print(f"From text to verdict and fix, 128×64×4 fp16: {best_seconds(diagnose)[0] * 1e3:.0f} ms")
