"""Refits cutlass_nb/kernels/cost_model.py. It needs PyTorch and an H100 to `measure`, and SciPy to `fit`.

python benchmarks/gpu/fit_cost_model.py measure sweep.jsonl
python benchmarks/gpu/fit_cost_model.py fit sweep.jsonl
"""

import argparse
import json
import random
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from _shapes import Shape, compile_all, random_shapes, rotating

import cutlass_nb as cn
from cutlass_nb.bench.suites import LAYERS
from cutlass_nb.kernels import WgmmaGemm, cost_model
from cutlass_nb.runtime.device import EMULATED
from cutlass_nb.runtime.stopwatch import device_microseconds

CYCLES_PER_MICROSECOND = 1980


def sweep(seed: int) -> list[Shape]:
    """Large, small, skinny, aligned and batched problems in bf16, and some in the 8-bit types."""
    draw = random.Random(seed)
    shapes = random_shapes(seed, 60) + random_shapes(seed + 1, 50, logarithmic=True)
    shapes += random_shapes(seed + 2, 24, multiple=128, logarithmic=True)
    for i, shape in enumerate(random_shapes(seed + 3, 90)):
        shapes.append(shape._replace(**{"mnk"[i % 3]: 8 * draw.randint(16, 100)}))
    for shape in random_shapes(seed + 4, 24, multiple=256):
        shapes.append(shape._replace(m=draw.choice([1, 8, 16, 32, 64, 128, 256]), order="c"))
    for shape in random_shapes(seed + 5, 12, multiple=256, logarithmic=True):
        shapes.append(Shape(*(min(side // 4, 1024) for side in shape[:3]), shape.order, batch=draw.choice([8, 32, 96])))
    shapes += [Shape(*size, "c", dtype=dtype) for size in LAYERS.values() for dtype in ("bfloat16", "int8")]
    fp8 = [Shape(4096, 4096, 4096, "c"), Shape(8192, 8192, 8192, "c"), *random_shapes(seed + 6, 14, 128, True)]
    return shapes + [shape._replace(order="c", dtype="float8_e4m3fn") for shape in fp8]


def label(kernel: WgmmaGemm) -> str:
    return "{}x{} {}{} ".format(*kernel.tile[:2], *kernel.cluster) + (
        "K" if kernel.stream_k else str(kernel.split_k_slices)
    )


def measure(path: Path, seed: int, count: int) -> None:
    """Times the `count` candidates that the present model likes best, for each shape, and appends them to a file."""
    import torch

    entrants = {shape: WgmmaGemm.candidates(shape.problem, EMULATED)[:count] for shape in sweep(seed)}
    compile_all((kernel, shape.problem) for shape, kernels in entrants.items() for kernel in kernels)
    for shape, kernels in random.sample(list(entrants.items()), len(entrants)):
        operands, work = rotating(shape), shape.batch * shape.m * shape.n * shape.k

        def timed(function: Any, operands: Any = operands, work: int = work, **options: Any) -> float:
            def launch() -> None:
                a, b, d = next(operands)
                function(a, b, out=d, **options)

            launch()
            time.sleep(work * 2e-14)  # as long again as the launches take, or the clock would fall
            return round(device_microseconds(launch, 2 if work > 5e10 else 4 if work > 5e9 else 8), 2)

        times = {
            label(each): timed(cn.gemm, alpha=shape.alpha, kernel=each) for each in random.sample(kernels, len(kernels))
        }
        peer = statistics.median(timed(torch.matmul) for _ in range(3)) if shape.dtype == "bfloat16" else None
        with path.open("a") as file:
            print(json.dumps({"shape": shape, "torch": peer, "ours": times}), file=file)


class Observation:
    """The measured times of some candidates on one shape."""

    def __init__(self, row: dict[str, Any]) -> None:
        self.shape, self.peer = Shape(*row["shape"]), row["torch"]
        self.problem = self.shape.problem
        kernels, properties = WgmmaGemm._usual(self.problem, EMULATED)
        timed = [place for place, kernel in enumerate(kernels) if label(kernel) in row["ours"]]
        self.labels = [label(kernels[place]) for place in timed]
        self.candidates = cost_model.Candidates(*(each[timed] for each in properties))
        self.times = np.array([row["ours"][each] for each in self.labels])

    def predicted(self, constants: cost_model.Constants) -> np.ndarray:
        return cost_model.cycles(self.candidates, self.problem, EMULATED, constants) / CYCLES_PER_MICROSECOND

    def errors(self, constants: cost_model.Constants) -> np.ndarray:
        """Only the ranking matters, and mostly near the top. So an error that all candidates share counts little."""
        predicted = self.predicted(constants)
        errors = np.log(predicted / self.times)
        weights = np.maximum(self.times.min() / self.times, predicted.min() / predicted) ** 3
        return weights * (errors - 0.8 * np.average(errors, weights=weights))


def fit(path: Path) -> None:
    """Prints new constants, and how the choices that they lead to compare with the best that was measured."""
    from scipy.optimize import least_squares

    observations = [Observation(json.loads(line)) for line in path.read_text().splitlines()]
    start = np.log(cost_model.Constants())

    def errors(logarithms: np.ndarray) -> np.ndarray:
        constants = cost_model.Constants(*np.exp(logarithms))
        return np.concatenate([*(each.errors(constants) for each in observations), (logarithms - start) / 50])

    best = least_squares(errors, start, loss="soft_l1", f_scale=0.05, max_nfev=25).x
    constants = cost_model.Constants(*(float(f"{value:.3g}") for value in np.exp(best)))
    shares = [each.times.min() / each.times[each.predicted(constants).argmin()] for each in observations]
    print(
        constants,
        f"Our choice over the best: mean {statistics.geometric_mean(shares):.3f}, worst {min(shares):.3f}",
        sep="\n",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["measure", "fit"])
    parser.add_argument("file", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--candidates", type=int, default=48)
    options = parser.parse_args()
    measure(options.file, options.seed, options.candidates) if options.action == "measure" else fit(options.file)
