"""Refits cutlass_nb/kernels/cost_model.py. It needs PyTorch and SciPy, and an H100 to `measure`. In this order:

  measure  times candidates, and appends to the first file
  fit      prints the estimate's constants, to be copied into cost_model.py
  train    writes cost_model.npz, the network that corrects an estimate with those constants
  judge    compares the model's choices with the best that were timed

The present model comes from h100_sweep.jsonl.gz, which has several runs on an H100 80GB HBM3. Every tenth problem of a
sweep is kept for `judge`, and the others never see it.
"""

import argparse
import functools
import gzip
import itertools
import json
import math
import random
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from _shapes import Shape, compile_all, random_shapes, rotating, skinny_shapes

import cutlass_nb as cn
from cutlass_nb.bench.suites import LAYERS
from cutlass_nb.kernels import WgmmaGemm, cost_model
from cutlass_nb.runtime.device import EMULATED
from cutlass_nb.runtime.stopwatch import device_microseconds

CYCLES_PER_MICROSECOND = 1980
# The benchmark's problems. They count for more, and are timed as it times them: on operands that may stay in L2.
BENCHMARKED = [
    *(Shape(*size, "c", dtype=dtype) for size in LAYERS.values() for dtype in ("bfloat16", "int8")),
    *(Shape(n, n, n, "c", dtype=dtype) for n in (4096, 8192) for dtype in ("bfloat16", "int8", "float8_e4m3fn")),
]


def sweep(seed: int) -> list[Shape]:
    """Problems of every kind. Most are in bf16 and have a short side, since there the choice matters most."""
    draw = random.Random(seed)
    seeds = iter(range(seed * 16, seed * 16 + 16))

    def some(count: int, multiple: int = 8, logarithmic: bool = True) -> list[Shape]:
        return random_shapes(next(seeds), count, multiple, logarithmic)

    def batched(shape: Shape, divisor: int) -> Shape:
        return Shape(*(min(side, 4096) // divisor for side in shape[:3]), shape.order, batch=draw.choice([8, 32, 96]))

    shapes = some(200, logarithmic=False) + some(420) + some(140, multiple=128)
    for i, shape in enumerate(some(780, logarithmic=False)):
        shapes.append(shape._replace(**{"mnk"[i % 3]: 8 * round(16 * 12 ** draw.random())}))
    for shape in some(90, multiple=256, logarithmic=False):
        shapes.append(shape._replace(m=2 ** draw.randint(0, 8), n=shape.n * draw.choice([1, 1, 2, 4]), order="c"))
    shapes += [batched(shape, 4) for shape in some(170, multiple=256)]
    for shape in some(30):  # a tiny D and a long K, as in the gradient of a small layer's weights
        shapes.append(Shape(8 * draw.randint(1, 16), 8 * draw.randint(1, 16), 24 * shape.k, shape.order))
    for dtype in ("int8", "float8_e4m3fn"):
        shapes += [shape._replace(order="c", dtype=dtype) for shape in some(36, 128) + some(24, 256, False)]
    unaligned = some(100, 1) + skinny_shapes(next(seeds), 220) + [batched(each, 6) for each in some(12, 1)]
    return shapes + unaligned + extreme_shapes(next(seeds), 200) + BENCHMARKED


def extreme_shapes(seed: int, count: int) -> list[Shape]:
    """Sides from 8 to 262,144, in every order and in batches of up to 4,096: those that are not too large to time."""
    draw, shapes = random.Random(seed), list[Shape]()
    while len(shapes) < count:
        m, n, k = (max(8, round(2 ** draw.uniform(3, 18) / step) * step) for step in draw.choices([8, 64], k=3))
        order, batch = draw.choice(["r", "c", "c", "tr"]), draw.choice([1, 1, 1, round(2 ** draw.uniform(1, 12))])
        if 1e6 < batch * (m * n + n * k + k * m) < 3e8 and batch * m * n * k < 3e11:
            shapes.append(Shape(m, n, k, order, batch))
    return shapes


def label(kernel: WgmmaGemm) -> str:
    split = "K" if kernel.stream_k else kernel.split_k_slices
    marks = "T" * kernel.transposed + "U" * (not kernel.tma) + "H" * kernel.swizzle._horizontal
    return "{}x{} {}{} {}{}".format(*kernel.tile[:2], *kernel.cluster, split, marks)


def entrants(shape: Shape, count: int) -> list[WgmmaGemm]:
    """The candidates that the present model likes best, and as many again from further down, in a random order."""
    draw, ranked = random.Random(str(shape)), WgmmaGemm.candidates(shape.problem, EMULATED)
    places = sorted(range(count // 2, len(ranked)), key=lambda place: math.log(place) + draw.gauss(0, 1))
    return [ranked[place] for place in draw.sample([*range(count // 2), *places[: count // 2]], count)]


def timings(shape: Shape, kernels: list[WgmmaGemm]) -> dict[str, Any]:
    """A line of a sweep: the microseconds of each kernel, whose result is checked first, and of PyTorch."""
    import torch

    torch.backends.cuda.matmul.allow_tf32 = True  # which is exact for these types
    operands, products = rotating(shape), shape.batch * shape.m * shape.n * shape.k
    a, b, d = first = next(operands)
    exact = shape.alpha * (a.float() @ b.float())
    exact = exact.clamp(-128, 127) if shape.dtype == "int8" else exact
    tolerance = 0.01 * float(exact.abs().max()) + (shape.dtype == "int8")
    operands = itertools.repeat(first) if shape in BENCHMARKED else operands

    def timed(function: Any) -> float:
        def launch() -> None:
            a, b, d = next(operands)
            function(a, b, out=d)

        function(a, b, out=d.fill_(99))
        is_right = float(torch.dist(d.float(), exact, math.inf)) <= tolerance
        assert is_right or function is torch.matmul, (shape, function)  # PyTorch may add up a long K in bf16
        time.sleep(products * 1.5e-14)  # as long again as the launches take, or the clock would fall
        return round(device_microseconds(launch, 2 if products > 5e10 else 4 if products > 1e10 else 10), 2)

    ours = {label(each): timed(functools.partial(cn.gemm, alpha=shape.alpha, kernel=each)) for each in kernels}
    peer = statistics.median(timed(torch.matmul) for _ in range(3)) if shape.dtype == "bfloat16" else None
    return {"shape": shape, "torch": peer, "ours": ours}


def measure(path: Path, seed: int, count: int) -> None:
    """Times `count` candidates for each shape, and appends the times to a file."""
    work = {shape: entrants(shape, count) for shape in sweep(seed)}
    compile_all((kernel, shape.problem) for shape, kernels in work.items() for kernel in kernels)
    with gzip.open(path, "at") as file:
        for shape, kernels in random.sample(list(work.items()), len(work)):
            print(json.dumps(timings(shape, kernels)), file=file)


class Observations:
    """Every time in a sweep, with its candidate and its problem, as one long array for each property."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        tables, labelled = [], functools.cache(label)
        for number, row in enumerate(rows):
            shape = Shape(*row["shape"])
            kernels, properties = WgmmaGemm._usual(shape.problem, EMULATED)
            times = np.array([row["ours"].get(labelled(kernel), 0) for kernel in kernels])
            importance = 4 if shape in BENCHMARKED else 1
            columns = (number, importance, times, *cost_model.Sizes.of(shape.problem), *properties)
            tables.append(np.array(np.broadcast_arrays(*columns))[:, times > 0])
        numbers, self.importance, self.times, *columns = np.hstack(tables)
        self.shape_numbers = numbers.astype(int)
        self.starts = np.flatnonzero(np.diff(numbers, prepend=-1))
        split = len(cost_model.Sizes._fields)
        self.sizes, self.candidates = cost_model.Sizes(*columns[:split]), cost_model.Candidates(*columns[split:])

    def by_shape(self, function: np.ufunc, values: np.ndarray) -> np.ndarray:
        return function.reduceat(values, self.starts)[self.shape_numbers]

    def estimate(self, constants: cost_model.Constants) -> tuple[np.ndarray, np.ndarray]:
        cycles, features = cost_model.estimate(self.candidates, self.sizes, EMULATED.multiprocessors, constants)
        return cycles / CYCLES_PER_MICROSECOND, features

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """Only the ranking matters, and mostly near the top. So an error shared by a whole shape counts little."""
        errors = np.log(predicted / self.times)
        weights = np.maximum(*(self.by_shape(np.minimum, each) / each for each in (self.times, predicted))) ** 6
        shared = self.by_shape(np.add, weights * errors) / self.by_shape(np.add, weights)
        return weights * (errors - 0.9 * shared)

    def as_table(self, values: np.ndarray, padding: float) -> np.ndarray:
        """The values with a row for each shape, and a column for each of its candidates."""
        places = np.arange(len(values)) - self.starts[self.shape_numbers]
        table = np.full((len(self.starts), places.max() + 1, *values.shape[1:]), padding, np.float32)
        table[self.shape_numbers, places] = values
        return table


def fit(observations: Observations) -> None:
    from scipy.optimize import least_squares

    start = np.log(cost_model.Constants())

    def errors(logarithms: np.ndarray) -> np.ndarray:
        predicted, _ = observations.estimate(cost_model.Constants(*np.exp(logarithms)))
        return np.concatenate([observations.errors(predicted), (logarithms - start) / 20])

    best = least_squares(errors, start, loss="soft_l1", f_scale=0.05, max_nfev=25, ftol=1e-3).x
    print(cost_model.Constants(*(float(f"{value:.3g}") for value in np.exp(best))))


def train(observations: Observations, width: int = 64, steps: int = 10_000) -> None:
    """Its loss is that of `Observations.errors`."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    estimated, features = observations.estimate(cost_model.Constants())
    mean, spread = features.mean(0), features.std(0) + 1e-3
    inputs = torch.tensor(observations.as_table((features - mean) / spread, 0))
    before, timed = (torch.tensor(observations.as_table(np.log(each), 99)) for each in (estimated, observations.times))
    importance = torch.tensor(observations.importance[observations.starts])

    layers = [nn.Linear(len(mean), width), nn.Linear(width, width), nn.Linear(width, 1)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2], nn.Tanh())
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.15)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=steps)
    for shapes in torch.multinomial(importance, steps * 32, replacement=True).view(steps, 32):
        predicted = before[shapes] + cost_model.MOST_CORRECTION * network(inputs[shapes])[..., 0]
        behind = torch.minimum(*(each - each.amin(1, True) for each in (timed[shapes], predicted.detach())))
        errors, weights = predicted - timed[shapes], torch.exp(-6 * behind)
        shared = (weights * errors).sum(1, True) / weights.sum(1, True)
        losses = nn.functional.smooth_l1_loss(errors, 0.9 * shared.expand_as(errors), reduction="none", beta=0.03)
        optimiser.zero_grad()
        (weights * losses).sum(1).mean().backward()
        optimiser.step()
        schedule.step()

    weights, bias, *others = (each.detach().numpy().T for each in network.parameters())
    arrays = [features.min(0), features.max(0), weights / spread[:, None], bias - mean / spread @ weights, *others]
    np.savez(cost_model.NETWORK, *(each.astype(np.float32) for each in arrays))


def judge(observations: Observations) -> None:
    corrected = cost_model.cycles(observations.candidates, observations.sizes, EMULATED.multiprocessors)
    times = observations.as_table(observations.times, np.inf)
    for name, predicted in {"estimate": observations.estimate(cost_model.Constants())[0], "model": corrected}.items():
        shares = times.min(1) / times[range(len(times)), observations.as_table(predicted, np.inf).argmin(1)]
        mean = statistics.geometric_mean(shares)
        print(f"The {name}'s choice over the best, on {len(times)} problems: mean {mean:.3f}, worst {min(shares):.3f}")


if __name__ == "__main__":
    actions = {each.__name__: each for each in (fit, train, judge)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["measure", *actions])
    parser.add_argument("files", type=Path, nargs="*", default=[Path(__file__).with_name("h100_sweep.jsonl.gz")])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--candidates", type=int, default=32)
    options = parser.parse_args()
    if options.action == "measure":
        measure(options.files[0], options.seed, options.candidates)
    else:
        rows = [json.loads(line) for path in options.files for line in gzip.decompress(path.read_bytes()).splitlines()]
        is_kept = [i % 10 == 0 and Shape(*row["shape"]) not in BENCHMARKED for i, row in enumerate(rows)]
        used = [row for row, kept in zip(rows, is_kept, strict=True) if kept == (options.action == "judge")]
        actions[options.action](Observations(used))
