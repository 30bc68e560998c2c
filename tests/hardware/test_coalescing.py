import math

from hypothesis import given
from hypothesis import strategies as st

from cutlass_nb.hardware import ideal_sectors, sectors


@given(st.lists(st.integers(-1, 200), min_size=32, max_size=32), st.sampled_from([1, 2, 4, 8, 16]))
def test_sectors_cover_the_bytes_touched(elements, width):
    addresses = [max(-1, element * width) for element in elements]
    touched = {address + i for address in addresses if address >= 0 for i in range(width)}
    assert sectors(addresses, width) == len({byte // 32 for byte in touched})
    assert ideal_sectors(addresses, width) == math.ceil(len(touched) / 32)
