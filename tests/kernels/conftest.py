import dataclasses
import functools

import pytest

import cutlass_nb as cn
from cutlass_nb.runtime import device


@pytest.fixture(
    params=[
        pytest.param(("interleaved", "emulator"), id="emulated"),
        pytest.param(("interleaved_sm90", "emulator"), id="emulated sm90"),
        pytest.param(("interleaved", "gpu"), id="gpu", marks=pytest.mark.gpu),
        pytest.param(("interleaved_sm90", "gpu"), id="sm90", marks=pytest.mark.hopper),
    ]
)
def where(request):
    """Each int8 kernel, on each back end that runs it."""
    return dict(zip(("kernel", "backend"), request.param, strict=True))


@pytest.fixture
def four_multiprocessors(monkeypatch):
    """So that a persistent block gets several tiles of a small problem."""
    current = device.current
    monkeypatch.setattr(device, "current", lambda backend: dataclasses.replace(current(backend), multiprocessors=4))


@pytest.fixture
def gemm(where):
    return functools.partial(cn.gemm, **where)
