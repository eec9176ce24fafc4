"""Times `hangar analyze` beside PyTorch's own torchfrtrace: on the same Flight Recorder pickles,
and on Hangar's dumps of a stalled job with as many ranks and operations."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from figures import print_table, spread
from pickles import PREFIX, write_job

PEER = "torchfrtrace"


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


def run_hangar(build: Path, folder: Path, ranks: int, culprit: int) -> Run:
    run = measure([build / "bin/hangar", "analyze", "--json", folder])
    report = json.loads(run.output) if run.status == 1 else {}
    found = [report.get(key) for key in ("verdict", "culprits", "ranks_with_evidence")]
    if found != ["host_stall", [culprit], ranks]:
        sys.exit(f"Hangar did not find that rank {culprit} stalls:\n{run.output[:2000]}")
    return run


def run_peer(peer: Path, folder: Path, culprit: int) -> Run:
    """It goes through the operations in order, so naming the last one's culprit shows that it
    got to the end."""
    run = measure([peer, "--prefix", PREFIX, folder])
    if run.status or f"missing ranks: {{{culprit}}}" not in run.output:
        sys.exit(f"torchfrtrace did not find that rank {culprit} stalls:\n{run.output[-2000:]}")
    return run


def write_dumps(build: Path, folder: Path, ranks: int, operations: int, culprit: int) -> None:
    """Of the same shape as the pickles' job: every rank waits in one group for the culprit."""
    options = {"tensor": 1, "pipeline": 1, "data": ranks, "operations": operations, "rank": culprit}
    words = [f"--{name}={value}" for name, value in options.items()]
    subprocess.run([build / "tests/bin/generate_job", *words, "--fault=stall", folder], check=True)


def mebibytes_in(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.iterdir()) / 2**20:.0f} MiB"


def print_runs(title: str, runs: dict[str, list[Run]]) -> None:
    figures = {"wall_s": ("s", 3), "cpu_s": ("s", 3), "mebibytes": ("MiB", 0)}
    rows, medians = [["", "runs", "wall time", "CPU time", "peak memory"]], {}
    for name, some in runs.items():
        samples = [[getattr(run, figure) for run in some] for figure in figures]
        cells = [spread(one, *form) for one, form in zip(samples, figures.values(), strict=True)]
        rows.append([name, str(len(some)), *cells])
        medians[name] = [statistics.median(one) for one in samples]
    for name in runs if PEER in runs else ():
        ratios = [theirs / ours for ours, theirs in zip(medians[name], medians[PEER], strict=True)]
        if name != PEER:
            rows.append([f"ratio, {name}", "", *(f"{ratio:.1f} times" for ratio in ratios)])
    print_table(title, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--torchfrtrace", type=Path, help="its path; by default Hangar runs alone")
    parser.add_argument("--quick", action="store_true", help="by default 32 ranks, 200 operations")
    parser.add_argument("--ranks", type=int, help="by default 1,024")
    parser.add_argument("--operations", type=int, help="in each dump; by default 2,000")
    parser.add_argument("--rounds", type=int, default=3, help="of Hangar, the peer, Hangar")
    parser.add_argument("--scratch", type=Path, help="where the files go; TMPDIR by default")
    arguments = parser.parse_args()
    ranks = arguments.ranks or (32 if arguments.quick else 1024)
    operations = arguments.operations or (200 if arguments.quick else 2000)
    if ranks < 3 or operations < 16 or arguments.rounds < 1:
        parser.error("it takes at least 3 ranks, 16 operations and 1 round")
    culprit = ranks * 2 // 3
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="hangar-bench-", dir=arguments.scratch) as scratch:
        pickles, dumps = Path(scratch, "pickles"), Path(scratch, "dumps")
        pickles.mkdir()
        write_job(pickles, ranks, operations, culprit)
        write_dumps(arguments.build, dumps, ranks, operations, culprit)
        sizes = f"{mebibytes_in(pickles)} of pickles, {mebibytes_in(dumps)} of dumps"

        def run_on_both() -> None:
            for name, folder in ("Hangar on the pickles", pickles), ("Hangar on its dumps", dumps):
                runs[name].append(run_hangar(arguments.build, folder, ranks, culprit))

        for _ in range(arguments.rounds):
            run_on_both()
            if arguments.torchfrtrace:
                runs[PEER].append(run_peer(arguments.torchfrtrace, pickles, culprit))
            run_on_both()
    print_runs(f"{ranks:,} ranks x {operations:,} operations: {sizes}", runs)
    if PEER not in runs:
        print("  torchfrtrace was not run: give its path with --torchfrtrace.")


if __name__ == "__main__":
    main()
