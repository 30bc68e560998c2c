"""Runs PTX on NumPy, checking every access to memory and, on request, counting what each would cost on a GPU."""

from cutlass_nb.emulator.checks.findings import Finding
from cutlass_nb.emulator.machine.placement import Pointer
from cutlass_nb.emulator.machine.setup import DeviceSetup
from cutlass_nb.emulator.profile.lines import LineProfile
from cutlass_nb.emulator.profile.pipeline import Event
from cutlass_nb.emulator.profile.results import Profile
from cutlass_nb.emulator.profile.trace import Trace, WarpAccess
from cutlass_nb.emulator.program import Program

__all__ = ["DeviceSetup", "Event", "Finding", "LineProfile", "Pointer", "Profile", "Program", "Trace", "WarpAccess"]
