"""Recognises patterns in a kernel, such as an `atomicCAS` loop, that change what counts as a race or how to fix one."""

from cutlass_nb.emulator.machine.batch import Executable, LaunchState
from cutlass_nb.hardware import WARP_SIZE
from cutlass_nb.ptx.instruction import Instruction, union
from cutlass_nb.ptx.operands import Address, Operand, Register, elements

_COPIES = ("mov", "cvt", "cvta")
_CONDITIONAL_ATOMICS = ("cas", "min", "max", "or", "and", "exch")


class Idioms:
    """What the race checks need to know about a kernel. Sets and dictionaries are keyed by instruction index.

    Attributes
    ----------
    peeks : Plain loads of a word that an atomic then updates, as at the start of an `atomicCAS` loop or in
        `if (x > *p) atomicMax(p, x)`. A stale value does no harm there, so they do not race with atomics.
    flag_reads : Atomics and volatile loads whose result is used, through which a thread may hear from another.
    updates : For each store that could be a lost update, the message's verb: "add to" for a sum, or else "update".
    specialised : Whether warps may have different roles, so that a `__syncthreads()` could hang the kernel.
    fences : Whether it has any fence, acquire or release, other than those of barriers.
    """

    def __init__(self, kernel: Executable) -> None:
        self.peeks: set[int] = set()
        self.updates: dict[int, str] = {}
        self._makers: dict[Operand, Instruction] = {}  # the latest instruction to assign each register
        self._sums: dict[int, Operand] = {}  # the terms of each address, as they were when it was first used
        loads: dict[object, list[int]] = {}  # by address
        copies: dict[object, list[int]] = {}  # by result and address: NVRTC repeats a loop's first load at its end
        for each in kernel.instructions:
            if each.name == "ld" and not each.has("param", "local"):
                loads.setdefault(address := self._address(each.operands[1]), []).append(each.site)
                copies.setdefault((each.operands[0], address), []).append(each.site)
            elif each.name in ("atom", "red") and each.has(*_CONDITIONAL_ATOMICS):
                base, offset = self._address(each.operands[each.name == "atom"])
                # Under -G an atomic is a function of its own, whose address could be that of any load before it.
                is_argument = base in self._makers and self._makers[base].opcode.startswith("ld.local")
                self.peeks.update(*(loads.values() if is_argument else [loads.get((base, offset), [])]))
            elif each.name == "st":
                maker = self._makers.get(self._origin(elements(each.operands[1])[0]))
                if maker and maker.name not in ("or", "and", "min", "max") and not maker.has("param"):
                    self.updates[each.site] = "add to" if maker.name in ("add", "sub", "mad", "fma") else "update"
            if each.writes:
                self._makers.update(dict.fromkeys(elements(each.operands[0]), each))
        self.peeks.update(*(sites for sites in copies.values() if sites[0] in self.peeks))

        read = union(each.reads for each in kernel.instructions)
        self.flag_reads = {each.site for each in kernel.instructions if each.polls and each.writes & read}
        barriers = (each for each in kernel.instructions if each.name in ("bar", "barrier") and not each.has("red"))
        self.specialised = kernel.uses("mbarrier", "setmaxnreg") or any(len(each.operands) > 1 for each in barriers)
        others = (each for each in kernel.instructions if each.name not in ("mbarrier", "barrier"))
        self.fences = any(
            each.has("acquire", "release", "acq_rel") or each.name == "membar" or each.has("sc")
            for each in others
            if not each.has("mbarrier_init")
        )

    def _origin(self, operand: Operand) -> Operand:
        """The operand that a register is a copy of, following moves and conversions back for a few steps."""
        for _ in range(16):
            if isinstance(operand, Register) and (maker := self._makers.get(operand)) and maker.name in _COPIES:
                operand = elements(maker.operands[1])[0]
        return operand

    def _address(self, operand: Operand) -> tuple[Operand, int]:
        """An address operand as (base, byte offset), a key by which to match accesses to the same place.

        Bases that were computed separately, as the same `array + size * index`, compare equal.
        """
        assert isinstance(operand, Address)
        base = self._origin(operand.base)
        if (total := self._makers.get(base)) and total.name == "add":
            product = self._makers.get(total.operands[2])
            if product and product.name in ("mul", "shl") and isinstance(by := product.operands[2], int):
                size = by if product.name == "mul" else 2**by
                terms = self._origin(total.operands[1]), size, self._origin(product.operands[1])
                base = self._sums.setdefault(total.site, terms)
        return base, operand.offset


def synchronisation_advice(launch: LaunchState, first: int, second: int) -> str:
    """The sentence of a race's message that says which barrier to put between the threads `first` and `second`.

    They are numbered through the blocks of a cluster. A warp-specialised kernel is never told to use `__syncthreads()`.
    """
    if first // launch.block_lanes != second // launch.block_lanes:
        return "Synchronise the cluster between them."
    if not launch.kernel.analysis(Idioms).specialised:
        return "Put a __syncthreads() between them or, within a warp, a __syncwarp()."
    if first // WARP_SIZE == second // WARP_SIZE:
        return "Put a __syncwarp() between them."
    return (
        "Put a barrier between them that both warps reach, such as an mbarrier or a named barrier. If one lane arrives "
        "for its warp, put a __syncwarp() before the arrival."
    )
