"""Decides whether reads of uninitialised shared memory matter, by running the launch again with other rubbish there.

Correct kernels read padding, and stages that were never filled, and then discard what they read. A repeat fails
if its results differ, or if `taint` sees such a value decide a branch or reach global memory.
"""

import dataclasses
from collections.abc import Callable

from cutlass_nb.emulator.batch import Launch
from cutlass_nb.emulator.dispatch import dispatch
from cutlass_nb.emulator.flow import BasicBlock
from cutlass_nb.emulator.placement import DeviceMemory
from cutlass_nb.errors import LaunchError

# In every type, the usual filling is large and negative. These are NaN, zero, and large and positive.
_FILLINGS = (b"\xff\x7f", b"\x00", b"\x7b")


def run_checked(entry: BasicBlock, launch: Launch, fresh_memory: Callable[[], DeviceMemory]) -> None:
    try:
        dispatch(entry, launch)
    except LaunchError as error:
        if launch.unwritten_reads and not str(error).startswith(("Shared-memory race", "Missing ")):
            raise LaunchError(f"{error}\nThis may be the cause. {_messages(launch)}") from None
        raise
    if launch.unwritten_reads and any(_differs(entry, launch, fresh_memory(), filling) for filling in _FILLINGS):
        if not launch.profiler:
            raise LaunchError(_messages(launch))
        launch.profiler.findings.update(launch.unwritten_reads)


def _differs(entry: BasicBlock, launch: Launch, memory: DeviceMemory, filling: bytes) -> bool:
    trial = dataclasses.replace(launch, memory=memory, profiler=None, unwritten_reads={}, trial_filling=filling)
    try:
        dispatch(entry, trial)
    except LaunchError:
        return True
    if trial.printed_hash != launch.printed_hash:
        return True
    pairs = zip(launch.memory.regions.values(), memory.regions.values(), strict=True)
    return any((one.data != other.data)[:, : one.size].any() for one, other in pairs)


def _messages(launch: Launch) -> str:
    return "\n".join(finding.message for finding in list(launch.unwritten_reads.values())[:4])
