"""NumPy's answer to a GEMM, and operands to ask it about."""

import ml_dtypes
import numpy as np

import cutlass_nb as cn


def random_matrix(shape, dtype="int8", seed=0):
    info = ml_dtypes.iinfo(dtype)
    values = np.random.default_rng([seed, *shape]).integers(info.min, info.max, shape, endpoint=True)
    return values.astype(dtype)


def operands(m, n, k, dtype="int8"):
    return random_matrix((m, k), dtype, seed=1), random_matrix((k, n), dtype, seed=2)


def expected(a, b, c=None, alpha=1, beta=0, out_dtype="int32"):
    product = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
    c = np.zeros_like(product) if c is None or beta == 0 else c
    if float(alpha).is_integer() and float(beta).is_integer() and "float32" not in (c.dtype.name, out_dtype):
        result = int(alpha) * product + int(beta) * c.astype(np.int64)
    else:
        result = np.float32(alpha) * product.astype(np.float32) + np.float32(beta) * c.astype(np.float32)
        if out_dtype == "float32":
            return result
        result = np.rint(result).astype(np.float64)
    info = ml_dtypes.iinfo(out_dtype)
    return np.clip(result, info.min, info.max).astype(np.int64).astype(out_dtype)


def assert_same(actual, wanted):
    assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_array_equal(actual.astype(np.float64), wanted.astype(np.float64))


def small_integers(shape, dtype, seed):
    """Small enough that any accumulator, even a half, sums a few hundred of their products exactly."""
    values = np.random.default_rng([seed, *shape]).integers(-2, 2, shape, endpoint=True)
    return values > 0 if np.dtype(dtype) == bool else values.astype(dtype)


def ordered(matrix, order):
    """The same values, row-major ("r") or column-major ("c"). Any batch axis stays outermost."""
    return np.ascontiguousarray(matrix) if order == "r" else np.ascontiguousarray(matrix.mT).mT


def check_exact(kernel, dtype, m, n, k, orders="rcr", backend="emulator", batch=(), alpha=1, beta=0):
    """Runs a GEMM on small integers, with A, B and D in those orders. Returns its plan."""
    a = ordered(small_integers((*batch, m, k), dtype, 1), orders[0])
    b = ordered(small_integers((*batch, k, n), dtype, 2), orders[1])
    out_dtype = np.int32 if np.dtype(dtype).kind in "ib" else dtype
    c = ordered(small_integers((*batch, m, n), out_dtype, 3), orders[2])
    plan = cn.plan(a, b, c, alpha=alpha, beta=beta, out=np.empty_like(c), kernel=kernel, backend=backend)
    exact = alpha * (a.astype(np.float64) @ b.astype(np.float64)) + beta * c.astype(np.float64)
    for _ in range(1 + (getattr(plan.kernel, "split_k_slices", 1) > 1)):  # a run must leave its workspace ready
        assert_same(plan.run(), exact.astype(out_dtype))
    return plan


def check_rounding(kernel, dtype, m, n, k, backend="emulator", out_dtype=None):
    """Runs a GEMM on random floats, and compares each element with the bound that its roundings allow."""
    a, b, c = (np.random.default_rng(1).uniform(-1, 1, s).astype(dtype) for s in [(m, k), (k, n), (m, n)])
    plan = cn.plan(a, b, c, alpha=0.75, beta=-1.5, out_dtype=out_dtype, kernel=kernel, backend=backend)
    d = plan.run()
    a, b, c = (each.astype(np.float64) for each in (a, b, c))
    exact, magnitude = 0.75 * a @ b - 1.5 * c, 0.75 * abs(a) @ abs(b) + 1.5 * abs(c)

    # A product meets at most k roundings in the sum and three in the scaling. Tensor cores may truncate, so each counts
    # a whole unit in the last place. D is then rounded to nearest.
    sums, result = ml_dtypes.finfo(plan.kernel.element_accumulator), ml_dtypes.finfo(d.dtype)
    eps = 2**-13 if np.dtype(dtype).itemsize == 1 else float(sums.eps)  # the fp8 tensor cores keep 14 bits
    before = ((1 + eps) ** (k + 3) - 1) * magnitude + k * float(sums.smallest_subnormal)
    bound = before + (abs(exact) + before) * float(result.eps) / 2 + float(result.smallest_subnormal)
    assert (abs(d.astype(np.float64) - exact) <= bound).all()
