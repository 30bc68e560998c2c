"""What lanes do together: shuffles, votes, matches, reductions and atomics."""

from tests.recordings.cases._operations import Operation, cpp, ptx, spellings, table, width

# Whole warps, then two interleaved groups that run the same instruction with different masks.
MASKS = ("~0u", "(t % 4 < 2 ? 0x33333333u : 0xCCCCCCCCu)")


def shuffle(mode):
    text = (
        "{ .reg .pred p; .reg .b32 c; and.b32 c, %3, 0x1f1f; "
        f"shfl.sync.{mode}.b32 %0|p, %1, %2, c, -1; @p not.b32 %0, %0; }}"
    )
    return ptx(f"shfl.{mode}.b32", 4, text)


def elect(mask):
    text = "{ .reg .pred p; elect.sync %0|p, %1; @p add.u32 %0, %0, 256; }"
    code = f'unsigned r = 0; if ({mask} >> t % 32 & 1) asm volatile("{text}" : "=r"(r) : "r"({mask})); d = r;'
    return Operation(f"elect {mask}", code, "u32", ("u32",))


WARP = [
    *map(shuffle, ("up", "down", "bfly", "idx")),
    *(cpp(f"__shfl{mode}_sync(~0u, x, 3, {n})", "u64 u64") for mode in ("", "_up", "_down", "_xor") for n in (8, 32)),
    *(
        cpp(expression.replace("MASK", mask), f"u32 {type}")
        for mask in MASKS
        for type, expression in [
            *(("u32", f"__{vote}_sync(MASK, x < 40)") for vote in ("ballot", "any", "all", "uni")),
            *((type, "__match_any_sync(MASK, x)") for type in ("u32", "u64")),
            *(
                (type, "[&] { int p; return __match_all_sync(MASK, t < 64 ? 0 : x, &p) ^ p; }()")
                for type in ("u32", "u64")
            ),
            *((type, f"__reduce_{name}_sync(MASK, x)") for name in ("add", "min", "max") for type in ("s32", "u32")),
            *(("u32", f"__reduce_{name}_sync(MASK, x | 64)") for name in ("and", "or", "xor")),
            ("u32", "__shfl_xor_sync(MASK, x, 5)"),
        ]
    ),
    *map(elect, ("0xFFFFFFFFu", "0x00F0F0C0u")),
]

CELLS = """
__device__ ulonglong2 global_cells[256];
__shared__ ulonglong2 shared_cells[256];
"""


def atomic(opcode, space):
    """Each thread updates a cell of its own. The result is the new value, or 0xBAD if the old one came back wrong."""
    type = opcode.split(".")[-1]
    size = width(type)
    letter, holder = {16: ("h", "unsigned short"), 32: ("r", "unsigned"), 64: ("l", "Bits")}[size]
    operands = f"{'%0, ' if opcode.startswith('atom') else ''}[%1], %2{', %3' if 'cas' in opcode else ''}"
    address = f"__cvta_generic_to_{space}(cell)" if space in opcode else "cell"
    code = (
        f"auto cell = ({holder}*)&{space}_cells[t]; {holder} old = *cell = a; "
        f'asm volatile("{opcode} {operands};" : "+{letter}"(old) : "l"({address}), "{letter}"(({holder})b), '
        f'"{letter}"(({holder})c) : "memory"); d = old == a ? *(volatile {holder}*)cell : 0xBAD;'
    )
    return Operation(f"{opcode} in {space}", code, type, (type,) * 3, any_nan=type == "f64")


def wide_atomic(label, statement, type, word):
    """An update of up to 16 bytes that held (a, b), with x = (b, c). The result mixes a word of new and old."""
    code = (
        "auto cell = &global_cells[t]; *cell = {a, b}; Bits old[2] = {}; "
        f'asm volatile("{{ {statement} }}" : "+l"(old[0]), "+l"(old[1]) : "l"(cell), "l"(b), "l"(c) : "memory"); '
        f"d = ((volatile Bits*)cell)[{word}] + 3 * old[{word}];"
    )
    return Operation(f"{label}, word {word}", code, "u64", (type,) * 3)


def vector_atomic(opcode):
    """Each word of the operand and of the cell holds one test value of 32 bits."""
    count, size = int(opcode.partition(".v")[2][0]), width(opcode.split(".")[-1])
    per_word = 64 // size
    x, r = ([f"{name}{i}" for i in range(2 * per_word)] for name in "xr")

    def group(registers):
        return f"{{{', '.join(registers)}}}"

    statement = (
        f".reg .b{size} x<8>, r<8>; mov.b64 {group(x[:per_word])}, %3; mov.b64 {group(x[per_word:])}, %4; "
        + "".join(f"mov.b{size} {register}, 0; " for register in r)
        + f"{opcode} {group(r[:count]) + ', ' if opcode.startswith('atom') else ''}[%2], {group(x[:count])}; "
        f"mov.b64 %0, {group(r[:per_word])}; mov.b64 %1, {group(r[per_word:])};"
    )
    type = "f32" if "f32" in opcode else "bf16x2" if "bf16" in opcode else "f16x2"
    return wide_atomic(opcode, statement, type, word=int(count * size == 128))


def atomic_128(name, word):
    statement = (
        ".reg .b128 x, y, r; mov.b128 x, {%3, %3}; mov.b128 y, {%4, %3}; "
        f"atom.{name}.b128 r, [%2], {'x, y' if name == 'cas' else 'y'}; mov.b128 {{%0, %1}}, r;"
    )
    return wide_atomic(f"atom.{name}.b128", statement, "u64", word)


def contended(update, type, operand):
    """All threads update seven cells, with a result that does not depend on their order."""
    return [
        cpp(
            f"[&] {{ auto cells = (decltype(x)*){space}_cells; __syncthreads(); if (t < 7) cells[t] = {operand}; "
            f"__syncthreads(); {update}(cells + t % 7, {operand}); __syncthreads(); auto total = cells[t % 7]; "
            "__syncthreads(); return total; }()",
            f"{type} {type}",
        )
        for space in ("global", "shared")
    ]


UPDATES = [
    *spellings("add", "u32 s32 u64 f32 f64 noftz.f16 noftz.f16x2 noftz.bf16 noftz.bf16x2"),
    *spellings("min max", "s32 u32 s64 u64"),
    *spellings("and or xor", "b32 b64"),
    *spellings("inc dec", "u32"),
]
SWAPS = ["exch.b32", "exch.b64", "cas.b16", "cas.b32", "cas.b64"]
ATOMICS = [
    *(atomic(f"atom.{space}.{update}", space) for update in UPDATES + SWAPS for space in ("global", "shared")),
    *(atomic(f"red.{update}", "global") for update in UPDATES[:9]),
    *(atomic(f"atom.{update}", "shared") for update in ("add.f32", "add.noftz.f16", "max.s64")),
    *(atomic(op, "global") for op in spellings("atom", "relaxed acquire release acq_rel", "cta gpu sys", "add.u32")),
]
WIDE_ATOMICS = [
    *map(vector_atomic, spellings("atom red", "add", "v2 v4", "f32")),
    *map(vector_atomic, spellings("atom", "add min max", "noftz", "v2.f16 v8.f16 v4.bf16 v4.f16x2 v2.bf16x2")),
    *(atomic_128(name, word) for name in ("cas", "exch") for word in (0, 1)),
]
CONTENDED = [
    *(each for name in ("Add", "Max", "Xor") for each in contended(f"atomic{name}", "u32", "x")),
    *contended("atomicMin", "s64", "x"),
    *contended("atomicInc", "u32", "9u"),
    *(each for type in ("f16", "bf16", "f32", "f64") for each in contended("atomicAdd", type, "decltype(x)(t % 5)")),
    *contended("atomicAdd", "f16x2", "half2(t % 5, t % 3)"),
]

CASES = [
    table("warp", WARP),
    table("atomics", ATOMICS + WIDE_ATOMICS, prelude=CELLS),
    table("contended", CONTENDED, prelude=CELLS),
]
