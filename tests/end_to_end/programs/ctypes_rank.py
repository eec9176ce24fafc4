"""A rank that reaches NCCL through dlopen and dlsym, as vLLM does.

Arguments: the library, and the rank that stalls.
"""

import ctypes
import os
import sys
import time
from pathlib import Path

FLOAT32, SUM = 7, 0
RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
nccl = ctypes.CDLL(sys.argv[1])


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


def join():
    shared, unique_id, comm = Path("world"), UniqueId(), ctypes.c_void_p()
    if RANK == 0:
        assert nccl.ncclGetUniqueId(ctypes.byref(unique_id)) == 0
        Path("draft").write_bytes(bytes(unique_id))
        Path("draft").rename(shared)
    while not shared.exists():
        time.sleep(0.01)
    unique_id = UniqueId.from_buffer_copy(shared.read_bytes())
    assert nccl.ncclCommInitRank(ctypes.byref(comm), SIZE, unique_id, RANK) == 0
    return comm


def load_next_batch(step):
    if step == 2 and int(sys.argv[2]) == RANK:
        time.sleep(3600)


def reduce_gradients(comm):
    values, count = (ctypes.c_float * 4)(1, 1, 1, 1), ctypes.c_size_t(4)
    assert nccl.ncclAllReduce(values, values, count, FLOAT32, SUM, comm, None) == 0
    assert list(values) == [SIZE] * 4


def train(comm):
    for step in range(3):
        load_next_batch(step)
        reduce_gradients(comm)


train(join())
