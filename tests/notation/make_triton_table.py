"""Writes random Triton layouts, with the bases that Triton itself gives them, as a table for the tests.

pip install triton==3.7.1
python tests/notation/make_triton_table.py tests/data/triton.json.gz [COUNT [SEED]]
"""

import gzip
import json
import random
import sys
from pathlib import Path

from triton._C.libtriton import gluon_ir, ir
from triton.experimental.gluon import language as gl


def power(least, most):
    return 2 ** random.randint(least.bit_length() - 1, most.bit_length() - 1)


def factors(total, rank):
    axes = random.choices(range(rank), k=total.bit_length() - 1)
    return [2 ** axes.count(axis) for axis in range(rank)]


def cluster(rank):
    """Mostly none; otherwise each bit of the CTA's number splits an axis, or makes a copy."""
    bases, parts = [], [1] * rank
    for axis in random.choices(range(rank + 1), k=random.choice([0, 0, 0, 0, 1, 2])):
        bases.append([part * (each == axis) for each, part in enumerate(parts)])
        parts = [part << (each == axis) for each, part in enumerate(parts)]
    return bases


def blocked(rank):
    sizes = [factors(total, rank) for total in (power(1, 16), 32, power(1, 8))]
    return gl.BlockedLayout(*sizes, random.sample(range(rank), rank), cluster(rank))


def mma_v2(rank):
    return gl.NVMMADistributedLayout([2, 0], factors(power(1, 8), rank), [1, 16, 8][-rank:], cluster(rank))


def mma_v3(rank):
    return gl.NVMMADistributedLayout([3, 0], [power(4, 8), power(1, 2)], [16, power(8, 256), 16], cluster(rank))


def dot_op(rank):
    kind = random.choice([blocked, mma_v2, mma_v2, *[mma_v3] * (rank == 2)])
    operand = 0 if kind is mma_v3 else random.randrange(2)
    return gl.DotOperandLayout(operand, kind(rank), 0 if kind is blocked else power(1, 8))


def sliced(rank):
    kinds = {1: [blocked, mma_v2, mma_v3, dot_op, sliced, linear], 2: [blocked, mma_v2, dot_op]}[rank]
    return gl.SliceLayout(random.randrange(rank + 1), random.choice(kinds)(rank + 1))


def linear(rank):
    shape = factors(power(32, 1024), rank)
    bases = [[2**bit * (each == axis) for each in range(rank)] for axis in range(rank) for bit in range(10)]
    bases = [basis for basis in bases if all(map(int.__lt__, basis, shape))] + [[0] * rank] * random.randint(2, 3)
    random.shuffle(bases)
    warps = 5 + random.randrange(3)
    return gl.DistributedLinearLayout(bases[warps:], bases[:5], bases[5:warps], [], shape)


def swizzled_shared(rank):
    return gl.SwizzledSharedLayout(
        power(1, 16), power(1, 8), power(1, 16), random.sample(range(rank), rank), cluster(rank)
    )


def nvmma_shared(rank):
    width, bits = random.choice([0, 32, 64, 128]), power(8, 32)
    transposed = rank == 2 and width > 0 and random.random() < 0.4
    return gl.NVMMASharedLayout(
        width, bits, rank, transposed, (width, bits) == (128, 8) and random.random() < 0.5, cluster(rank)
    )


RANKS = {blocked: [1, 2, 2, 3], mma_v2: [2, 2, 3], mma_v3: [2], dot_op: [2, 2, 3], sliced: [1, 1, 2], linear: [1, 2, 3]}
RANKS |= {swizzled_shared: [1, 2, 2, 2, 3], nvmma_shared: [2, 2, 2, 3]}


def case(builder, kind):
    layout = kind(rank := random.choice(RANKS[kind]))
    shape, element = factors(power(64, 32768), rank), builder.get_half_ty()
    if kind is linear:
        shape = layout.shape
    if kind is nvmma_shared:
        bits, shape = layout.element_bitwidth, [power(2, 4), power(32, 512), power(32, 512)][-rank:]
        shape[0 if layout.transposed else -1] = max(layout.swizzle_byte_width, 16) * 8 // bits * power(4, 8)
        element = {8: builder.get_int8_ty, 16: builder.get_half_ty, 32: builder.get_float_ty}[bits]()
    encoding = layout._to_ir(builder)
    found = builder.to_linear_layout(encoding, shape)
    if kind in (swizzled_shared, nvmma_shared):
        text = builder.get_shared_mem_desc_ty(element, shape, encoding, shape)
        bases = {"offset": found.offset_bases}
    else:
        text = builder.get_distributed_ty(element, shape, encoding)
        bases = {"register": found.reg_bases, "lane": found.lane_bases, "warp": found.warp_bases}
    bases["block"] = found.block_bases
    return {"kind": kind.__name__, "text": str(text), "gluon": repr(layout), "shape": shape, "bases": bases}


def main(path, count=320, seed=0):
    random.seed(int(seed))
    ir.load_dialects(context := ir.context())
    builder, kinds = gluon_ir.GluonOpBuilder(context), list(RANKS)
    cases = [case(builder, kinds[number % len(kinds)]) for number in range(int(count))]
    Path(path).write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
