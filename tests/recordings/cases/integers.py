"""Every instruction on integers and bits, and the intrinsics that are made of them."""

from tests.recordings.cases._operations import cpp, ptx, spellings, table

SIGNED, ALL, BITS = "s16 s32 s64", "s16 u16 s32 u32 s64 u64", "b16 b32 b64"


def last(opcode):
    return opcode.split(".")[-1]


def wide(opcode, addend):
    type = last(opcode)
    result = f"{type[0]}{2 * int(type[1:])}"
    return ptx(opcode, f"{result} {type} {type} {result * addend}")


def quotient(opcode):
    """PTX leaves division by zero open, so 3 takes its place."""
    type = last(opcode)
    text = f"{{ .reg .pred p; .reg .{type} b; setp.eq.{type} p, %2, 0; selp.{type} b, 3, %2, p; {opcode} %0, %1, b; }}"
    return ptx(opcode, 3, text)


def carried(first, second, type):
    """Two steps of a long sum, and the carry out of the second."""
    operands = "%1, %2, %3" if first.startswith("mad") else "%1, %2"
    steps = f"{first}.cc.{type} t, {operands}; {second}.cc.{type} %0, {operands.replace('%1', 't')};"
    return ptx(
        f"{second}.{type}", 4, f"{{ .reg .{type} t; {steps} {second[:3].replace('mad', 'add')}c.{type} %0, %0, 0; }}"
    )


ARITHMETIC = [
    *(ptx(opcode, 3) for opcode in spellings("add sub mul.lo", SIGNED) + spellings("mul.hi min max", ALL)),
    *(ptx(opcode, 3) for opcode in spellings("add.sat sub.sat min.relu max.relu", "s32")),
    *(ptx(opcode, 3) for opcode in spellings("add min max", "s16x2 u16x2") + spellings("min max", "relu.s16x2")),
    *(ptx(opcode, 3) for opcode in spellings("mul24", "lo hi", "s32 u32")),
    *(ptx(opcode, 4) for opcode in spellings("mad.lo mad.hi sad", ALL) + spellings("mad24", "lo hi", "s32 u32")),
    *(ptx(opcode, 4) for opcode in spellings("mad mad24", "hi.sat.s32")),
    *(wide(opcode, "mad" in opcode) for opcode in spellings("mul mad", "wide", "s16 u16 s32 u32")),
    *map(quotient, spellings("div rem", ALL)),
    *(ptx(opcode, 2) for opcode in spellings("abs neg", SIGNED)),
    *(ptx(opcode, 4) for opcode in spellings("dp4a dp2a.lo dp2a.hi", "s32 u32", "s32 u32")),
    *(ptx(opcode, 4) for opcode in spellings("vabsdiff2 vabsdiff4", "u32.u32.u32", "- add")),
    *(
        carried(first, second, type)
        for first, second in [("add", "addc"), ("sub", "subc"), ("mad.lo", "madc.hi"), ("mad.hi", "madc.lo")]
        for type in ("u32", "s32", "u64")
    ),
]
LOGIC = [
    *(ptx(opcode, 3) for opcode in spellings("and or xor", BITS)),
    *(ptx(opcode, 2) for opcode in spellings("not cnot", BITS) + spellings("brev", "b32 b64")),
    *(ptx(op, f"{last(op)} {last(op)} u32") for op in spellings("shl", BITS) + spellings("shr", ALL)),
    *(ptx(op, f"u32 {last(op)}") for op in spellings("popc clz", "b32 b64")),
    *(ptx(op, f"u32 {last(op)}") for op in spellings("bfind", "- shiftamt", "s32 u32 s64 u64")),
    *(ptx(op, f"{last(op)} {last(op)} u32 u32") for op in spellings("bfe", "s32 u32 s64 u64")),
    *(ptx(op, f"{last(op)} {last(op)} {last(op)} u32", f"{op} %0, %1, %2, %3, 9;") for op in ("bfi.b32", "bfi.b64")),
    *(ptx(op, f"{last(op)} {last(op)} {last(op)} u32", f"{op} %0, %1, %2, 5, %3;") for op in ("bfi.b32", "bfi.b64")),
    *(ptx(opcode, 4) for opcode in spellings("shf", "l r", "clamp wrap", "b32")),
    *(ptx(opcode, 4) for opcode in spellings("prmt.b32", "- f4e b4e rc8 ecl ecr rc16")),
    *(
        ptx(opcode, 3)
        for opcode in spellings("szext", "clamp wrap", "s32 u32") + spellings("bmsk", "clamp wrap", "b32")
    ),
    *(ptx("lop3.b32", 4, f"lop3.b32 %0, %1, %2, %3, {truth};") for truth in (0x1E, 0x96, 0xCA, 0xE8)),
    cpp("__fns(x, y % 32, int(z % 11) - 5)", "u32 u32 u32 u32"),
]

PACKED = """add addss addus sub subss subus avgs avgu haddu absdiffs absdiffu sads sadu maxs maxu mins minu cmpeq cmpne
    cmpges cmpgeu cmpgts cmpgtu cmples cmpleu cmplts cmpltu seteq setne setges setgtu setleu setlts"""
DPX = "s32 u32 s16x2 u16x2 s32_relu s16x2_relu"
WIDE = "(__int128(x) << 64 | z)"
INTRINSICS = [
    *(cpp(f"__v{name}{n}(x, y)", "u32 u32 u32") for name in PACKED.split() for n in (2, 4)),
    *(cpp(f"__v{name}{n}(x)", "u32 u32") for name in ("abs", "absss", "neg", "negss") for n in (2, 4)),
    *(
        cpp(f"__vi{name}_{type}(x, y, z)", "u32 u32 u32 u32")
        for name in ("max3", "min3", "addmax", "addmin")
        for type in DPX.split()
    ),
    *(cpp(f"{name}(x, y)", "u32 u32 u32") for name in ("__rhadd", "__uhadd", "__urhadd", "__mul24")),
    *(cpp(f"{name}(x)", "u32 u64") for name in ("__ffs", "__ffsll", "__clzll")),
    cpp("__byte_perm(x, y, z)", "u32 u32 u32 u32"),
    *(
        cpp(f"Bits(({expression}) >> 37)", "u64 u64 u64 u64")
        for expression in (
            f"(unsigned __int128){WIDE} * y",
            f"(unsigned __int128){WIDE} - y",
            f"{WIDE} / (__int128(y) + 1)",
            f"{WIDE} % (__int128(y) + 1)",
            f"{WIDE} >> y % 128",
        )
    ),
    cpp(f"double({WIDE})", "f64 u64 u64 u64"),
]

CASES = [
    table("arithmetic", ARITHMETIC),
    table("logic", LOGIC),
    table("intrinsics", INTRINSICS, options=("--device-int128",)),
]
