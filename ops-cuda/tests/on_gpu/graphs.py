"""The random graphs of `make sweep`: eager, hybridized and bound, beside the CPU in float64."""

import os
from collections import Counter

import mxnet as mx
import random_graphs
from checking import comparison, options, variants

SEEDS_IN_A_CHECK = 10


# The sweep's tolerance follows float32's rounding.
@options(settings={"MXNET_CUDA_ALLOW_TENSOR_CORE": "0"}, warnings="on copies", seconds=240)
@variants({f".from_{seed}": {"CHECK_SEED": str(seed)} for seed in range(0, 80, SEEDS_IN_A_CHECK)})
def check_random_graphs():
    first = int(os.environ["CHECK_SEED"])
    for seed in range(first, first + SEEDS_IN_A_CHECK):
        case = random_graphs.generate(seed, "normal")
        with comparison(f"seed {seed}"):
            problems = random_graphs.lasting_problems(case, None, Counter(), mx.gpu())
            assert not problems, f"{problems}\n{case}"
