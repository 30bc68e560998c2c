import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutlass_nb as cn
from tests.kernels.oracle import assert_same, random_matrix

LAYOUTS = [
    "RowMajor",
    "ColumnMajor",
    *(f"{order}MajorInterleaved<{interleave}>" for order in ("Row", "Column") for interleave in (1, 3, 32, 64)),
]


@given(st.integers(0, 70), st.integers(0, 70), st.sampled_from(LAYOUTS), st.sampled_from(["int8", "int4", "int32"]))
def test_each_element_is_where_the_layout_says(rows, columns, layout, dtype):
    matrix = random_matrix((rows, columns), dtype)
    packed = cn.pack(matrix, layout)
    assert_same(packed.unpack(), matrix)

    stored = np.zeros(packed.layout.extent, int)
    stored[:, :columns] = matrix
    if packed.reordered:
        stored = stored[:, cn.kernels.reorder_column(stored.shape[1], packed.layout.interleave)]
    wanted = np.zeros(packed.layout.capacity, int)
    wanted[packed.layout.offsets()] = stored
    if dtype == "int4":
        wanted = (np.append(wanted, [0] * (wanted.size % 2)).astype(int).reshape(-1, 2) & 15) @ [1, 16]
    assert packed.buffer.tolist() == wanted.tolist()


@pytest.mark.reference("interleaved_gemm", kind="reorder_column")
def test_reorder_column_equals_cutlass(case):
    assert cn.kernels.reorder_column(case["n"], case["interleave"]).tolist() == case["source_column"]


def test_a_swizzled_layout_packs_too():
    matrix = random_matrix((16, 64))
    packed = cn.pack(matrix, cn.layout.RowMajorTensorOpMultiplicandCrosswise(8, 32))
    assert_same(packed.buffer[packed.layout.offsets()], matrix)
    assert_same(cn.pack(packed, "RowMajor", dtype="int32").unpack(), matrix.astype(np.int32))


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        ([[1, 8]], {"dtype": "int4"}, "holds 1 to 8, but int4 only -8 to 7"),
        ([[0.5]], {"dtype": "int8"}, "not whole numbers"),
        ([[np.nan]], {"dtype": "int8"}, "not whole numbers"),
        ([[np.inf]], {"dtype": "int8"}, "inf"),
        ([[1]], {"reorder": True}, "Only a B in RowMajorInterleaved"),
        *(
            ([[1, 2]] * 2, {"layout": layout}, "nearly all of them padding")
            for layout in (cn.layout.RowMajor(extent=(2, 2), stride=10**11), f"(2,2):(1,{10**11})")
        ),
        ([[1]], {"layout": 32}, "not the layout of a matrix"),
        ([[1, 2]] * 2, {"layout": cn.layout.RowMajor(extent=(2, 2), stride=1)}, "no place of its own"),
        ([[1, 2]], {"layout": cn.layout.RowMajor(extent=(2, 2), stride=5)}, r"extent \(1, 2\)"),
    ],
)
def test_refusals(matrix, options, message):
    with pytest.raises(cn.Error, match=message):
        cn.pack(matrix, **{"layout": "ColumnMajorInterleaved<32>", **options})
