"""CUDA's math library. A GPU and the emulator may each be off by the error that NVIDIA documents, in units in the last
place, so they may differ by twice that."""

from tests.recordings.cases._operations import SINGLES, cpp, table

UNARY = {
    0: "ceil floor rint nearbyint round trunc fabs logb sqrt",
    1: "log log2 log1p expm1 cbrt rcbrt sinpi cospi",
    2: "exp exp2 exp10 log10 sin cos asin acos atan cosh tanh rsqrt erf",
    4: "tan sinh asinh acosh atanh erfcx",
    6: "erfc erfinv erfcinv normcdf cyl_bessel_i0 cyl_bessel_i1",
    10: "tgamma normcdfinv",
}
BINARY = {0: "fmod remainder fdim fmin fmax copysign nextafter", 4: "atan2 hypot rhypot pow"}
NEAR_ZEROS = "lgamma j0 j1 y0 y1"  # their errors are absolute


def library(type, arity):
    f, absolute = ("f", 2.2e-6) if type == "f32" else ("", 5e-12)

    def call(expression, sources, ulps=0, absolute=0, result=type):
        types = f"{result} {sources}".replace("T", type)
        return cpp(expression.replace("@", f), types, ulps=2 * ulps, absolute=2 * absolute, any_nan=True)

    if arity == 1:
        return [
            *(call(f"{name}@(x)", "T", ulps) for ulps, names in UNARY.items() for name in names.split()),
            *(call(f"{name}@(x)", "T", 9, absolute) for name in NEAR_ZEROS.split()),
            *(call(f"{name}@(3, x)", "T:small", 20, absolute) for name in ("jn", "yn")),
            *(call(f"{name}@(x)", "T", result="s64") for name in ("ilogb", "llrint", "llround")),
            call("[&] { int e; auto m = frexp@(x, &e); return m + e; }()", "T"),
            call("[&] { auto whole = x; return modf@(x, &whole); }()", "T"),
            call("[&] { auto s = x, c = x; sincos@(x, &s, &c); return s / c; }()", "T", 5),
            call("[&] { auto s = x, c = x; sincospi@(x, &s, &c); return s / c; }()", "T", 5),
        ]
    return [
        *(call(f"{name}@(x, y)", "T T", ulps) for ulps, names in BINARY.items() for name in names.split()),
        *(call(f"{name}@(x, y, z)", "T T T", 3) for name in ("norm3d", "rnorm3d")),
        *(call(f"{name}@(x, y, z, x)", "T T T", 3) for name in ("norm4d", "rnorm4d")),
        *(call(f"{name}@(x, y)", "T s32") for name in ("ldexp", "scalbn")),
        call("[&] { int q; return remquo@(x, y, &q); }()", "T T"),
    ]


FAST = [
    *(
        cpp(f"{name}f(x)", "f32 f32:small", ulps=16, absolute=2**-19)
        for name in ("sin", "cos", "exp", "exp2", "exp10", "log", "log2", "log10", "sqrt", "rsqrt", "erf", "atan")
    ),
    cpp("tanf(x / 4)", "f32 f32:small", ulps=16, absolute=2**-18),
    cpp("tanhf(x)", "f32 f32:small", ulps=2**13),
    cpp("powf(x, y)", "f32 f32:small f32:small", ulps=64),
    cpp("x / y", "f32 f32:small f32:small", ulps=3),
    cpp("__frsqrt_rn(x)", "f32 f32:small"),
]
HALF_FUNCTIONS = "exp exp2 exp10 log log2 log10 sin cos sqrt rsqrt rcp tanh"
HALVES = [
    *(cpp(f"h{name}(x)", f"{t} {t}", ulps=1) for name in HALF_FUNCTIONS.split() for t in ("f16", "bf16")),
    *(cpp(f"h2{name}(x)", "f16x2 f16x2", ulps=1) for name in ("exp", "log", "sin", "rsqrt")),
    *(cpp("__hdiv(x, y)", f"{t} {t} {t}", ulps=1) for t in ("f16", "bf16")),
    cpp("__hcmadd(x, y, z)", "f16x2 f16x2 f16x2 f16x2"),
    *(cpp(f"__nv_fp8_{fp8}(x).__x", f"u32 {t}") for fp8 in ("e4m3", "e5m2") for t in ("f32", "f64", "bf16")),
]

CASES = [
    *(table(f"{type}_of_one", library(type, 1), threads=SINGLES) for type in ("f32", "f64")),
    *(table(f"{type}_of_several", library(type, 2)) for type in ("f32", "f64")),
    table("fast_math", FAST, options=("--use_fast_math",)),
    table("halves", HALVES),
]
