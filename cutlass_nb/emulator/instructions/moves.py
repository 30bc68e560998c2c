"""Moves, loads and stores."""

import numpy as np

from cutlass_nb.emulator.batch import Action, Batch
from cutlass_nb.emulator.copies import MOST_GROUPS
from cutlass_nb.emulator.decoder import Address, Form, Unsupported, decodes, nothing, read_vector, write_vector
from cutlass_nb.emulator.memory import SLOT_BITS, WIDEST_ACCESS, WINDOWS
from cutlass_nb.emulator.types import DTYPES, integer

MEMORY_COST = 8


def state_space(form: Form) -> str | None:
    """Claims the space that an address is in. None is the generic space."""
    space = form.option("global", "shared", "shared::cta", "shared::cluster", "local", "const", "param", "param::entry")
    return space and space.partition("::")[0]


def groups_in_flight(form: Form) -> int:
    """How many of its newest groups a `wait_group` does not wait for."""
    if (count := integer(form.operands[0])) >= MOST_GROUPS:
        raise Unsupported
    return count


def memory_order(form: Form) -> str | None:
    """Claims the semantics of an access, with its scope and cache hints. None is a plain, weak access."""
    local = form.option("cta", "cluster") or form.name == "mbarrier"
    form.ignore("gpu", "sys", "weak", "L1::", "L2::")
    order = form.option("volatile", "relaxed", "acquire", "release", "acq_rel")
    form.instruction.between_blocks = not local and (
        form.name in ("fence", "membar") or order in ("acquire", "release", "acq_rel")
    )
    return order


@decodes("mov")
def _move(form: Form) -> Action:
    type = form.type()
    target, source = form.operands
    parts = max(target.count(","), source.count(",")) + 1
    if parts == 1:
        form.operands = [target.strip("{}"), source.strip("{}")]
        return form.apply(lambda x: x, type, type)

    part = f"b{8 * DTYPES[type].itemsize // parts}"
    reads = form.sources(source, part if "," in source else type)
    writes = form.destinations(target, part if "," in target else type)
    dtype = DTYPES[part if "," in target else type]
    return lambda batch: write_vector(batch, writes, np.ascontiguousarray(read_vector(batch, reads)).view(dtype))


@decodes("cvta")
def _convert_address(form: Form) -> Action:
    direction = -1 if form.flag("to") else 1
    shift = direction * WINDOWS.get(state_space(form) or "", 0)
    form.choice("u64")
    return form.apply(lambda address: address + shift, "s64", "s64")


@decodes("isspacep")
def _is_in_space(form: Form) -> Action:
    whole_cluster, space = "shared::cluster" in form.modifiers, state_space(form)
    if space == "shared" and not whole_cluster:
        write, read = form.destination(form.operands[0], "pred"), form.source(form.operands[1], "s64")

        def run(batch: Batch) -> None:
            offsets, cluster = read(batch) - WINDOWS["shared"], batch.cluster
            write(batch, (abs(offsets) < 1 << SLOT_BITS - 1) & (cluster.rank_of(offsets) == cluster.ranks))

        return run
    if space in WINDOWS:
        return form.apply(lambda address: address >> SLOT_BITS == WINDOWS[space] >> SLOT_BITS, "pred", "s64")
    if space != "global":
        raise Unsupported
    return form.apply(lambda address: address >> SLOT_BITS > max(WINDOWS.values()) >> SLOT_BITS, "pred", "s64")


def _transfer(form: Form, op: str, operand: str) -> tuple[str | None, str | None, str, int, Address]:
    """What loads and stores have in common: space, order, type, vector length and address."""
    space, order, type = state_space(form), memory_order(form), form.type()
    form.ignore("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt")
    count = int((form.option("v2", "v4") or "v1")[1])
    address, width = form.address(operand, space), count * DTYPES[type].itemsize
    if width > WIDEST_ACCESS:
        raise Unsupported
    instruction = form.instruction
    instruction.cost = 1 if space == "param" else MEMORY_COST
    instruction.orders_memory = order is not None
    return space, order, type, count, address


@decodes("ld", "ldu")
def _load(form: Form) -> Action:
    uncached = form.option("cv", "cg")
    space, order, type, count, address = _transfer(form, "load", form.operands[1])
    writes, dtype = form.destinations(form.operands[0], type), DTYPES[type]
    form.instruction.polls = bool(order or uncached)

    def run(batch: Batch) -> None:
        values = None
        for access in batch.accesses(space, address.read(batch), batch.active, dtype, count):
            loaded = batch.load(access, strong=order is not None)
            values = loaded if values is None else np.where(access.mask[..., None], loaded, values)
        assert values is not None
        write_vector(batch, writes, values)
        if order == "acquire":
            batch.fence()

    return run


@decodes("st")
def _store(form: Form) -> Action:
    space, order, type, count, address = _transfer(form, "store", form.operands[0])
    reads, dtype = form.sources(form.operands[1], type), DTYPES[type]

    def run(batch: Batch) -> None:
        if order == "release":
            batch.fence()
        values = read_vector(batch, reads)
        for access in batch.accesses(space, address.read(batch), batch.active, dtype, count):
            batch.store(access, values, strong=order is not None)

    return run


@decodes("prefetch", "prefetchu")
def _prefetch(form: Form) -> Action:
    form.ignore("global", "local", "L1", "L2", "tensormap", "param", "const")
    return nothing


@decodes("createpolicy")
def _cache_policy(form: Form) -> Action:
    """A policy is opaque, and the emulator has no cache."""
    form.ignore("fractional", "range", "cvt", "global", "L2")
    form.operands = [form.operands[0], "0"]
    return form.apply(lambda policy: policy, form.type(), "b64")
