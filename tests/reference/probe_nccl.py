"""Loads an NCCL, looks up the given functions, and tries to make a communicator."""

import ctypes
import json
import sys
from pathlib import Path


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_byte * 128),)


def file_of(function) -> str:
    address = ctypes.cast(function, ctypes.c_void_p).value
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= address < end:
            return line.split(maxsplit=5)[-1]
    return ""


nccl = ctypes.CDLL(sys.argv[1])
found = [name for name in sys.argv[2:] if hasattr(nccl, name)]
version, unique_id, comm = ctypes.c_int(), UniqueId(), ctypes.c_void_p()
results = [
    nccl.ncclGetVersion(ctypes.byref(version)),
    nccl.ncclGetUniqueId(ctypes.byref(unique_id)),
    nccl.ncclCommInitRank(ctypes.byref(comm), 1, unique_id, 0),
]
files = [file_of(getattr(nccl, name)) for name in found]
print(json.dumps({"version": version.value, "results": results, "found": found, "files": files}))
