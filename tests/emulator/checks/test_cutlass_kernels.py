import pytest

from tests.recordings.cases.cutlass import CASES, PRODUCTS


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_nvidias_kernels_multiply_correctly_and_pass_every_check(backend, case):
    arguments = case.fresh_arguments()
    case.compiled(backend)(case.grid, case.block, arguments)
    assert (arguments[2] == PRODUCTS[case.name]()).all()
