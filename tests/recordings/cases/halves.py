"""Every instruction on f16 and bf16, and the comparisons of all types."""

from tests.recordings.cases._operations import ptx, spellings, table

F16, BF16 = "f16 f16x2", "bf16 bf16x2"
EXTREMES = "- NaN xorsign.abs NaN.xorsign.abs"
ARITHMETIC = [
    *(ptx(opcode, 3) for opcode in spellings("add sub mul", "- rn.ftz rn.sat", F16)),
    *(ptx(opcode, 3) for opcode in spellings("add sub mul", "rn", BF16)),
    *(ptx(opcode, 4) for opcode in spellings("fma.rn", "- ftz", "- sat relu", F16)),
    *(ptx(opcode, 4) for opcode in spellings("fma.rn", "- relu", BF16)),
    *(ptx(opcode, 3) for opcode in spellings("min max", f"{EXTREMES} ftz", F16) + spellings("min max", EXTREMES, BF16)),
    *(ptx(opcode, 2, any_nan=True) for opcode in spellings("abs neg", f"{F16} {BF16} ftz.f16 ftz.f16x2")),
    *(ptx(opcode, 2, ulps=2) for opcode in spellings("ex2.approx", f"{F16} ftz.bf16 ftz.bf16x2")),
    *(ptx(opcode, 2, ulps=1, absolute=2**-10.987) for opcode in spellings("tanh.approx", F16)),
    *(ptx(opcode, 2, ulps=1, absolute=2**-8) for opcode in spellings("tanh.approx", BF16)),
]


def predicates(opcode):
    """Bit 0 is the first predicate written, and bit 1 the second, where there is one."""
    words = opcode.split(".")
    targets = "p" if words[0] == "testp" or words[-1] in ("f16", "bf16") else "p|q"
    sources = "%1" if words[0] == "testp" else "%1, %2, !c" if {"and", "or", "xor"} & set(words) else "%1, %2"
    text = (
        "{ .reg .pred p, q, c; setp.lt.s32 c, %3, 0; mov.pred q, 0; "
        f"{opcode} {targets}, {sources}; selp.u32 %0, 1, 0, p; @q add.u32 %0, %0, 2; }}"
    )
    return ptx(opcode, f"u32 {words[-1]} {words[-1]} s32", text)


def number(opcode):
    result, source = opcode.split(".")[-2:]
    return ptx(opcode, f"{result} {source} {source}")


RELATIONS = "eq ne lt le gt ge equ neu ltu leu gtu geu num nan"
PREDICATES = [
    *spellings("setp", RELATIONS, f"f32 f64 {F16} {BF16}"),
    *spellings("setp", "eq ne lt le gt ge", "s16 s32 s64 u32"),
    *spellings("setp", "lo ls hi hs", "u16 u64"),
    *spellings("setp.lt", "and or xor", "s32 f32 f16 f16x2"),
    *spellings("setp", "eq gt", "ftz", "f32 f16 f16x2"),
    *spellings("testp", "finite infinite number notanumber normal subnormal", "f32 f64"),
]
NUMBERS = [
    *spellings("set.lt", "u32 s32 f32 f16 bf16", "s32 u64 f32 f64"),
    *spellings("set", "le neu", "f16.f16 bf16.bf16 u16.f16 s32.f16 u32.bf16 ftz.f32.f32 ftz.f16.f16"),
    *spellings("set", "le neu", "f16x2.f16x2 u32.f16x2 bf16x2.bf16x2 s32.bf16x2"),
]
SELECTIONS = [
    ptx("slct.b32.s32", "b32 b32 b32 s32"),
    *(ptx(opcode, "b64 b64 b64 f32") for opcode in spellings("slct", "- ftz", "b64.f32")),
]

CASES = [
    table("arithmetic", ARITHMETIC),
    table("comparisons", [*map(predicates, PREDICATES), *map(number, NUMBERS), *SELECTIONS]),
]
