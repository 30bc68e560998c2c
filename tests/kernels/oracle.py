"""NumPy's answer to a GEMM, and operands to ask it about."""

import ml_dtypes
import numpy as np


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
