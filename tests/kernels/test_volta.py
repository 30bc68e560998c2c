import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.hardware.chips import Architecture
from cutlass_nb.kernels import VoltaGemm
from cutlass_nb.runtime import device
from tests.kernels.oracle import check_exact, ordered, small_integers

A_LAYOUTS = {
    "r": lambda extent: cn.layout.RowMajorVoltaTensorOpMultiplicandCrosswise(16, 32, extent=extent),
    "c": lambda extent: cn.layout.ColumnMajorVoltaTensorOpMultiplicandCongruous(16, extent=extent),
}
B_LAYOUTS = {
    "r": lambda extent: cn.layout.RowMajorVoltaTensorOpMultiplicandBCongruous(16, extent=extent),
    "c": lambda extent: cn.layout.ColumnMajorVoltaTensorOpMultiplicandCrosswise(16, 32, extent=extent),
}


@pytest.mark.parametrize("orders", ["rr", "rc", "cr", "cc"])
def test_shared_memory_is_in_cutlass_s_layouts_and_has_no_conflicts(orders):
    # Every element has bits of its own, so what a request carries tells which elements it moved.
    m, n, k = VoltaGemm().tile
    names = np.arange((m + n) * k, dtype=np.uint16)
    a, b = names[: m * k].reshape(m, k), names[m * k :].reshape(k, n)
    offsets = [A_LAYOUTS[orders[0]](a.shape).offsets(), a.size + B_LAYOUTS[orders[1]](b.shape).offsets()]
    byte_of = 2 * np.concatenate(offsets, axis=None)
    a, b = ordered(a.view(np.float16), orders[0]), ordered(b.view(np.float16), orders[1])
    trace = cn.plan(a, b, kernel="volta", backend="emulator").profile().accesses

    assert trace.complete
    for op in ("store", "load"):
        moved = set()
        for request in trace.where(space="shared", op=op):
            elements = request.values.view(np.uint16)
            np.testing.assert_array_equal(byte_of[elements], request.addresses[:, None] + range(0, request.width, 2))
            assert request.cost == request.ideal
            moved.update(elements.ravel().tolist())
        assert len(moved) == names.size


@pytest.mark.parametrize(
    ("kernel", "orders"),
    [
        (VoltaGemm(threadblock=(64, 64, 32), warp=(64, 64, 32)), "crr"),
        (VoltaGemm(threadblock=(64, 256, 32), warp=(32, 32, 32)), "ccr"),  # more threads than A has vectors
        (VoltaGemm(threadblock=(256, 64, 32), warp=(32, 32, 32)), "rrr"),
    ],
)
def test_other_shapes_of_tile(kernel, orders, backend):
    profile = check_exact(kernel, "float16", 150, 270, 70, orders, backend).profile()
    assert all(line.shared_wavefronts == line.ideal_wavefronts for line in profile.lines)


def test_it_is_what_fp16_gets_on_turing(monkeypatch):
    monkeypatch.setattr(device, "EMULATED", device.Device(Architecture(75), 40))
    assert check_exact(None, "float16", 1, 105, 107).kernel == VoltaGemm()


@pytest.mark.parametrize(("dtype", "m", "n", "k"), [("float16", 1, 105, 107), ("float16", 2, 4, 3), ("int4", 8, 8, 16)])
def test_shapes_that_fit_no_instruction(dtype, m, n, k, backend):
    a, b = small_integers((m, k), dtype, 1), small_integers((k, n), dtype, 2)
    np.testing.assert_array_equal(cn.gemm(a, b, backend=backend), a.astype(int) @ b.astype(int))


@pytest.mark.parametrize(
    ("options", "rule"),
    [
        ({"threadblock": (128, 128, 64)}, "K must be 32"),
        ({"threadblock": (32, 128, 32)}, "at least 64"),
        ({"warp": (16, 64, 32)}, "32×32"),
        ({"warp": (128, 128, 32)}, "registers"),
    ],
)
def test_an_impossible_configuration_names_its_rule(options, rule):
    with pytest.raises(cn.Error, match=rule):
        VoltaGemm(**options)
