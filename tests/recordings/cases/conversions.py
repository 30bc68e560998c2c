"""`cvt` between every two types, in every mode."""

from tests.recordings.cases._operations import SINGLES, ptx, spellings, table

INTEGERS, FLOATS = "s8 u8 s16 u16 s32 u32 s64 u64", "f16 bf16 f32 f64"
WORDS = "s16 u16 s32 u32 s64 u64"
MODES, INTEGRAL = "rn rz rm rp", "rni rzi rmi rpi"


def saturable(result, source):
    """ptxas refuses `.sat` where the result's range holds the source's."""
    narrower, same = int(result[1:]) < int(source[1:]), result[1:] == source[1:]
    return narrower or (result[0] != source[0] and (same or result[0] == "u"))


AMONG_INTEGERS = [
    *spellings("cvt", INTEGERS, INTEGERS),
    *(f"cvt.sat.{a}.{b}" for a in INTEGERS.split() for b in INTEGERS.split() if saturable(a, b)),
]
TO_INTEGERS = [
    *spellings("cvt", INTEGRAL, WORDS, FLOATS),
    *spellings("cvt", "rni rzi", "s8 u8", "f16 f32 f64"),
    *spellings("cvt", "rmi rpi", "ftz", "s32 u64", "f32"),
]
FROM_INTEGERS = [*spellings("cvt", MODES, FLOATS, WORDS), *spellings("cvt.rn", "f16 f32 sat.f32", "s8 u8")]
AMONG_FLOATS = [
    *spellings("cvt", MODES, "f16.f32 bf16.f32 f16.f64 bf16.f64 f32.f64 ftz.f32.f64 ftz.f16.f32 f16.bf16 bf16.f16"),
    *spellings("cvt", INTEGRAL, "f16.f16 bf16.bf16 f32.f32 ftz.f32.f32 f64.f64"),
    *spellings("cvt", "f32.f16 f32.bf16 f64.f16 f64.bf16 f64.f32 ftz.f64.f32 ftz.f32.f32 ftz.f32.bf16"),
    *spellings("cvt", "sat.f32.f32 ftz.sat.f32.f32 sat.f64.f64 rn.sat.f16.f32 rn.sat.f32.f64"),
]
LIMITS = "- relu satfinite relu.satfinite"
FOR_TENSOR_CORES = [
    *map(ptx, spellings("cvt", "rn rz", LIMITS, "f16 bf16", "f32")),
    *(
        ptx(opcode, f"{opcode.split('.')[-2]} f32 f32")
        for opcode in spellings("cvt", "rn rz", LIMITS, "f16x2 bf16x2", "f32")
    ),
    *(ptx(opcode, any_nan=True) for opcode in spellings("cvt", "rna rna.satfinite rn rz rn.relu rz.relu", "tf32.f32")),
    *(ptx(opcode, "b16 f32 f32") for opcode in spellings("cvt.rn.satfinite", "- relu", "e4m3x2 e5m2x2", "f32")),
    *map(ptx, spellings("cvt.rn.satfinite", "- relu", "e4m3x2 e5m2x2", "f16x2")),
    *map(ptx, spellings("cvt.rn", "- relu", "f16x2", "e4m3x2 e5m2x2")),
    *(ptx(opcode, "b32 s32 s32") for opcode in spellings("cvt.pack.sat", "s16 u16", "s32")),
    *(ptx(opcode, "b32 s32 s32 b32") for opcode in spellings("cvt.pack.sat", "s8 u8 s4 u4 s2 u2", "s32.b32")),
]

CASES = [
    table("integers", [*map(ptx, AMONG_INTEGERS + TO_INTEGERS + FROM_INTEGERS)], threads=SINGLES),
    table("floats", [ptx(opcode, any_nan=True) for opcode in AMONG_FLOATS], threads=SINGLES),
    table("for_tensor_cores", FOR_TENSOR_CORES),
]
