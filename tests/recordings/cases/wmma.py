"""`wmma` in every shape and type, by rows and by columns, in global and in shared memory."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.recordings.cases.matrix import FLOATS
from tests.recordings.harness import Case

PRELUDE = Path(__file__).with_suffix(".cu").read_text()
C_TYPES = {"f16": "half", "bf16": "__nv_bfloat16", "f32": "float", "f64": "double", "s32": "int"}
C_TYPES |= {"s8": "signed char", "u8": "unsigned char"}
SHAPES = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]


def width(type):
    return int(type.lstrip("btfsu"))


class Product(NamedTuple):
    shape: tuple
    type: str
    sum: str
    orders: tuple  # of A, B and C

    def call(self, arguments):
        types = [C_TYPES.get(self.type, self.type), width(self.type), C_TYPES[self.sum]]
        template = ", ".join(map(str, [*self.shape, *types, *(f"{order}_major" for order in self.orders)]))
        return f"product<{template}>({arguments});"


def products(*choices_of_orders):
    kinds = [("f16", "f16"), ("f16", "f32"), ("bf16", "f32"), ("s8", "s32"), ("u8", "s32")]
    wide = [(shape, *kind) for kind in kinds for shape in SHAPES]
    wide += [((16, 16, 8), "tf32", "f32"), ((8, 8, 4), "f64", "f64")]
    narrow = [((8, 8, 32), "s4", "s32"), ((8, 8, 32), "u4", "s32"), ((8, 8, 128), "b1", "s32")]
    return [
        Product(*kind, orders if kind in wide else ("row", "col", orders[2]))
        for orders in choices_of_orders
        for kind in wide + narrow
    ]


def matrix_bytes(rng, type, distinct):
    """Floats are small integers, so that sums are exact; or else differ, to tell where a fragment's values are from."""
    if type not in FLOATS:
        return rng.integers(0, 256, 2048, np.uint8)
    count = 2048 * 8 // width(type)
    if distinct:
        return (np.arange(count) + (0x3C00 << width(type) - 16)).astype(f"u{width(type) // 8}").view(np.uint8)
    return rng.integers(-4, 5, count).astype(FLOATS[type]).view(np.uint8)


def inputs(rng, listed, distinct=False):
    return np.array([[matrix_bytes(rng, type, distinct) for type in (p.type, p.type, p.sum)] for p in listed])


def source(lines):
    return PRELUDE + "__global__ void k(const Inputs* in, Outputs* out, Registers* registers) {\n" + lines + "}"


def product_case(name, listed, shared):
    if shared:
        lines = "__shared__ Inputs s; __shared__ Outputs d;\n" + "".join(
            f"copy(s, in[{i}]); copy(d, out[{i}]); {p.call('s, d, nullptr')} copy(out[{i}], d);\n"
            for i, p in enumerate(listed)
        )
    else:
        lines = "".join(p.call(f"in[{i}], out[{i}], nullptr") + "\n" for i, p in enumerate(listed))

    def arguments(rng):
        return inputs(rng, listed), np.zeros((len(listed), 512), np.uint32), None

    return Case(name, source(lines), "k", 1, 32, arguments, counted=True)


def fragment_case(name, listed):
    """Only the fragments that were loaded are compared: with these inputs, sums are not exact."""
    lines = "".join(p.call(f"in[{i}], d, registers + {i}") + " __syncwarp();\n" for i, p in enumerate(listed))

    def arguments(rng):
        return inputs(rng, listed, distinct=True), None, np.zeros((len(listed), 4, 32, 8), np.uint32)

    def compare(actual, recorded, position):
        np.testing.assert_array_equal(actual[:, :3], recorded[:, :3])

    return Case(name, source("__shared__ Outputs d;\n" + lines), "k", 1, 32, arguments, compare=compare)


def scribbled_case():
    """An f16 operand holds each value more than once. Which copy counts, when a kernel makes them differ?"""
    lines = "".join(
        f"""{{
  fragment<matrix_a, {m}, {n}, {k}, half, row_major> a; fragment<matrix_b, {m}, {n}, {k}, half, col_major> b;
  fragment<accumulator, {m}, {n}, {k}, float> d; fragment<accumulator, {m}, {n}, {k}, half> c;
  memcpy(a.x, in[{i}].matrix[0] + 32 * threadIdx.x, 32); memcpy(b.x, in[{i}].matrix[1] + 32 * threadIdx.x, 32);
  memcpy(c.x, in[{i}].matrix[2] + 16 * threadIdx.x, 16);
  mma_sync(d, a, b, c); dump(d, registers[{i}].word[0]);
  mma_sync(c, a, b, d); dump(c, registers[{i}].word[1]);
}}\n"""
        for i, (m, n, k) in enumerate(SHAPES)
    )

    def arguments(rng):
        return inputs(rng, products(TN)[:3]), None, np.zeros((3, 4, 32, 8), np.uint32)

    return Case("scribbled", source(lines), "k", 1, 32, arguments)


TN, NT = ("row", "col", "row"), ("col", "row", "col")
PRODUCTS = {"global": products(TN, NT), "shared": products(("row", "row", "row"), ("col", "col", "col"))}
CASES = [
    *(product_case(name, listed, shared=name == "shared") for name, listed in PRODUCTS.items()),
    fragment_case("fragments", products(TN, NT)),
    scribbled_case(),
]
