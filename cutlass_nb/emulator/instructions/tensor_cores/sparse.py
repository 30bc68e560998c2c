"""`mma.sp`, in which A is stored without its zeros and each lane's metadata says where the rest belong.

A row of A is cut into groups of four units, of which two are stored. A unit has 16 bits if the elements have 16 or 32,
and otherwise 8. The metadata has a 2-bit index for each stored unit.
"""

import re

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.emulator.instructions.form import Form, decodes
from cutlass_nb.emulator.instructions.tensor_cores.matrix import UNPACK, multiply_accumulate
from cutlass_nb.emulator.instructions.warp import warp_wide
from cutlass_nb.emulator.machine.batch import Action, Batch
from cutlass_nb.emulator.machine.lanes import by_warp
from cutlass_nb.hardware.fragments import warp_fragment


@decodes("mma.sp", "mma.sp::ordered_metadata")
def _sparse_mma(form: Form) -> Action:
    warp_wide(form)
    m, n, k = map(int, re.findall(r"\d+", form.choice(*(f"m16n8k{8 << i}" for i in range(5)))))
    form.ignore("row", "col")
    types = [form.choice(*UNPACK) for _ in "dabc"]
    bits = dtypes.width(types[1])
    unit = 16 if bits >= 16 else 8
    lanes = k * bits // unit // 16  # of each four, that hold the metadata of two rows
    read_metadata, first = form.source(form.operands[4], "b32"), lanes * form.integer(5)
    units, within = np.divmod(np.arange(k // 2) * bits, unit)  # of each stored element

    def expand(batch: Batch, stored: np.ndarray) -> np.ndarray:
        words = by_warp(read_metadata(batch), batch.threads).reshape(-1, batch.threads // 32, 8, 4)
        fields = words[..., first : first + lanes, None] >> np.arange(0, 32, 2) & 3
        # Rows r and r + 8 take turns, with the indices for 128 bits of a stored row at each turn.
        turns = fields.reshape(*words.shape[:3], -1, 2, 128 // unit)
        indices = np.moveaxis(turns, 4, 2).reshape(*words.shape[:2], m, -1)
        columns, stored = np.broadcast_arrays(((units // 2 * 4 + indices[..., units]) * unit + within) // bits, stored)
        dense = np.zeros((*stored.shape[:3], k), stored.dtype)
        np.put_along_axis(dense, columns, stored, axis=3)
        return dense

    c = warp_fragment(m, n, 2)
    fragments = [c, warp_fragment(m, k // 2, 32 // bits), warp_fragment(n, k, 32 // bits), c]
    return multiply_accumulate(form, (m, n, k), types, fragments, expand)
