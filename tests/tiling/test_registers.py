import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cutlass_nb as cn
from cutlass_nb.tiling import Convert, Copy, PredicateVector, Vector


def as_one_integer(words):
    return sum(int(word) << 32 * place for place, word in enumerate(words))


@pytest.mark.parametrize(
    ("dtype", "bits", "least"), [("bin1", 1, 0), ("int4", 4, -8), ("cutlass::uint4b_t", 4, 0), ("s8", 8, -128)]
)
@given(data=st.data())
def test_the_first_element_is_in_the_lowest_bits(dtype, bits, least, data):
    values = data.draw(st.lists(st.integers(least, least + 2**bits - 1), max_size=40))
    vector = Vector([values, values[::-1]], dtype)
    assert as_one_integer(vector.registers[0]) == sum(v % 2**bits << bits * lane for lane, v in enumerate(values))
    assert vector.nbytes == (len(values) * bits + 7) // 8
    back = Vector.from_registers(vector.registers, dtype, len(values))
    assert back.values.astype(int).tolist() == [values, values[::-1]]


def test_two_halves_share_a_register():
    assert Vector([1, -2, 0.5], "half").registers.tolist() == [0xC0003C00, 0x3800]
    assert Vector.from_registers(0xC0003C00, "half")[1] == -2


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1.9, -1.9, 300.0, -np.inf, np.nan], "int8", [1, -1, 127, -128, 0]),
        ([7.9, -9.0], "int4", [7, -8]),
        ([1e30, -1e30], "int64", [2**63 - 1, -(2**63)]),
        ([300, -129], "int8", [44, 127]),
        ([9, -9], "int4", [-7, 7]),
        ([2049, 2051, 1e6], "half", [2048, 2052, np.inf]),
        (Vector([-1, 7], "int4").values, "uint4", [15, 7]),
        (Vector([-1.5, 257], "bf16").values, "int32", [-1, 256]),
        ([0, 2], "bin1", [0, 1]),
    ],
)
def test_convert(values, dtype, expected):
    assert Convert(dtype)(values).tolist() == expected


def test_copy_shares_no_memory():
    fragment = np.arange(4)
    Copy()(fragment)[:] = 0
    assert fragment.tolist() == [0, 1, 2, 3]


def test_predicates_are_four_to_a_byte():
    assert PredicateVector([1] * 17).words.tolist() == [0x0F0F0F0F, 0x1]
    assert PredicateVector([1, 0, 1, 1], per_byte=3, start=2).words.tolist() == [0b00000100_00010100]


def test_predicates_combine():
    a, b = PredicateVector([1, 1, 0]), PredicateVector([0, 1, 0])
    assert ((a & b).words.tolist(), (a | b).words.tolist()) == ([0b010], [0b011])
    assert not b.is_zero()
    b[1] = False
    assert b.is_zero()
    assert a[1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Vector([8], "int4"), "8 is not a value of int4"),
        (lambda: Vector([0.5], "uint4"), "not a value"),
        (lambda: Vector([2], "bin1"), "not a value"),
        (lambda: Vector(["a"]), "must be numbers"),
        (lambda: Vector([[1], [1, 2]]), "rectangular"),
        (lambda: Vector.from_registers([1], "int4", 9), "more registers"),
        (lambda: Vector.from_registers([1], "float64"), "more registers"),
        (lambda: Convert("float32")([1j]), "real part"),
        (lambda: PredicateVector([1], 8, 1), "fit in a byte"),
        (lambda: PredicateVector([1]) & PredicateVector([1, 1]), "that shape"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(cn.Error, match=message):
        mistake()
