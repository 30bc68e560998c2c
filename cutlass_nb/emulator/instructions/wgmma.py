"""Hopper's warpgroup MMA. A product is made at once, but counts as under way until its group is waited for."""

import functools
from collections.abc import Callable

import numpy as np

from cutlass_nb import hardware
from cutlass_nb.emulator.batch import Action, Batch, Reader
from cutlass_nb.emulator.decoder import Form, decodes, nothing, read_vector
from cutlass_nb.emulator.instructions.matrix import UNPACK, accumulate
from cutlass_nb.emulator.instructions.moves import groups_in_flight
from cutlass_nb.emulator.lanes import compact, spread
from cutlass_nb.emulator.memory import Fault
from cutlass_nb.emulator.requests import Request, requests
from cutlass_nb.emulator.types import DTYPES, integer
from cutlass_nb.hardware import WARP_SIZE, Descriptor

WARPGROUP = 4 * WARP_SIZE
_Operand = Callable[[Request, int], np.ndarray]  # from a descriptor to [block, row, k]


@decodes("setmaxnreg")
def _trade_registers(form: Form) -> Action:
    form.ignore("inc", "dec", "sync", "aligned", "u32")
    return nothing


@decodes("wgmma")
def _wgmma(form: Form) -> Action:
    form.choice("sync")
    form.choice("aligned")
    form.instruction.orders_memory = form.instruction.bulk = True
    kind = form.choice("fence", "commit_group", "wait_group", "mma_async")
    if kind == "mma_async":
        return _multiply(form)
    if kind == "fence":
        return nothing
    if kind == "commit_group":
        return lambda batch: batch.products.commit(batch.active)
    in_flight = groups_in_flight(form)

    def wait(batch: Batch) -> None:
        batch.products.wait(batch.active, in_flight)
        if profiler := batch.launch.profiler:
            profiler.recorder.products_waited(batch)

    return wait


def _in_warpgroup(batch: Batch, mask: np.ndarray) -> np.ndarray:
    """For each lane, how many of its warpgroup are in `mask`."""
    starts = np.flatnonzero(batch.thread_ids % WARPGROUP == 0)
    counts = np.add.reduceat(spread(mask, (len(mask), batch.threads)), starts, axis=1, dtype=int)
    return counts.repeat(np.diff(starts, append=batch.threads), axis=1)


def _whole_warpgroup(batch: Batch) -> np.ndarray:
    return batch.active & (_in_warpgroup(batch, batch.live & ~batch.active) == 0)


def _multiply(form: Form) -> Action:
    mma = hardware.mma(form.instruction.opcode)
    saturates = form.flag("satfinite")
    form.ignore("m64", "and", "popc", mma.d_type, mma.a_type, mma.b_type)  # hardware.mma has checked these
    sums, a, b, adds, *rest = form.operands
    (m, n, _), dtype, options = mma.shape, DTYPES[mma.d_type], [integer(each) for each in rest]
    negates, transposes = options[:2].count(-1) == 1, [0, 0, *options[2:]][-2:]
    in_registers = a.startswith("{")
    read_a = _from_registers(form, a, mma.a_type, mma.a) if in_registers else _from_shared(mma.a_type, m, transposes[0])
    read_b = _from_shared(mma.b_type, n, transposes[1])
    descriptors = [form.source("0" if in_registers else a, "u64"), form.source(b, "u64")]
    reads, writes, read_adds = form.sources(sums, "b32"), form.destinations(sums, "b32"), form.source(adds, "pred")
    # Where in D each value of the fragment is, as [register, thread and half of the register].
    order = (mma.d[..., 0] * n + mma.d[..., 1]).reshape(WARPGROUP, len(reads), -1).swapaxes(0, 1)
    order = order.reshape(len(reads), -1)
    form.instruction.gate, form.instruction.cost = _whole_warpgroup, 64 + n

    def run(batch: Batch) -> None:
        if (incomplete := batch.active & (_in_warpgroup(batch, batch.active) < WARPGROUP)).any():
            raise Fault(incomplete, "runs wgmma without all 128 threads of its warpgroup")
        words = np.empty((batch.shape[0], len(reads), batch.threads), np.uint32)
        for i, read in enumerate(reads):
            words[:, i] = read(batch)
        leaders, adding = batch.active & (batch.thread_ids % WARPGROUP == 0), spread(read_adds(batch), batch.shape)
        for request, (at_a, at_b) in requests(batch, leaders, *(_uniform(batch, read) for read in descriptors)):
            lanes = slice(request.thread, request.thread + WARPGROUP)
            product = read_a(request, at_a) @ read_b(request, at_b).swapaxes(1, 2)
            product = (-product if negates else product).reshape(len(product), -1).take(order, axis=1)
            old = (words[request.rows, :, lanes] * adding[request.rows, None, lanes]).view(dtype)
            words[request.rows, :, lanes] = accumulate(product, old, dtype, saturates).view(np.uint32)
        batch.preserved = 0  # `words` has the idle lanes' values too
        for i, write in enumerate(writes):
            write(batch, words[:, i])
        batch.products.issue(batch.active, batch.instruction.writes, batch.instruction.site)

    return run


def _uniform(batch: Batch, read: Reader) -> np.ndarray:
    values = compact(read(batch))
    if values.shape[1] > 1:
        leaders = np.arange(batch.threads) - batch.thread_ids[0] % WARPGROUP
        if (strays := batch.active & (values != values[:, leaders])).any():
            raise Fault(strays, "gives wgmma another descriptor than the first thread of its warpgroup does")
    return values


def _from_registers(form: Form, operand: str, type: str, fragment: np.ndarray) -> _Operand:
    reads = form.sources(operand, "b32")
    order = np.lexsort((fragment[..., 1].ravel(), fragment[..., 0].ravel()))

    def read(request: Request, descriptor: int) -> np.ndarray:
        words = spread(read_vector(request.batch, reads), (*request.batch.shape, len(reads)))
        own = np.ascontiguousarray(words[request.rows, request.thread : request.thread + WARPGROUP])
        return UNPACK[type](own).reshape(len(own), -1).take(order, axis=1).reshape(len(own), 64, -1)

    return read


def _from_shared(type: str, rows: int, transposed: int) -> _Operand:
    def read(request: Request, descriptor: int) -> np.ndarray:
        offsets, warps = _vectors(descriptor, rows, not transposed)
        cluster = request.batch.cluster
        own = int(request.values(cluster.ranks)[0]) * cluster.stride
        vectors = request.read(own + offsets, request.batch.clocks.wgmma_agent(request.thread), warps * WARP_SIZE)
        request.record("wgmma", own + offsets)
        values = UNPACK[type](vectors.view(np.uint32))
        return (
            values.reshape(len(values), -1, rows).swapaxes(1, 2)
            if transposed
            else values.reshape(len(values), rows, -1)
        )

    return read


@functools.lru_cache(maxsize=1024)
def _vectors(descriptor: int, rows: int, k_major: bool) -> tuple[np.ndarray, np.ndarray]:
    """The operand's vectors, line by line, and a warp that reads each: one quarter of the rows goes to each."""
    addresses = Descriptor.decode(descriptor).addresses(rows, 2, k_major)
    warps = spread(np.arange(rows)[:, None] * 4 // rows, addresses.shape)
    offsets, readers = ((each if k_major else each.T)[:, ::8].ravel() for each in (addresses, warps))
    return offsets, readers
