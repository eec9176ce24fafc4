"""Times one real NCCL kernel launch with and without Hangar. Needs one GPU.

A send to self on a one-rank communicator launches a kernel and waits for no peer.
Usage: python3 launch_cost.py PATH_TO_HANGAR
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

ROUNDS, SAMPLES, LAUNCHES = 3, 15, 200
FLOAT32 = 7


def microseconds_each(work, then=lambda: None) -> float:
    samples = []
    for _ in range(SAMPLES):
        start = time.perf_counter()
        work()
        samples.append((time.perf_counter() - start) / LAUNCHES * 1e6)
        then()
    return statistics.median(samples)


def measure() -> dict[str, float]:
    import torch

    data, stream = torch.ones(2, 256, device="cuda"), torch.cuda.Stream()
    nccl, comm = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p()
    assert nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) == 0
    source, target = (ctypes.c_void_p(row.data_ptr()) for row in data)
    rest = (ctypes.c_size_t(256), FLOAT32, 0, comm, ctypes.c_void_p(stream.cuda_stream))

    def launch() -> None:
        for _ in range(LAUNCHES):
            nccl.ncclGroupStart()
            nccl.ncclSend(source, *rest)
            nccl.ncclRecv(target, *rest)
            assert nccl.ncclGroupEnd() == 0

    eager = microseconds_each(launch, lambda: (torch.cuda.synchronize(), time.sleep(0.02)))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        launch()
    replay = microseconds_each(lambda: (graph.replay(), torch.cuda.synchronize()))
    graph.reset()
    return {"host time of an eager launch": eager, "time of a launch in a replay": replay}


def main(hangar: str) -> None:
    child = [sys.executable, __file__, "--measure"]
    environment = os.environ | {"NCCL_SOCKET_IFNAME": "lo"}
    runs = {"without": [], "with": []}
    with tempfile.TemporaryDirectory() as dumps:
        for _ in range(ROUNDS):
            for name, prefix in ("without", []), ("with", [hangar, "run", "--dir", dumps, "--"]):
                output = subprocess.check_output([*prefix, *child], env=environment)
                runs[name].append(json.loads(output))
    for what in runs["with"][0]:
        for name, results in runs.items():
            times = sorted(result[what] for result in results)
            median = statistics.median(times)
            print(f"{what}, {name} Hangar: {median:.1f} us ({times[0]:.1f} to {times[-1]:.1f})")


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        print(json.dumps(measure()))
    else:
        main(sys.argv[1])
