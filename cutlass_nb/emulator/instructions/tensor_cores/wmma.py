"""`wmma`. PTX leaves its fragments unspecified, but kernels index them, so they are laid out as on an H100.

There, a `wmma.mma` is one or more `mma.sync`, and its fragments are theirs, one after another.
"""

import re
from collections.abc import Iterator

import numpy as np

from cutlass_nb import dtypes
from cutlass_nb.emulator.instructions.form import MEMORY_COST, Form, decodes
from cutlass_nb.emulator.instructions.tensor_cores.matrix import multiply_accumulate, register_type, reorder
from cutlass_nb.emulator.instructions.warp import require_every_lane, require_uniform, warp_wide
from cutlass_nb.emulator.machine.batch import Action, Batch
from cutlass_nb.emulator.machine.lanes import spread
from cutlass_nb.emulator.machine.memory import MemoryAccess, forbid
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.hardware.fragments import warp_fragment
from cutlass_nb.ptx.operands import Operand, elements
from cutlass_nb.ptx.types import DTYPES

Shape = tuple[int, int, int]

_SHAPES = ("m16n16k16", "m32n8k16", "m8n32k16", "m16n16k8", "m8n8k4", "m8n8k32", "m8n8k128")
_TYPES = ("f16", "bf16", "tf32", "f32", "f64", "s32", "s8", "u8", "s4", "u4", "b1")


def _fragment(operand: str, shape: Shape, type: str) -> np.ndarray:
    """The (row, column) of each [lane, value] of an operand, "a", "b", "c" or "d", with B given as Bᵀ."""
    m, n, k = shape
    if m < n:  # computed as its transpose, in which A and B change places
        swapped = _fragment({"a": "b", "b": "a"}.get(operand, operand), (n, m, k), type)
        return swapped if operand in "ab" else swapped[..., ::-1]
    rows, columns = {"a": (m, k), "b": (n, k)}.get(operand, (m, n))
    height = 8 if operand == "b" else min(m, 16)
    run = max(1, 32 // dtypes.width(type)) if operand in "ab" else 2
    tile = warp_fragment(height, columns, run)
    return np.concatenate([tile + np.array([top, 0]) for top in range(0, rows, height)], axis=1)


@decodes("wmma")
def _wmma(form: Form) -> Action:
    warp_wide(form)
    m, n, k = map(int, re.findall(r"\d+", form.choice(*_SHAPES)))
    op = form.choice("load", "store", "mma")
    return {"load": _load, "store": _store, "mma": _mma}[op](form, (m, n, k))


def _mma(form: Form, shape: Shape) -> Action:
    form.ignore("row", "col")  # how A and B lay in memory makes no difference to their fragments
    types = list(iter(lambda: form.option(*_TYPES), None))
    if len(types) == 2:
        types[1:1] = ["f16", "f16"]
    fragments = [_fragment(operand, shape, type) for operand, type in zip("dabc", types, strict=True)]
    return multiply_accumulate(form, shape, types, fragments)


class _WmmaTile:
    """The matrix in memory of a `wmma.load` or `wmma.store`, and the accesses that move a fragment of it.

    There is one access for each run of a lane's values that are adjacent in memory.
    """

    def __init__(self, form: Form, shape: Shape, address: Operand) -> None:
        operand, order, type = form.choice("a", "b", "c", "d"), form.choice("row", "col"), form.choice(*_TYPES)
        self.register, self.space = register_type(type), form.space()
        self._address = form.address(address, self.space)

        # Each value's row (or column) in memory, and its place in that. Narrow values travel a byte at a time.
        bits = dtypes.width(type)
        self.dtype, self._packing = DTYPES[f"b{max(bits, 8)}"], max(1, 8 // bits)
        held = _fragment(operand, shape, type)[..., :: 1 if (order == "row") != (operand == "b") else -1]
        lines, length = held.max(axis=(0, 1)) + 1
        self._stride = form.source(form.operands[2] if len(form.operands) > 2 else int(length), "s32")
        self._alignment = min(16, int(length) * bits // 8)
        moved = held = held[:, :: self._packing] // (1, self._packing)

        # 16-bit values travel along rows of memory, and are transposed if need be by ldmatrix or movmatrix.
        self.order = None
        if bits == 16:
            moved = warp_fragment(lines, length, 2)
            self.order = np.argsort(moved @ (length, 1), axis=None)[held @ (length, 1)].ravel()

        steps = np.diff(moved[0], axis=0)
        self.run = 1 + int(np.argmax(np.append((steps != (0, 1)).any(axis=1), True)))
        self.count = moved.shape[1]
        self._starts = moved[:, :: self.run].swapaxes(0, 1)
        form.cost = len(self._starts) * MEMORY_COST

    def accesses(self, batch: Batch) -> Iterator[tuple[slice, MemoryAccess]]:
        """Yields pairs: a slice of each lane's fragment values, and the memory access that moves those."""
        require_every_lane(batch)
        base = require_uniform(batch, self._address(batch), "pointer")
        stride = require_uniform(batch, self._stride(batch), "stride").astype(np.int64) // self._packing
        wrong = batch.active & ((base | stride * self.dtype.itemsize) % self._alignment != 0)
        rule = f"its pointer and stride must be multiples of {self._alignment} bytes"
        forbid(wrong, f"gives wmma a misaligned matrix: {rule}")
        for i, starts in enumerate(self._starts):
            line, place = np.tile(starts, (batch.threads // WARP_SIZE, 1)).T
            addresses = base + (line * stride + place) * self.dtype.itemsize
            for access in batch.accesses(self.space, addresses, batch.active, self.dtype, self.run):
                yield slice(i * self.run, (i + 1) * self.run), access


def _load(form: Form, shape: Shape) -> Action:
    tile = _WmmaTile(form, shape, form.operands[1])
    write, registers = form.vector_destination(form.operands[0], tile.register), len(elements(form.operands[0]))

    def run(batch: Batch) -> None:
        values = np.zeros((*batch.shape, tile.count), tile.dtype)
        for part, access in tile.accesses(batch):
            np.copyto(values[..., part], batch.load(access), where=access.mask[..., None])
        words = reorder(values, tile.order).reshape(values.shape).view(DTYPES[tile.register])
        write(batch, np.tile(words, registers // words.shape[2]))  # f16 operands fill 8 registers

    return run


def _store(form: Form, shape: Shape) -> Action:
    tile = _WmmaTile(form, shape, form.operands[0])
    read = form.vector_source(form.operands[1], tile.register)
    order = None if tile.order is None else np.argsort(tile.order)

    def run(batch: Batch) -> None:
        values = np.ascontiguousarray(read(batch)).view(tile.dtype)
        if order is not None:
            shape = (len(values), batch.threads, tile.count)
            values = reorder(spread(values, shape), order).reshape(shape)
        for part, access in tile.accesses(batch):
            batch.store(access, values[..., part])

    return run
