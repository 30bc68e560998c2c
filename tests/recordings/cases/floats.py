"""Every instruction on floats and doubles."""

from tests.recordings.cases._operations import cpp, ptx, spellings, table

MODES = "rn rz rm rp"


def exact(type, ftz, extremes):
    return [
        *(ptx(opcode, 3) for opcode in spellings("add sub mul div", MODES, type)),
        *(ptx(opcode, 4) for opcode in [*spellings("fma", MODES, type), f"mad.rn.{type}"]),
        *(ptx(opcode, 2) for opcode in spellings("rcp sqrt", MODES, ftz, type)),
        *(ptx(opcode, 3) for opcode in spellings("min max", ftz, extremes, type)),
        *(ptx(opcode, 2, any_nan=True) for opcode in spellings("abs neg", ftz, type)),
        ptx(f"copysign.{type}", 3, any_nan=False),
    ]


MODIFIED = [
    *(ptx(opcode, 3) for opcode in spellings("add sub mul", "rn rm", "ftz sat", "f32")),
    *(ptx(opcode, 3) for opcode in spellings("div", "rn rp", "ftz.f32")),
    *(ptx(opcode, 4) for opcode in spellings("fma", "rn rz", "ftz sat ftz.sat", "f32")),
]

# The PTX manual's errors, plus the emulator's own rounding. Those of sin and cos hold only near zero.
APPROXIMATE = [
    *(ptx(opcode, 3, ulps=3) for opcode in spellings("div", "approx full", "- ftz", "f32")),
    *(ptx(opcode, 2, ulps=3) for opcode in spellings("rcp sqrt rsqrt ex2", "approx", "- ftz", "f32")),
    *(ptx(opcode, 2, ulps=4, absolute=2**-22) for opcode in spellings("lg2.approx", "- ftz", "f32")),
    *(ptx(opcode, "f32 f32:small", absolute=2**-20) for opcode in spellings("sin cos", "approx", "- ftz", "f32")),
    ptx("tanh.approx.f32", 2, ulps=2**13),
    ptx("rsqrt.approx.f64", 2, ulps=2),
    *(ptx(opcode, 2, ulps=2**33) for opcode in spellings("rcp rsqrt", "approx.ftz.f64")),
]

# Products are below 16, so rounding one costs at most four units in the last place of 1.
FUSED = [
    ptx(f"mul.{type}", " ".join([type] + [f"{type}:small"] * 3), text, ulps=1, absolute=4 * epsilon)
    for type, epsilon in {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-23, "f64": 2**-52}.items()
    for text in [f"{{ .reg .b{type[-2:]} p; mul.{type} p, %1, %2; add.{type} %0, p, %3; }}"]
]
UNFUSED = [cpp("__fadd_rn(__fmul_rn(x, y), z)", "f32 f32:small f32:small f32:small")]

CASES = [
    table("single", [*exact("f32", "- ftz", "- NaN xorsign.abs NaN.xorsign.abs"), *MODIFIED]),
    table("double", exact("f64", "-", "-")),
    table("approximate", APPROXIMATE),
    table("fusing", FUSED + UNFUSED),
]
