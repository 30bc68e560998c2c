import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cutlass_nb.kernels import WgmmaGemm, cost_model
from cutlass_nb.kernels.problem import Problem
from cutlass_nb.runtime.device import EMULATED

HALF = np.dtype("float16")


def test_the_model_chooses_well_for_timed_problems_that_it_was_not_fitted_to():
    """This fails if the estimate or the search space changes and the network is not trained again."""
    script = Path(__file__).parents[2] / "benchmarks" / "gpu" / "fit_cost_model.py"
    printed = subprocess.check_output([sys.executable, script, "judge"], text=True)
    estimate, model = map(float, re.findall(r"mean ([\d.]+)", printed))
    assert estimate < model
    assert model >= 0.985


@pytest.mark.parametrize("multiprocessors", [2, 114, 132])
@pytest.mark.parametrize("shape", [(1, 1, 0), (10**8, 8, 8), (8, 8, 10**8), (10**6,) * 3], ids=str)
@pytest.mark.filterwarnings("error")
def test_far_from_any_timing_the_estimate_rules(shape, multiprocessors):
    problem = Problem(*shape, HALF, None, np.dtype("float32"), 1.0, 0.0)
    _, table = WgmmaGemm._usual(problem, dataclasses.replace(EMULATED, multiprocessors=multiprocessors))
    arguments = table, cost_model.Sizes.of(problem), multiprocessors
    corrections = cost_model.cycles(*arguments) / cost_model.estimate(*arguments, cost_model.Constants())[0]
    assert (abs(np.log(corrections)) < 0.05).all()
