"""One thread's product of small fp16 matrices: CUTLASS's `gemm::thread::Mma` for Sm60, step by step."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from cutlass_nb.errors import Error
from cutlass_nb.layout.base import integers
from cutlass_nb.tiling.threadblock_swizzles import GemmShape

FORMS = ("outer", "inner", "scalar", "diagonal")
LAYOUTS = ROW_MAJOR, COLUMN_MAJOR = ("RowMajor", "ColumnMajor")
MAX_PRODUCTS = 2**16


class Halves(NamedTuple):
    """An instruction's operand: a fragment ("A", "B", "D" or the scratch "T"), and the one or two fp16 values it takes.

    `places` are their positions in the fragment, low half first. Position p is half p % 2 of register p // 2.
    """

    fragment: str
    places: tuple[int, ...]

    @property
    def needs_permute(self) -> bool:
        """Whether a PRMT must assemble it first: HFMA2 reads only a whole register, or one half of it twice."""
        low, high = self.places[0], self.places[-1]
        return not (low == high or (low % 2 == 0 and high == low + 1))

    def __str__(self) -> str:
        halves = [f"{self.fragment}{place // 2}.H{place % 2}" for place in self.places]
        if self.needs_permute:
            return f"pack({', '.join(halves)})"
        if len(halves) == 1:
            return halves[0]
        return f"{halves[0]}_{halves[0][-2:]}" if halves[0] == halves[1] else halves[0][:-3]


class HalfInstruction(NamedTuple):
    opcode: str
    target: Halves
    sources: tuple[Halves, ...]

    def __str__(self) -> str:
        return f"{self.opcode} {', '.join(map(str, (self.target, *self.sources)))}"


# In float64, which is wide enough that rounding the result to a half is as good as rounding the exact value.
_OPERATIONS: dict[str, Any] = {
    "HFMA2": lambda a, b, c: a * b + c,
    "HFMA": lambda a, b, c: a * b + c,
    "HMUL": np.multiply,
    "HADD": np.add,
    "MOV": lambda low: np.concatenate([low, np.zeros_like(low)], axis=-1),
}


@dataclass(frozen=True)
class HalfMma:
    """A model of how one thread computes D = A @ B + C with `HFMA2`, which takes two halves in each register.

    Calling it runs its `instructions` with fp16 rounding, and gives the bits that CUTLASS and the `hfma2` kernel give.

    Parameters
    ----------
    shape : (m, n, k)
        The size of the product, with at most 65,536 multiplications.
    layout_a, layout_b, layout_c : {"RowMajor", "ColumnMajor"}
        The order of each fragment's elements in the registers.
    form : {"outer", "inner", "scalar", "diagonal"}, optional
        What one instruction computes: two adjacent elements of D ("outer"), two consecutive k of one element
        ("inner"), one product ("scalar"), or two elements on a diagonal of a 2×2 block of D ("diagonal"). By default,
        as in CUTLASS, the first of these that the shape and layouts allow.
    fused : bool
        CUTLASS writes the scalar form as a multiply and an add, which the assembler fuses. False rounds after each.

    Examples
    --------
    >>> mma = cn.kernels.HalfMma((1, 2, 1), "RowMajor", "RowMajor", "RowMajor")
    >>> print(mma.form, mma.instructions[0], mma([[3]], [[4, 5]]))
    outer HFMA2 D0, A0.H0_H0, B0, D0 [[12. 15.]]
    """

    shape: Any = (4, 4, 2)
    layout_a: Any = COLUMN_MAJOR
    layout_b: Any = ROW_MAJOR
    layout_c: Any = ROW_MAJOR
    _: KW_ONLY
    form: Any = None
    fused: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", GemmShape(*integers("shape (m, n, k)", self.shape, 3, least=1)))
        if math.prod(self.shape) > MAX_PRODUCTS:
            raise Error(f"Shape {self.shape} has more than {MAX_PRODUCTS:,} products. For so many, use cn.gemm.")
        for name in ("layout_a", "layout_b", "layout_c"):
            object.__setattr__(self, name, _layout_name(name, getattr(self, name)))

        needs = self._needs()
        if self.form is None:
            object.__setattr__(self, "form", next(form for form in FORMS if needs[form][0]))
        elif not isinstance(self.form, str) or self.form not in FORMS:
            raise Error(f"form is {self.form!r}. Choose from {list(FORMS)}, or leave it out.")
        elif not needs[self.form][0]:
            raise Error(
                f"The {self.form} form needs {needs[self.form][1]}. Change that, or let the rule choose a form."
            )

    def _needs(self) -> dict[str, tuple[bool, str]]:
        """Maps each form's name to (whether this shape and these layouts allow it, its requirement in words)."""
        m, n, k = self.shape
        name, size = ("n", n) if self.layout_c == ROW_MAJOR else ("m", m)
        along_k = (self.layout_a, self.layout_b) == (ROW_MAJOR, COLUMN_MAJOR) or m == n == 1
        return {
            "outer": (size % 2 == 0, f"an even {name} when C is {self.layout_c}"),
            "inner": (along_k and k % 2 == 0, "an even k, with A RowMajor and B ColumnMajor unless m = n = 1"),
            "scalar": (True, ""),
            "diagonal": (m % 2 == n % 2 == 0, "an even m and an even n"),
        }

    @cached_property
    def fragments(self) -> dict[str, np.ndarray]:
        """For "A", "B" and "D", the (row, column) of the element in each half-register. D starts as a copy of C."""
        m, n, k = self.shape
        operands = {"A": ((m, k), self.layout_a), "B": ((k, n), self.layout_b), "D": ((m, n), self.layout_c)}
        held = {
            name: np.stack(np.unravel_index(np.arange(math.prod(size)), size, "C" if layout == ROW_MAJOR else "F"), -1)
            for name, (size, layout) in operands.items()
        }
        if self.form == "diagonal":  # neighbouring rows, or columns, exchange their registers' high halves
            held["D"][1::2, int(self.layout_c == COLUMN_MAJOR)] ^= 1
        return held

    @cached_property
    def instructions(self) -> tuple[HalfInstruction, ...]:
        """The instructions that compute D, in CUTLASS's order. T is a scratch register."""
        return tuple({"inner": self._inner, "scalar": self._scalar}.get(self.form, self._outer)())

    @property
    def permutes(self) -> int:
        """How many PRMT instructions it takes, besides the `instructions`, to assemble their operands."""
        return len({source for each in self.instructions for source in each.sources if source.needs_permute})

    @cached_property
    def _places(self) -> dict[str, dict[tuple[int, ...], int]]:
        return {name: {tuple(at): p for p, at in enumerate(held.tolist())} for name, held in self.fragments.items()}

    def _halves(self, name: str, *elements: tuple[int, int]) -> Halves:
        return Halves(name, tuple(self._places[name][element] for element in elements))

    def _outer(self) -> Iterator[HalfInstruction]:
        """Yields the instructions of the outer or diagonal form: for each k, one HFMA2 for each register of D."""
        pairs = self.fragments["D"].reshape(-1, 2, 2).tolist()
        pairs.sort(key=lambda pair: pair[0][::-1] if self.layout_c == ROW_MAJOR else pair[0])
        for k, ((m0, n0), (m1, n1)) in product(range(self.shape.k), pairs):
            d = self._halves("D", (m0, n0), (m1, n1))
            yield HalfInstruction(
                "HFMA2", d, (self._halves("A", (m0, k), (m1, k)), self._halves("B", (k, n0), (k, n1)), d)
            )

    def _inner(self) -> Iterator[HalfInstruction]:
        """Yields the instructions of the inner form, in which an HFMA2 takes two consecutive k for one element of D.

        The scratch register T accumulates the even k in its low half and the odd k in its high half. Then the two
        halves are added.
        """
        t = Halves("T", (0, 1))
        for n, m in product(range(self.shape.n), range(self.shape.m)):
            d = self._halves("D", (m, n))
            yield HalfInstruction("MOV", t, (d,))
            for k in range(0, self.shape.k, 2):
                a, b = self._halves("A", (m, k), (m, k + 1)), self._halves("B", (k, n), (k + 1, n))
                yield HalfInstruction("HFMA2", t, (a, b, t))
            yield HalfInstruction("HADD", d, (Halves("T", (0,)), Halves("T", (1,))))

    def _scalar(self) -> Iterator[HalfInstruction]:
        """Yields the instructions of the scalar form: one product each, going down one column of D and up the next."""
        t = Halves("T", (0,))
        for k, n, i in product(*map(range, self.shape[::-1])):
            m = self.shape.m - 1 - i if n % 2 else i
            a, b, d = self._halves("A", (m, k)), self._halves("B", (k, n)), self._halves("D", (m, n))
            if self.fused:
                yield HalfInstruction("HFMA", d, (a, b, d))
            else:
                yield from (HalfInstruction("HMUL", t, (a, b)), HalfInstruction("HADD", d, (t, d)))

    def __call__(self, a: Any, b: Any, c: Any = None) -> np.ndarray:
        """Returns A @ B + C in float16, by running the instructions. Any leading axes are a batch of threads."""
        m, n, k = self.shape
        with np.errstate(over="ignore", invalid="ignore"):
            given = {"A": _matrix("A", a, m, k), "B": _matrix("B", b, k, n)}
            given["D"] = _matrix("C", np.zeros((m, n)) if c is None else c, m, n)
            try:
                threads = np.broadcast_shapes(*(each.shape[:-2] for each in given.values()))
            except ValueError:
                shapes = [each.shape for each in given.values()]
                raise Error(f"A, B and C have shapes {shapes}. Make their leading axes broadcast together.") from None

            registers = {"T": np.zeros((*threads, 2), np.float16)}
            for name, held in self.fragments.items():
                registers[name] = np.broadcast_to(given[name][..., *held.T], (*threads, len(held))).copy()
            for opcode, target, sources in self.instructions:
                values = (registers[name][..., places].astype(np.float64) for name, places in sources)
                registers[target.fragment][..., target.places] = _OPERATIONS[opcode](*values)

        d = np.empty((*threads, m, n), np.float16)
        d[..., *self.fragments["D"].T] = registers["D"]
        return d


def _layout_name(what: str, layout: Any) -> str:
    """The name "RowMajor" or "ColumnMajor", from a layout, its class, or text such as "layout::RowMajor" or "r"."""
    text = layout if isinstance(layout, str) else getattr(layout, "__name__", type(layout).__name__)
    word = "".join(filter(str.isalnum, text.rpartition("::")[2])).lower()
    for name in LAYOUTS:
        if word and name.lower().startswith(word):
            return name
    raise Error(f'{what} is {layout!r}. Use "RowMajor" or "ColumnMajor".')


def _matrix(name: str, values: Any, rows: int, columns: int) -> np.ndarray:
    try:
        matrix = np.asarray(values).astype(np.float16, casting="same_kind")
    except (TypeError, ValueError):
        raise Error(f"{name} must be a NumPy array or nested lists of real numbers.") from None
    if matrix.shape[-2:] != (rows, columns):
        raise Error(f"{name} has shape {matrix.shape}, but this MMA takes it as {rows}×{columns}. Change one of them.")
    return matrix
