import numpy as np
import pytest

import cutlass_nb as cn
from tests.recordings.cases.matrix import FLOATS, mma_case


def registers(matrices, fragment, type):
    """[warp, row, column] as the words that each thread holds."""
    values = np.ascontiguousarray(matrices[:, *np.array(fragment).transpose(2, 0, 1)])
    if type in FLOATS:
        return values.astype(FLOATS[type]).view(np.uint64 if type == "f64" else np.uint32)
    bits = (values[..., None] >> np.arange(int(type[1:])) & 1).reshape(*values.shape[:2], -1)
    return np.packbits(bits, axis=-1, bitorder="little").view(np.uint32)


def run_mma(kernel, ptx, a, b, c):
    ctype, letter = ("unsigned long long", "l") if a.itemsize == 8 else ("unsigned", "r")
    names = {"c": c.shape[2], "a": a.shape[2], "b": b.shape[2]}
    numbers = iter(range(99))
    text = {name: "{" + ", ".join(f"%{next(numbers)}" for _ in range(n)) + "}" for name, n in names.items()}
    bound = {
        name: ", ".join(f'"{"+" * (name == "c")}{letter}"({name}[{n} * i + {j}])' for j in range(n))
        for name, n in names.items()
    }
    body = (
        f'asm("{ptx} {text["c"]}, {text["a"]}, {text["b"]}, {text["c"]};" : {bound["c"]} : {bound["a"]}, {bound["b"]});'
    )
    kernel(f"const {ctype}* a, const {ctype}* b, {ctype}* c", body)(len(a) // 2, 64, (a, b, c))
    return c


@pytest.mark.parametrize(
    "atom",
    [
        "SM75_8x8x16_S32S8S8S32_TN",
        "SM80_8x8x32_S32S4S4S32_TN",
        "SM80_16x8x32_S32S8S8S32_TN",
        "SM80_16x8x64_S32S4S4S32_TN",
        "SM80_8x8x128_S32U1U1S32_TN_XORPOPC",
        "SM75_16x8x8_F32F16F16F32_TN",
        "SM80_16x8x16_F32F16F16F32_TN",
        "SM80_16x8x8_F32TF32TF32F32_TN",
        "SM80_8x8x4_F64F64F64F64_TN",
    ],
)
def test_mma_on_cutes_fragments(kernel, reference, atom):
    (case,) = (case for case in reference("mma_fragments") if case["atom"] == atom)
    (m, n, k), (accumulator, element) = case["shape"], case["ptx"].split(".")[6:8]
    low, high = {"s8": (-128, 128), "b1": (0, 2)}.get(element, (-8, 8))
    a, b, c = (
        np.random.default_rng(seed).integers(low, high, (4, *s)) for seed, s in enumerate([(m, k), (k, n), (m, n)])
    )
    expected = c + ((a[..., None] ^ b[:, None]).sum(axis=2) if element == "b1" else a @ b)
    operands = registers(a, case["A"], element), registers(b, case["B"], element), registers(c, case["C"], accumulator)
    assert (run_mma(kernel, case["ptx"], *operands) == registers(expected, case["C"], accumulator)).all()


@pytest.mark.parametrize(("shape", "type", "product"), [("m8n8k16", "s8", 16 * 17 * 17), ("m8n8k32", "s4", 32)])
@pytest.mark.parametrize("saturate", ["", ".satfinite"])
def test_integer_sums_wrap_or_saturate(kernel, shape, type, product, saturate):
    ones, c = np.full((2, 32, 1), 0x11111111, np.uint32), np.full((2, 32, 2), 2**31 - 5, np.uint32)
    d = run_mma(kernel, f"mma.sync.aligned.{shape}.row.col{saturate}.s32.{type}.{type}.s32", ones, ones, c)
    assert (d == (2**31 - 1 if saturate else 2**31 - 5 + product)).all()


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("trans", ["", ".trans"])
def test_ldmatrix_and_stmatrix(kernel, count, trans):
    vector = "{" + ", ".join(f"%{j}" for j in range(count)) + "}"
    outputs, inputs = (", ".join(f'"{letter}"(r[{j}])' for j in range(count)) for letter in ("=r", "r"))
    body = f"""
        __shared__ int4 s[32];
        s[t] = ((int4*)x)[i]; __syncwarp();
        unsigned r[{count}], row = __cvta_generic_to_shared(s + 31 - t);
        asm volatile("ldmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 {vector}, [%{count}];"
                     : {outputs} : "r"(row) : "memory");
        for (int j = 0; j < {count}; ++j) {{ out[(blockIdx.x * {count} + j) * 32 + t] = r[j]; r[j] = ~r[j]; }}
        __syncwarp();
        asm volatile("stmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 [%{count}], {vector};"
                     :: {inputs}, "r"(row) : "memory");
        __syncwarp(); ((int4*)x)[i] = s[t];
    """
    x, out = np.arange(512, dtype=np.uint16).reshape(2, 32, 8), np.zeros((2, count, 8, 4), np.uint32)
    matrices = x[:, ::-1].reshape(2, 4, 8, 8)[:, :count].copy()
    expected = x.copy()
    expected[:, 32 - 8 * count :] ^= 0xFFFF
    kernel("unsigned short* x, unsigned* out", body)(2, 32, (x, out))
    assert (out.view(np.uint16) == (matrices.swapaxes(2, 3) if trans else matrices)).all()
    assert (x == expected).all()


def test_mma_needs_a_whole_warp(emulated):
    body = """asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%0}, {%1}, {%0, %1};"
                           : "+r"(x[0]), "+r"(x[1]));"""
    with pytest.raises(cn.LaunchError, match="without all 32 lanes"):
        emulated("int* x", body)(1, 20, (np.zeros(2, np.int32),))


def test_voltas_four_quad_pairs_each_make_a_product(reference):
    atoms = [case for case in reference("mma_fragments") if case["atom"].startswith("SM70")]
    assert atoms
    case, rng = mma_case("volta", [atom["ptx"] for atom in atoms]), np.random.default_rng(0)
    inputs, outputs = case.fresh_arguments()
    expected = np.zeros_like(outputs)
    for i, atom in enumerate(atoms):
        a, b, c = (rng.integers(-8, 8, (4, *shape)) for shape in [(8, 4), (4, 8), (8, 8)])
        lanes, sums = np.add.outer([0, 4, 8, 12], atom["threads"]), atom["ptx"][-3:]
        places = [*inputs[i].view(np.uint32), expected[i]]
        for place, values, operand in zip(places, (a, b, c, a @ b + c), "ABCC", strict=True):
            words = registers(values, atom[operand], sums if operand == "C" else "f16")
            place[lanes, : words.shape[2]] = words
    case.compiled("emulator")(1, 32, (inputs, outputs))
    assert (outputs == expected).all()


def test_movmatrix_transposes(kernel):
    x = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    y = x.copy()
    kernel("uint1* y", 'asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(y[i].x));')(2, 64, (y,))
    assert (y == x.swapaxes(1, 2)).all()
