"""Runs the tests, the speed benchmark beside BoTorch, and a check of results, on JAX's device.

    python benchmarks/accelerator.py --out FOLDER

It needs jaxbo's `test` extra, a jax for the device, and BoTorch, which may be in another
environment. BoTorch cannot use a TPU, so jaxbo runs alone there. Results go to --out.
"""

import subprocess
import sys
from pathlib import Path

import common

HERE = Path(__file__).parent
PROBLEMS, SEEDS, BUDGET = "levy-60,hartmann6-in-60", "6", "128"


def python(*arguments):
    return subprocess.call([sys.executable, *map(str, arguments)], cwd=HERE.parent)


def platform():
    """Asked of another process, since one that has seen a device may keep others from it."""
    program = "import jax; print(jax.default_backend())"
    name = subprocess.check_output([sys.executable, "-c", program], text=True).split()[-1]
    return "cuda" if name == "gpu" else name


def main():
    parser, steps = common.parser(__doc__), ["tests", "speed", "quality"]
    parser.add_argument("--out", type=Path, required=True, help="folder for the results")
    parser.add_argument("--steps", type=common.listed(), default=",".join(steps), help="to run")
    args, for_speed = parser.parse_known_args()
    device, out = platform(), args.out.resolve()
    print(f"Device: {device}", flush=True)
    contenders = "jaxbo,auto" if device == "tpu" else "jaxbo,auto,botorch"
    workers = "0" if device == "tpu" else "auto"  # A TPU serves one process at a time.
    speed = [HERE / "speed.py", "--device", device, "--contenders", contenders, "--timeout", 30]
    speed += ["--peer-python", Path(args.peer_python).absolute(), *for_speed]
    quality = [HERE / "quality.py", "--methods", "Auto", "--problems", PROBLEMS]
    quality += ["--seeds", SEEDS, "--budget", BUDGET]
    commands = {
        "tests": [["-m", "pytest", "-q", "-n", workers, "--maxprocesses", 8, "--dist", "loadfile"]],
        "speed": [[*speed, "--out", out / f"speed-{device}.json"]],
        # The second prints the stored runs, which are a CPU's.
        "quality": [[*quality, "--results", out], quality],
    }
    if unknown := set(args.steps) - set(steps):
        parser.error(f"unknown steps {sorted(unknown)}: choose from {steps}")
    failed = [step for step in args.steps if sum(python(*c) != 0 for c in commands[step])]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
