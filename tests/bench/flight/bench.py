"""Times `hangar analyze` on Flight Recorder pickles, beside PyTorch's own torchfrtrace."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from figures import print_table, spread
from pickles import PREFIX, write_job


@dataclass
class Run:
    status: int
    output: str
    wall_s: float
    cpu_s: float
    mebibytes: float


def measure(command: list) -> Run:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        cpu_s = usage.ru_utime + usage.ru_stime
        return Run(process.returncode, output.read(), wall_s, cpu_s, usage.ru_maxrss / 1024)


def run_hangar(build: Path, folder: str, ranks: int, culprit: int) -> Run:
    run = measure([build / "bin/hangar", "analyze", "--json", folder])
    report = json.loads(run.output) if run.status == 1 else {}
    found = [report.get(key) for key in ("verdict", "culprits", "ranks_with_evidence")]
    if found != ["host_stall", [culprit], ranks]:
        sys.exit(f"Hangar did not find that rank {culprit} stalls:\n{run.output[:2000]}")
    return run


def run_peer(peer: Path, folder: str, culprit: int) -> Run:
    """It goes through the operations in order, so naming the last one's culprit shows that it
    got to the end."""
    run = measure([peer, "--prefix", PREFIX, folder])
    if run.status or f"missing ranks: {{{culprit}}}" not in run.output:
        sys.exit(f"torchfrtrace did not find that rank {culprit} stalls:\n{run.output[-2000:]}")
    return run


def print_runs(title: str, runs: dict[str, list[Run]]) -> None:
    figures = {"wall_s": ("s", 2), "cpu_s": ("s", 2), "mebibytes": ("MiB", 0)}
    rows, medians = [["", "runs", "wall time", "CPU time", "peak memory"]], []
    for name, some in runs.items():
        samples = [[getattr(run, figure) for run in some] for figure in figures]
        cells = [spread(one, *form) for one, form in zip(samples, figures.values(), strict=True)]
        rows.append([name, str(len(some)), *cells])
        medians.append(map(statistics.median, samples))
    if len(medians) == 2:
        ratios = [theirs / ours for ours, theirs in zip(*medians, strict=True)]
        rows.append(["ratio", "", *(f"{ratio:.1f} times" for ratio in ratios)])
    print_table(title, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--torchfrtrace", type=Path, help="its path; by default Hangar runs alone")
    parser.add_argument("--quick", action="store_true", help="by default 32 ranks, 200 operations")
    parser.add_argument("--ranks", type=int, help="by default 1,024")
    parser.add_argument("--operations", type=int, help="in each dump; by default 2,000")
    parser.add_argument("--rounds", type=int, default=3, help="of Hangar, the peer, Hangar")
    arguments = parser.parse_args()
    ranks = arguments.ranks or (32 if arguments.quick else 1024)
    operations = arguments.operations or (200 if arguments.quick else 2000)
    if ranks < 3 or operations < 2 or arguments.rounds < 1:
        parser.error("it takes at least 3 ranks, 2 operations and 1 round")
    culprit = ranks * 2 // 3
    ours, theirs = [], []
    with tempfile.TemporaryDirectory(prefix="hangar-bench-") as folder:
        write_job(Path(folder), ranks, operations, culprit)
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
        for _ in range(arguments.rounds):
            ours.append(run_hangar(arguments.build, folder, ranks, culprit))
            if arguments.torchfrtrace:
                theirs.append(run_peer(arguments.torchfrtrace, folder, culprit))
            ours.append(run_hangar(arguments.build, folder, ranks, culprit))
    title = (
        f"Flight Recorder pickles: {ranks:,} ranks x {operations:,} operations, {size >> 20} MiB"
    )
    print_runs(title, {"hangar analyze": ours} | ({"torchfrtrace": theirs} if theirs else {}))
    if not theirs:
        print("  torchfrtrace was not run: give its path with --torchfrtrace.")


if __name__ == "__main__":
    main()
