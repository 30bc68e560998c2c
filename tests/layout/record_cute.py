"""Asks compiled CuTe for the results of its algebra on random layouts, and compares ours with them.

    python -m tests.layout.record_cute --seed 7 --cases 600            # a fresh sweep, as `make sweep-cute` runs
    python -m tests.layout.record_cute --seed 0 --cases 450 --store    # rewrites tests/data/cute_algebra.json.gz

Each case is one C++ expression. g++ compiles it against the headers of the nvidia-cutlass wheel, and `cn.parse` reads
the same text. Every integer is static, because CuTe coalesces and checks divisibility only where it knows the numbers.
"""

import argparse
import gzip
import json
import math
import os
import random
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import cutlass_nb as cn
from cutlass_nb.compiler.toolkit import cuda_include_directories

TABLE = Path(__file__).parents[1] / "data" / "cute_algebra.json.gz"
MAX_SIZE = 512  # of a result whose offsets are listed

PROGRAM = """
#include <cute/tensor.hpp>
using namespace cute;
template <class L> void show(int index, L const& result) {
  printf("%d|", index); print(result); printf("|");
  for (int i = 0; i < size(result) && size(result) <= MAX_SIZE; ++i) { print(result(i)); printf(" "); }
  printf("\\n");
}
""".replace("MAX_SIZE", str(MAX_SIZE))


def cpp(value, kind="Shape"):
    if isinstance(value, tuple):
        return f"{kind}<{', '.join(cpp(part, kind) for part in value)}>"
    return "X" if value is None else value if isinstance(value, str) else f"Int<{value}>"


class Cases(random.Random):
    """Draws C++ expressions. Half the layouts have arbitrary strides, negative and zero ones among them."""

    def nested(self, values, grouping):
        parts = [tuple(values[start:end]) if end - start > 1 else values[start] for start, end in grouping]
        return parts[0] if len(values) == 1 else tuple(parts)

    def layout(self, rank=None, leaves=3, strides=(0, 1, 1, 2, 2, 3, 4, 6, 8, 12, 16, -1, -2, -4), basis=False):
        count = max(self.randint(1, leaves), rank or 1)
        sizes = self.choices([1, 2, 2, 2, 3, 4, 4, 6, 8], k=count)
        steps = self.choices(strides, k=count)
        if self.random() < 0.5:  # compact in some order, perhaps with gaps
            order, gap = self.sample(range(count), count), self.choice([1, 1, 1, 2])
            steps = [gap * math.prod(sizes[other] for other in order[: order.index(leaf)]) for leaf in range(count)]
        if basis:
            steps = [f"ScaledBasis<Int<{abs(step) or 1}>, {self.randrange(2)}>" for step in steps]
        cuts = [0, *sorted(self.sample(range(1, count), (rank or self.randint(1, count)) - 1)), count]
        grouping = list(zip(cuts, cuts[1:], strict=False))  # noqa: RUF007
        self.shape = self.nested(sizes, grouping)
        return f"Layout<{cpp(self.shape)}, {cpp(self.nested(steps, grouping), 'Stride')}>{{}}"

    def tile(self):
        return self.layout(leaves=2, strides=(0, 1, 1, 2, 2, 3, 4, 8))

    def sizes(self, count):
        return cpp(tuple(self.choices([1, 2, 2, 3, 4], k=count))) + "{}"

    def tiler(self):
        return self.choice([self.tile, lambda: self.sizes(2), lambda: f"make_tile({self.tile()}, Int<2>{{}})"])()

    def coordinate(self, shape):
        if isinstance(shape, tuple) and self.random() < 0.6:
            return f"make_coord({', '.join(map(self.coordinate, shape))})"
        return "_" if self.random() < 0.5 else str(self.randrange(cn.layout.CuteLayout(shape).size))

    def matrix(self):
        """A layout of rank 2, which may be swizzled or have basis strides."""
        kind = self.random()
        layout = self.layout(2, strides=(1, 2, 4, 8, 16) if kind < 0.2 else (0, 1, 2, 3, 8, -1), basis=kind > 0.8)
        return f"composition(Swizzle<2, 1, 2>{{}}, {layout})" if kind < 0.2 else layout

    def tensor(self):
        return f"make_tensor(counting_iterator<int>(0), {self.layout(2)})"

    def sliced(self, tensor):
        return f"{tensor}(_, {self.coordinate(self.shape[1])})"

    def local_tile(self):
        tensor, tile = self.tensor(), self.choices([1, 2, 2, 3, 4], k=2)
        counts = map(cn.tiling.ceil_div, cn.layout.CuteLayout(self.shape).extent, tile)
        coordinate = ", ".join(self.choice(["_", str(self.randrange(count))]) for count in counts)
        return f"local_tile({tensor}, {cpp(tuple(tile))}{{}}, make_coord({coordinate}))"

    def draw(self):
        kind = self.choice(["logical", "zipped", "tiled", "flat"])
        makers = [
            *[lambda: f"composition({self.layout()}, {self.layout(leaves=2)})"] * 4,
            *[lambda: f"logical_divide({self.layout()}, {self.tile()})"] * 2,
            lambda: f"composition({self.matrix()}, {self.tiler()})",
            lambda: f"coalesce({self.layout(leaves=4)})",
            lambda: f"filter({self.layout(leaves=4)})",
            lambda: f"complement({self.layout()}, {self.choice([self.sizes(2), self.sizes(3), 'Int<48>{}'])})",
            lambda: f"complement({self.layout()})",
            lambda: f"right_inverse({self.layout()})",
            lambda: f"left_inverse({self.layout()})",
            *[lambda: f"{kind}_divide({self.matrix()}, {self.tiler()})"] * 2,
            lambda: f"{kind}_product({self.layout(2, 2)}, {self.tiler()})",
            lambda: f"{self.choice(['blocked', 'raked'])}_product({self.layout(leaves=2)}, {self.tile()})",
            lambda: f"tile_to_shape({self.layout(2, 2)}, Shape<Int<24>, _8, _2>{{}}, Step<_2, _1, _3>{{}})",
            lambda: f"{self.choice(['up', 'down'])}cast<{self.choice([2, 4])}>({self.matrix()})",
            lambda: f"{self.choice(['select<2, 0>', 'take<1, 3>', 'group<0, 2>', 'flatten'])}({self.layout(3, 4)})",
            lambda: f"{self.choice(['append', 'prepend', 'append<4>'])}({self.layout()}, {self.tile()})",
            lambda: f"{self.choice(['make_layout_like', 'make_fragment_like'])}({self.layout(2)})",
            lambda: self.sliced(self.choice([self.tensor, lambda: self.layout(2)])()),
            self.local_tile,
            lambda: (
                f"local_partition({self.tensor()}, make_layout({self.sizes(2)}, LayoutRight{{}}), {self.randrange(3)})"
            ),
        ]
        return self.choice(makers)()


def compiled(expressions):
    """Returns CuTe's print and offsets for each expression; None for one that does not compile."""
    includes = [cn.cutlass_options()[0], *(f"-I{folder}" for folder in cuda_include_directories())]
    results, left = [None] * len(expressions), dict(enumerate(expressions))
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder) / "cases.cpp", Path(folder) / "cases"
        while True:  # an error is reported once for each template, so several rounds may be needed to find them all
            lines = (f'#line {index + 1} "case"\nshow({index}, {text});' for index, text in left.items())
            source.write_text(PROGRAM + "int main() {\n" + "\n".join(lines) + "\n}\n")
            command = [
                os.environ.get("CXX", "g++"),
                "-std=c++17",
                "-w",
                "-fno-diagnostics-show-caret",
                "-ftemplate-backtrace-limit=0",
                *includes,
            ]
            build = subprocess.run([*command, source, "-o", program], capture_output=True, text=True)
            if not build.returncode:
                break
            failing = {int(line) - 1 for line in re.findall(r"(?m)^case:(\d+)", build.stderr)}
            if not failing & left.keys():
                sys.exit(build.stderr[-4000:])
            left = {index: text for index, text in left.items() if index not in failing}
        for line in subprocess.check_output([program], text=True).splitlines():
            index, printed, offsets = line.replace("_", "").split("|")
            results[int(index)] = {"printed": printed, "offsets": offsets.strip()}
    return results


def disagreement(case):
    """Returns how our answer for a case differs from CuTe's, or "" if it does not, or if CuTe's is wrong."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ours = cn.parse(case["cpp"])
    except cn.Error as error:
        return "" if not case["cute"] or is_rightly_refused(case, str(error)) else f"refused: {error}"
    if not case["cute"]:
        return ""
    printed = re.sub(r"^countingiter\(0\) o |^countingiter\((-?\d+)\)", r"\1", case["cute"]["printed"])
    if str(ours) != printed:
        return f"{ours}, not {printed}"
    if ours.size > MAX_SIZE or "@" in printed:
        return ""
    offsets = " ".join(map(str, ours(np.arange(ours.size))))
    return "" if offsets == case["cute"]["offsets"] else f"offsets {offsets}, not {case['cute']['offsets']}"


def is_rightly_refused(case, message):
    """Whether CuTe's answer has a negative size, is for a thread that does not exist, or is no true composition."""
    if "-" in case["cute"]["printed"].partition(":")[0].rpartition(" o ")[2] or "There is no thread" in message:
        return True
    if not (found := re.search(r"A = (\S+) with B = (\S+): .* At index (\d+), CuTe's rule gives (-?\d+)", message)):
        return False
    index, given, offsets = int(found[3]), int(found[4]), case["cute"]["offsets"].split()
    is_cutes = str(given) in (offsets[index : index + 1] if case["cpp"].startswith("composition(Layout") else offsets)
    return (is_cutes or not offsets) and given != by_definition(found[1], by_definition(found[2], index))


def by_definition(text, index):
    """The offset of a flat index in `shape:stride`. The last mode carries on past its end, and L(-i) is -L(i)."""
    sizes, strides = (list(map(int, re.findall(r"-?\d+", half))) for half in text.split(":"))
    offset, rest = 0, abs(index)
    for size, stride in zip(sizes[:-1], strides, strict=False):
        offset, rest = offset + rest % size * stride, rest // size
    return (offset + rest * strides[-1]) * (-1 if index < 0 else 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--store", action="store_true")
    options = parser.parse_args()
    cases, drawn = [], Cases(options.seed)
    expressions = [drawn.draw() for _ in range(options.cases)]
    for start in range(0, len(expressions), 150):
        batch = expressions[start : start + 150]
        cases += [{"cpp": text, "cute": result} for text, result in zip(batch, compiled(batch), strict=True)]
    if options.store:
        TABLE.write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
    faults = [f"{case['cpp']}\n  {fault}" for case in cases if (fault := disagreement(case))]
    print(*faults, f"Seed {options.seed}: {len(faults)} of {len(cases)} cases differ from CuTe.", sep="\n")
    sys.exit(bool(faults))
