"""Writes partitions.json.gz: CuTe's partitions for random tiled copies and tiled MMAs. Needs nvcc, but no GPU."""

import gzip
import json
import random
import re
import subprocess
import tempfile
from pathlib import Path

import cutlass_nb as cn

PREAMBLE = r"""
#include <cute/tensor.hpp>
#include <cute/atom/mma_traits_sm90_gmma_sparse.hpp>
using namespace cute;
template <class T, class L> auto tensor_of(L layout) { return make_tensor(make_smem_ptr((T*)(1 << 20)), layout); }
template <class P> void list(P part) {
  printf("\n#"); print(shape(part));
  for (int i = 0; i < size(part); ++i) printf(" %td", &part(i) - (decltype(&part(i)))(1 << 20));
}
"""
BITS = {"int8_t": 8, "half_t": 16, "bfloat16_t": 16, "float": 32, "double": 64}
SS = "<GMMA::Major::K, GMMA::Major::K>"
WARP_ATOMS = """SM80_16x8x16_F32F16F16F32_TN SM80_16x8x8_F16F16F16F16_TN SM75_16x8x8_F32F16F16F32_TN
SM80_16x8x16_F32BF16BF16F32_TN SM80_16x8x8_F32TF32TF32F32_TN SM80_16x8x32_S32S8S8S32_TN
SM89_16x8x32_F32E4M3E5M2F32_TN""".split()  # noqa: SIM905
OTHER_ATOMS = [
    *(f"SM70_8x8x4_{types}_{orders}" for types in ("F16F16F16F16", "F32F16F16F32") for orders in ("TN", "NT", "TT")),
    *("SM75_8x8x16_S32S8S8S32_TN", "SM80_16x8x4_F32TF32TF32F32_TN", "SM80_16x8x64_S32S4U4S32_TN_SATURATE"),
    *("SM80_16x8x128_S32U1U1S32_TN_XORPOPC", "SM80_8x8x4_F64F64F64F64_TN", "SM80_8x8x4_C64C64C64C64_TN"),
    *("SM90_16x8x16_F64F64F64F64_TN", "SM90_16x8x8_C64C64C64C64_TN", "UniversalFMA<float>", "SM61_DP4A"),
    *(f"SM90_64x16x16_F32F16F16_SS{SS}", f"SM90_64x32x16_F32BF16BF16_RS{SS}", "SM90_64x8x8_F32TF32TF32_RS_TN<>"),
    *("SM90_64x16x32_S32S8S8_RS_TN", "SM90_64x32x32_F32E4M3E4M3_SS_TN<>", "SM90_64x96x16_F16F16F16_RS" + SS),
    *(f"SM90::GMMA::SPARSE::GMMA_64x16x32_F32F16F16_RS{SS}", "SM90::GMMA::SPARSE::GMMA_64x8x64_S32S8S8_RS_TN<>"),
]
rng = random.Random(0)


def cpp(value, template="Shape"):
    if isinstance(value, tuple):
        return f"{template}<{','.join(cpp(part, template) for part in value)}>"
    return f"Int<{value}>"


def layout(shape, stride):
    return f"Layout<{cpp(shape)}, {cpp(stride, 'Stride')}>"


def shuffled(shape):
    """A compact layout of a flat shape, with its modes in a random order of strides."""
    strides, size = {}, 1
    for mode in rng.sample(range(len(shape)), len(shape)):
        strides[mode], size = size, size * shape[mode]
    return layout(shape, tuple(strides[mode] for mode in range(len(shape))))


def tile(rows, columns, element):
    """A layout that a few passes over rows × columns fill: plain, padded, swizzled or wgmma's, perhaps with stages."""
    rows, columns, stages = rows * rng.choice([1, 2]), columns * rng.choice([1, 2]), rng.choice([(), (), (3,)])
    shape, line = (rows, columns, *stages), 1024 // BITS[element]
    regular = rows.bit_count() == columns.bit_count() == 1 and min(rows, columns) >= 8
    kind = rng.choice(["plain", "padded", *["swizzled", "swizzled", "wgmma"] * regular])
    if kind == "wgmma" and max(rows, columns) >= line // 4:
        major = "K" if columns >= rows else "MN"
        width = min(128, max(rows, columns) * BITS[element] // 8)
        return f"tile_to_shape(GMMA::Layout_{major}_SW{width}_Atom<{element}>{{}}, {cpp(shape)}{{}})"
    if kind == "swizzled":
        width = min(columns, rng.choice([16, 32, 64]))
        atom = (
            f"composition(Swizzle<{rng.randint(1, 3)},{rng.randint(1, 3)},3>{{}}, {layout((8, width), (width, 1))}{{}})"
        )
        return f"tile_to_shape({atom}, {cpp(shape)}{{}})"
    if kind == "padded":
        return layout(shape, (columns + 8, 1, *[rows * (columns + 8)] * len(stages))) + "{}"
    return shuffled(shape) + "{}"


def plain_atom(element, values):
    bits = rng.choice(
        [size for size in (8, 16, 32, 64, 128) if size >= BITS[element] and values * BITS[element] % size == 0]
    )
    vector = "uint128_t" if bits == 128 else f"uint{bits}_t"
    copies = [f"UniversalCopy<{vector}>"] * 2 + [f"SM80_CP_ASYNC_CACHEALWAYS<{vector}>"] * 2 * (bits >= 32)
    return f"Copy_Atom<{rng.choice([*copies, 'DefaultCopy', 'AutoVectorizingCopy'])}, {element}>{{}}"


def copy_case():
    element, threads = (
        rng.choice(list(BITS)),
        rng.choice([(16, 8), (32, 4), (8, 4), (4, 16), (32, 1), (6, 8), (16, 16)]),
    )
    values = rng.choice([(1, 8), (8, 1), (1, 1), (4, 1), (2, 4), (1, 16), (1, 2), (3, 2)])
    grid = shuffled(threads)
    if threads[0] % 4 == 0 and rng.random() < 0.25:
        grid = layout(((2, threads[0] // 2), threads[1]), ((threads[0] * threads[1] // 2, threads[1]), 1))
    atom = plain_atom(element, 2 if 3 in values else values[0] * values[1])
    source = f"make_tiled_copy({atom}, {grid}{{}}, {shuffled(values)}{{}})"
    extent = (threads[0] * values[0], threads[1] * values[1])
    return {"source": source, "side": rng.choice("SD"), "tile": tile(*extent, element), "element": element}


def tiled_mma(atom, repeats):
    """The source of a tiled MMA with each atom's work repeated at least so often, and the M, N and K that it covers."""
    sizes = re.search(r"(\d+)x(\d+)x(\d+)", atom)
    shape = tuple(map(int, sizes.groups())) if sizes else (1, 1, 4 if "DP4A" in atom else 1)
    counts = rng.choice([(1, 1, 1), (2, 2, 1), (4, 1, 1), (1, 4, 1), (2, 1, 2), (2, 4, 1), (3, 1, 1)])
    if "SM70" in atom:
        counts = rng.choice([(2, 2, 1), (4, 2, 1), (1, 1, 1)])
    elif shape[0] == 64:
        counts = rng.choice([(1, 1, 1), (2, 1, 1), (1, 2, 1)])
    elif not sizes:
        counts = rng.choice([(16, 16, 1), (8, 4, 1)])
    parts, extent = [], []
    for size, count, least in zip(shape, counts, repeats, strict=True):
        times = max(least, rng.choice([1, 1, 2]))
        extent.append(size * count * times)
        interleaved = layout((size * count, times), (times, 1))
        by_atom = layout((size, count, times), (1, size * times, size))
        parts.append(
            rng.choice([cpp(extent[-1]), interleaved, by_atom] if times > 1 else ["Underscore", cpp(extent[-1])])
        )
    return f"make_tiled_mma({atom}{{}}, {shuffled(counts)}{{}}, Tile<{', '.join(parts)}>{{}})", extent


def operand_tile(extent, operand, element):
    return tile(*(extent["MNK".index(axis)] for axis in {"A": "MK", "B": "NK", "C": "MN"}[operand]), element)


def mma_case(atom):
    (source, extent), operand = tiled_mma(atom, (1, 1, 1)), rng.choice("AAC" if "RS" in atom else "ABC")
    return {"source": source, "side": operand, "tile": operand_tile(extent, operand, "half_t"), "element": "half_t"}


def matching_case():
    """A copy that feeds or drains a tiled MMA; some are then matched by a second copy."""
    atom, suffix = rng.choice(WARP_ATOMS), rng.choice(["A", "A", "B", "B", "C", "C_atom"])
    element = "half_t" if suffix[0] == "C" or "F16" in atom else "int8_t"
    element = "float" if "TF32" in atom and suffix[0] != "C" else element
    mma, extent = tiled_mma(atom, (1, 2, 2) if "x8_" in atom else (1, 2, 1))
    count, way = rng.choice([1, 2, 4, 4]), "SM90_{}_STSM_{}" if suffix[0] == "C" else "SM75_{}_LDSM_{}"
    transposed = element == "half_t" and rng.random() < 0.4
    name = way.format(*((f"U16x{2 * count}", "T") if transposed else (f"U32x{count}", "N")))
    copy = f"Copy_Atom<{name}, {element}>{{}}" if rng.random() < 0.85 else plain_atom(element, 1)
    source = f"make_tiled_copy_{suffix}({copy}, {mma})"
    case = {"side": rng.choice("SD"), "tile": operand_tile(extent, suffix[0], element), "element": element}
    if rng.random() < 0.2:
        return case | {"source": f"make_tiled_copy_{rng.choice('SD')}({plain_atom(element, 2)}, {source})"}
    return case | {"source": source, "mma": mma, "operand": suffix[0]}


def function(number, case):
    """One line of C++ that prints a case: the object, three threads' partitions, and any retiled registers."""
    threads = "0, 3, 17" if "SM70" in case["source"] else "0, 7, 5 * int(size(tiled)) / 6"
    body = rf"""auto tiled = {case["source"]};
        auto tile = tensor_of<{case["element"]}>({case["tile"]});
        print(tiled);
        for (int t : {{{threads}}}) {{
            printf("\n#%d", t); list(tiled.get_slice(t).partition_{case["side"]}(tile)); }}"""
    if "mma" in case and "Swizzle" not in case["tile"]:
        body += rf"""auto registers = {case["mma"]}.get_slice(0).partition_fragment_{case["operand"]}(tile);
            printf("\n#"); print(registers.layout());
            printf("\n#"); print(tiled.get_slice(0).retile_D(registers).layout());"""
    return f"void case{number}() {{ {' '.join(body.split())} }}\n"


def compiled(cases):
    """Returns the cases with what CuTe prints for each, leaving out those that CuTe refuses to compile."""
    calls = "".join(f'case{number}(); printf("\\n@");' for number in range(len(cases)))
    source = PREAMBLE + "#line 1000\n" + "".join(map(function, range(len(cases)), cases)) + f"int main() {{ {calls} }}"
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "cases.cpp").write_text(source)
        command = ["nvcc", "-std=c++17", "-w", cn.cutlass_options()[0], "cases.cpp", "-o", "cases"]
        if errors := subprocess.run(command, cwd=folder, capture_output=True, text=True).stderr:
            refused = {int(line) - 1000 for line in re.findall(r"cases.cpp:(\d{4}):", errors)}
            assert refused, errors
            return compiled([case for number, case in enumerate(cases) if number not in refused])
        output = subprocess.check_output([Path(folder) / "cases"], text=True)
    for case, text in zip(cases, output.split("\n@"), strict=False):
        printed, *fields = text.split("\n#")
        case |= {"print": printed, "shape": fields[1].split()[0]}
        case["offsets"] = {fields[i]: list(map(int, fields[i + 1].split()[1:])) for i in (0, 2, 4)}
        case |= dict(zip(("registers", "retiled"), fields[6:], strict=False))
    return cases


def all_cases():
    atoms = [*OTHER_ATOMS, *rng.choices(OTHER_ATOMS, k=15), *WARP_ATOMS * 4]
    cases = [*(copy_case() for _ in range(60)), *map(mma_case, atoms)]
    return cases + [matching_case() for _ in range(220 - len(cases))]


if __name__ == "__main__":
    cases = all_cases()
    table = [case for first in range(0, len(cases), 20) for case in compiled(cases[first : first + 20])]
    Path(__file__).with_name("partitions.json.gz").write_bytes(gzip.compress(json.dumps(table).encode(), mtime=0))
