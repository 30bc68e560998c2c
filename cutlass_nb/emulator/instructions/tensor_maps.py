"""`tensormap`: the instructions with which a kernel makes or edits its own tensor maps."""

from cutlass_nb.emulator.instructions.form import Form, decodes, no_effect
from cutlass_nb.emulator.instructions.special import lane_ids
from cutlass_nb.emulator.instructions.warp import require_every_lane, warp_wide
from cutlass_nb.emulator.machine.batch import Action, Batch
from cutlass_nb.emulator.machine.lanes import FULL_MASK
from cutlass_nb.emulator.machine.tensor_maps import FIELDS
from cutlass_nb.ptx.types import DTYPES


@decodes("tensormap.replace.tile")
def _replace_field(form: Form) -> Action:
    """Decodes `tensormap.replace`: an ordinary store to one field of a map, or to one axis's entry in a field."""
    assert FIELDS.fields
    space, field, _, type = form.space(), form.choice(*FIELDS.fields), form.choice("b1024"), form.type()
    offset = FIELDS.fields[field][1] + DTYPES[type].itemsize * (form.integer(1) if FIELDS[field].shape else 0)
    address, read = form.address(form.operands[0], space), form.vector_source(form.operands[-1], type)

    def run(batch: Batch) -> None:
        for access in batch.accesses(space, address(batch) + offset, batch.active, DTYPES[type], 1):
            batch.store(access, read(batch))

    return run


@decodes("tensormap.cp_fenceproxy.global")
def _publish(form: Form) -> Action:
    """Decodes `tensormap.cp_fenceproxy`: a warp copies a map from shared to global memory, and then fences."""
    warp_wide(form)
    form.ignore("shared", "tensormap::generic")
    form.memory_order()
    target, source, word = form.address(form.operands[0], "global"), form.address(form.operands[1], "shared"), "b32"

    def run(batch: Batch) -> None:
        require_every_lane(batch)
        batch.notify.warps_synchronised(batch.active, FULL_MASK)
        offsets = DTYPES[word].itemsize * lane_ids(batch)
        (read,) = batch.accesses("shared", source(batch) + offsets, batch.active, DTYPES[word], 1)
        for access in batch.accesses("global", target(batch) + offsets, batch.active, DTYPES[word], 1):
            batch.store(access, batch.load(read))
        batch.notify.warps_synchronised(batch.active, FULL_MASK)
        batch.notify.fenced()

    return run


no_effect("fence.proxy.tensormap::generic", "acquire", "release", "cta", "cluster", "gpu", "sys")  # maps are not cached
