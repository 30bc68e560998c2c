"""Matrices as people load them from their own files."""

import io

import numpy as np
import pytest

import cutlass_nb as cn

A, B = (np.random.default_rng(0).integers(-9, 10, shape) for shape in ((5, 7), (7, 3)))


def mapped(matrix, folder):
    np.save(folder / f"{len(matrix)}.npy", matrix)
    return np.load(folder / f"{len(matrix)}.npy", mmap_mode="r")


FORMS = {
    "Fortran order": lambda matrix, _: np.asfortranarray(matrix),
    "big-endian": lambda matrix, _: matrix.astype(matrix.dtype.newbyteorder(">")),
    "read-only": lambda matrix, _: np.frombuffer(matrix.tobytes(), matrix.dtype).reshape(matrix.shape),
    "after a header": lambda matrix, _: np.ndarray(matrix.shape, matrix.dtype, b"abc" + matrix.tobytes(), offset=3),
    "memory-mapped": mapped,
    "np.matrix": lambda matrix, _: matrix.view(np.matrix),
}


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("form", FORMS)
def test_any_storage_gives_the_same_product(form, dtype, backend, tmp_path):
    a, b = (FORMS[form](matrix.astype(dtype), tmp_path) for matrix in (A, B))
    assert np.array_equal(cn.gemm(a, b, backend=backend), A @ B)
    assert np.array_equal(cn.pack(a, "ColumnMajor").unpack(), A)


@pytest.mark.parametrize("dtype", ["float64", "int64"])
@pytest.mark.parametrize("as_lists", [False, True])
def test_text_files_and_lists_must_be_converted(dtype, as_lists, backend):
    a, b = (np.loadtxt(io.StringIO("\n".join(" ".join(map(str, row)) for row in each)), dtype) for each in (A, B))
    a, b = (a.tolist(), b.tolist()) if as_lists else (a, b)
    with pytest.raises(cn.Error, match=f"hold {dtype}.*astype"):
        cn.gemm(a, b, backend=backend)
    assert np.array_equal(
        cn.gemm(cn.pack(a, "RowMajor", "int8"), cn.pack(b, "RowMajor", "int8"), backend=backend), A @ B
    )


@pytest.mark.parametrize(
    ("a", "cause"), [(A[0], r"shape is \(7,\)"), ([[1, 2], [3]], "not a matrix"), ("a.npy", "str")]
)
def test_what_is_no_matrix_is_named(a, cause):
    with pytest.raises(cn.Error, match=cause):
        cn.gemm(a, B.astype(np.int8))
