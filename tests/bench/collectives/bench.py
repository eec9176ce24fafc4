"""The reference backend's all-reduce on one GPU, beside a copy and beside NCCL."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from figures import SKIPPED, print_table, spread

RANKS = 8


def pytorchs_nccl() -> Path | None:
    probe = ["python3", "-c", "import nvidia.nccl; print(*nvidia.nccl.__path__)"]
    found = subprocess.run(probe, capture_output=True, text=True).stdout.split()
    return Path(found[0], "lib") if found else None


def time(build: Path, arguments: str, library: Path | None = None) -> list[list[float]]:
    """The samples of the all-reduce and of the copy, in microseconds."""
    environment = os.environ | {
        "LD_LIBRARY_PATH": f"{library or build / 'lib/hangar'}:{os.getenv('LD_LIBRARY_PATH', '')}",
        "NCCL_IB_DISABLE": "1",
        "NCCL_DEBUG": "",
    }
    command = [build / "tests/bin/time_all_reduce", *arguments.split()]
    lines = subprocess.check_output(command, env=environment, text=True, timeout=120).splitlines()
    return [[float(line.split()[column]) for line in lines] for column in (0, 1)]


def large(build: Path, mebibytes: int) -> None:
    reduce_us, copy_us = time(build, f"{RANKS} {mebibytes << 20} 5 15")
    # Both must read each rank's input and write each rank's output.
    least_bytes = 2 * RANKS * (mebibytes << 20)
    shares = [100 * copy / reduce for reduce, copy in zip(reduce_us, copy_us, strict=True)]
    print_table(
        f"{mebibytes} MiB, {RANKS} ranks in one process",
        [
            ["", "Time", "Least bytes moved"],
            *(
                [name, spread(us, "us"), spread([least_bytes / t / 1e3 for t in us], "GB/s", 0)]
                for name, us in (("All-reduce", reduce_us), ("Copy", copy_us))
            ),
            ["Of the copy's rate", "", spread(shares, "%")],
        ],
    )


def small(build: Path, calls: int) -> None:
    ways = {
        "One stream": f"{RANKS}s 1024 {calls} 15",
        "One stream, waiting for each call": f"{RANKS}s 1024 1 {calls}",
        "One stream, in a graph": f"{RANKS}s 1024 {calls} 15 graph",
        "A stream for each rank": f"{RANKS} 1024 {calls} 15",
        "A thread for each rank": f"{RANKS}t 1024 {calls} 15",
    }
    rows = [[name, spread(time(build, arguments)[0], "us")] for name, arguments in ways.items()]
    print_table(f"1 KiB, {RANKS} ranks in one process", [["", "A call"], *rows])


def across_processes(build: Path, nccl: Path, rounds: int) -> None:
    ours, theirs = [], []
    for _ in range(rounds):
        for samples, library in (ours, None), (theirs, nccl):
            samples += time(build, "1,1,1,1 4096 10 3", library)[0]
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    rows = [["Reference", spread(ours, "us", 0)], ["NCCL", spread(theirs, "us", 0)]]
    print_table("4 KiB, 4 processes", [["", "A call"], *rows, ["Ratio", spread(ratios)]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--nccl", type=Path, help="the folder of libnccl.so.2; default: PyTorch's")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    if not shutil.which("nvidia-smi"):
        print("There is no NVIDIA GPU.")
        sys.exit(SKIPPED)
    nccl = options.nccl or pytorchs_nccl()
    if not nccl or not (nccl / "libnccl.so.2").exists():
        parser.error("NCCL was not found: name the folder of libnccl.so.2 with --nccl")
    build = options.build.resolve()
    large(build, 16 if options.quick else 256)
    small(build, 50 if options.quick else 1000)
    across_processes(build, nccl, 1 if options.quick else 3)


if __name__ == "__main__":
    main()
