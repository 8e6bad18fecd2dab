"""Does a suggestion's time follow the observations held, rather than the capacity?

    python benchmarks/capacity.py

From 100 observations, times 20 rounds of `step` and `observe` with MSR at capacity 128 and at
capacity 2,000, eagerly and under `jax.jit`. The two take turns, so drift in the machine's speed
cancels. Figures are medians over the repeats, after one pass that compiles.
"""

from itertools import islice
from pathlib import Path

import common
import numpy as np
from common import SUGGESTIONS, rounded
from contenders import Jaxbo, play, timed

OBSERVATIONS, CAPACITIES = 100, (128, 2000)


def mean_seconds(contender, f, xs, ys):
    contender.load(xs, ys)
    steps = play(lambda name, *args: timed(getattr(contender, name), *args), f)
    times = [seconds for _, seconds in islice(steps, 1 + SUGGESTIONS)]
    return np.mean(times[1:])


def measure(d, jit, repeats):
    problem = common.history(d, OBSERVATIONS)
    pair = [Jaxbo(capacity=capacity, jit=jit) for capacity in CAPACITIES]
    passes = [[mean_seconds(one, *problem) for one in pair] for _ in range(1 + repeats)]
    small, large = np.transpose(passes[1:])
    return {
        "d": d,
        "mode": "jit" if jit else "eager",
        "small_seconds": rounded(np.median(small), 3),
        "large_seconds": rounded(np.median(large), 3),
        "ratio": rounded(np.median(large / small), 3),
    }


def main():
    parser = common.parser(__doc__, peers=False)
    add = parser.add_argument
    add("--dims", type=common.listed(int), default="6,60,888", help="dimensions")
    add("--repeats", type=int, default=7, help="timed passes at each capacity")
    add("--out", type=Path, default=common.RESULTS / "capacity.json", help="JSON file")
    args = parser.parse_args()
    rows = [measure(d, jit, args.repeats) for d in args.dims for jit in (False, True)]
    setting = {"hardware": common.hardware(), "versions": Jaxbo().describe()}
    common.save(args.out, setting | {"capacities": CAPACITIES, "rows": rows})
    header = ["d", "Mode", *(f"Capacity {capacity}, s" for capacity in CAPACITIES), "Ratio"]
    common.print_table(header, [row.values() for row in rows])


if __name__ == "__main__":
    main()
