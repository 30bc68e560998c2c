"""The journey, which is read from a trace, against the layouts and the instruction's tables."""

import functools
import itertools
import re

import numpy as np
import pytest

import cutlass_nb as cn
from cutlass_nb.kernels import DefaultGemm

KERNELS = {
    "small": DefaultGemm(threadblock=(64, 64, 32), warp=(32, 32, 32)),
    "default": DefaultGemm(),
    "int4": DefaultGemm("int4", threadblock=(32, 64, 64), warp=(16, 64, 64)),
    "sliced": DefaultGemm(threadblock=(24, 32, 64), warp=(8, 32, 32)),
}
view_of = functools.cache(cn.views.journey)


def numbers(pattern, text):
    return [int(number) for number in re.findall(r"\d+", " ".join(re.search(pattern, text.replace(",", "")).groups()))]


def outlined(grid, field):
    return np.broadcast_to(grid.fields[field], grid.shape)[grid.mask("marked")].tolist()


@pytest.mark.parametrize("operand", "AB")
@pytest.mark.parametrize("name", KERNELS)
def test_every_stage_agrees_with_the_layouts(name, operand):
    kernel, is_a = KERNELS[name], operand == "A"
    (m, n, tile_k), group, warps = kernel.threadblock, kernel.interleave, kernel.warp_count
    bits, lines, mma = 256 // group, m if is_a else n, cn.hardware.mma(kernel.mma.instruction)
    stored_columns = cn.kernels.reorder_column(n, group).tolist()
    samples = np.random.default_rng(1).integers((lines, 2 * tile_k), size=(25, 2)).tolist()

    for line, k in [(0, 0), (lines - 1, 2 * tile_k - 1), *samples]:
        row, column = (line, k) if is_a else (k, line)
        load, store, read, multiply, write = (view_of(kernel).build(operand, row, column, step) for step in range(5))
        place = line if is_a else stored_columns.index(line)

        offset = cn.layout.ColumnMajorInterleaved(group, extent=(lines, 2 * tile_k))(place, k)
        thread = (2 * place + k % group // (group // 2)) % kernel.gemm_kernel.threads
        assert numbers(r"byte (\d+).*Thread (\d+)", load.title) == [offset * bits // 8, thread]

        offset = kernel.mma.smem_layout_a(place, k) if is_a else m * 2 * tile_k + kernel.mma.smem_layout_b(k, place)
        byte = offset * bits // 8
        assert numbers(r"thread (\d+) at byte (\d+).*bank (\d+)", store.title) == [thread, byte, byte // 4 % 32]
        shared = store.grids[1]
        ((down, across),) = np.argwhere(shared.marked)
        assert (int(shared.y.tick(down)), int(shared.x.tick(across))) == (byte // 128 * 128, byte % 128 // 16 * 4)
        for grid in (*load.grids, *store.grids, *read.grids):
            assert outlined(grid, "line") == [line]
            assert 0 <= k - outlined(grid, "k")[0] < 128 // bits

        point = (place % 8, k % mma.shape[2])
        ((lane, value),) = np.argwhere(((mma.a == point) if is_a else (mma.b == point[::-1])).all(axis=-1))
        assert numbers(r"lane (\d+).*bits (\d+)", read.title) == [lane, mma.registers(operand.lower())[value, 1]]
        assert np.argwhere(read.grids[1].marked)[0, 0] == lane
        assert outlined(multiply.grids[0], "lane") == [lane]
        ids = np.arange(np.prod(warps)).reshape(warps, order="F")
        sharing = ids[line // kernel.warp.m] if is_a else ids[:, line // kernel.warp.n]
        assert numbers(r"in warps? (.*)", read.title) == sharing[:, k % tile_k // kernel.warp.k].tolist()

        keepers = set(np.argwhere(mma.d[..., 0 if is_a else 1] == place % 8)[:, 0].tolist())
        assert set(outlined(multiply.grids[1], "lane")) == keepers
        writers = {thread for grid in write.grids for thread in outlined(grid, "thread")}
        assert writers == {32 * warp + lane for warp, lane in itertools.product(sharing[:, 0].tolist(), keepers)}


def test_each_stage_quotes_its_line():
    source = KERNELS["small"].source.splitlines()
    for step, word in enumerate(["(source)", "= held[", "ldmatrix<", "mma_m8n8<", "store_row<"]):
        note = view_of(KERNELS["small"]).build("A", 5, 22, step).notes[-1]
        assert word in note
        assert word in source[numbers(r"Line (\d+)", note)[0] - 1]


def test_a_kernel_is_drawn_by_its_journey():
    assert cn.show(KERNELS["small"], operand="B", step=99).scene.title.startswith("Step 4: B(5, 22)")


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(cn.Error, match="A is 24×128, so it has no"):
        view_of(KERNELS["sliced"]).build("A", 24, 0, 0)
    with pytest.raises(cn.Error, match="follows a cn"):
        cn.views.journey("interleaved")
    for options in ({"threadblock": (256, 128, 64)}, {"split_k_serial": True, "split_k_slices": 2}):
        with pytest.raises(cn.Error, match="smaller tile, and no split-K"):
            cn.views.journey(DefaultGemm(**options))
