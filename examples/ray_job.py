"""Ray tasks as ranks, of which one hangs in its data loader: host_stall.

hangar run --backend reference --timeout 2 -- python examples/ray_job.py

Ray's workers descend from its daemons and not from this program, so `runtime_env` hands them the
recorder. It hangs until Ctrl-C. Its buffers are host memory, so it needs the reference backend.
"""

import ctypes
import os
import time

import ray

RANKS = 3
FLOAT32, SUM = 7, 0


def check(result: int) -> None:
    if result != 0:
        raise RuntimeError(f"NCCL returned {result}")


def load_next_batch(rank: int, step: int) -> None:
    if rank == 1 and step == 5:
        time.sleep(3600)


def train(rank: int, unique_id: bytes) -> None:
    class UniqueId(ctypes.Structure):  # in here, because Ray cannot pickle it
        _fields_ = (("internal", ctypes.c_byte * len(unique_id)),)

    nccl, comm = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p()
    shared = UniqueId.from_buffer_copy(unique_id)
    check(nccl.ncclCommInitRank(ctypes.byref(comm), RANKS, shared, rank))
    gradients, count = (ctypes.c_float * 1024)(), ctypes.c_size_t(1024)
    for step in range(10):
        load_next_batch(rank, step)
        check(nccl.ncclAllReduce(gradients, gradients, count, FLOAT32, SUM, comm, None))


def main() -> None:
    recorder = {
        name: value
        for name, value in os.environ.items()
        if name.startswith("HANGAR_") or name in ("LD_PRELOAD", "LD_LIBRARY_PATH")
    }
    ray.init(runtime_env={"env_vars": recorder})
    unique_id = ctypes.create_string_buffer(128)
    check(ctypes.CDLL("libnccl.so.2").ncclGetUniqueId(unique_id))
    ray.get([ray.remote(train).remote(rank, bytes(unique_id)) for rank in range(RANKS)])


if __name__ == "__main__":
    main()
