"""Runs PTX on NumPy, checking every access to memory and, on request, counting what each would cost on a GPU."""

from cutlass_nb.emulator.events import Event
from cutlass_nb.emulator.memory import Pointer
from cutlass_nb.emulator.profile import Finding, LineProfile, Profile
from cutlass_nb.emulator.program import Program
from cutlass_nb.emulator.trace import Trace, WarpAccess

__all__ = ["Event", "Finding", "LineProfile", "Pointer", "Profile", "Program", "Trace", "WarpAccess"]
