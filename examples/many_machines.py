"""The studies of many_studies.py, shared out over processes by `jax.distributed`.

    python examples/many_machines.py                            # two processes on loopback
    python examples/many_machines.py ADDRESS PROCESSES NUMBER   # one of them, on each machine

ADDRESS is host:port of process 0, which listens on that address alone.
"""

import socket
import subprocess
import sys

import jax
from jax.experimental import multihost_utils
from many_studies import errors


def work(address, processes, number):
    jax.distributed.initialize(
        address,
        int(processes),
        int(number),
        coordinator_bind_address=address,  # By default it would listen on every interface.
        cluster_detection_method="deactivate",
    )
    distances = errors(per_device=4)
    own = sum(shard.data.size for shard in distances.addressable_shards)
    everyone = multihost_utils.process_allgather(distances, tiled=True)
    print(
        f"process {number} ran {own} of {everyone.size} studies; worst error {everyone.max():.3f}"
    )


def launch():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    workers = [subprocess.Popen([sys.executable, __file__, address, "2", str(i)]) for i in range(2)]
    sys.exit(max(abs(worker.wait()) for worker in workers))


if __name__ == "__main__":
    work(*sys.argv[1:]) if sys.argv[1:] else launch()
