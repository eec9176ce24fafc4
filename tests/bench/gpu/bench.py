"""What recording costs a real NCCL launch and a training step, beside the peers. Needs one GPU."""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import SKIPPED, print_table, spread
from footprint import recorder_cpu_s, resident_mib
from workers import Worker, running, share_one_core, take_turns

NOTHING, HANGAR = "no recorder", "Hangar"
FLIGHT_RECORDER = {"TORCH_FR_BUFFER_SIZE": "2000", "TORCH_NCCL_TRACE_BUFFER_SIZE": "2000"}


def common_environment(folder: Path) -> dict:
    """Both kinds of worker get PyTorch's own NCCL, if it has one."""
    package = importlib.util.find_spec("nvidia")
    places = (
        [Path(root, "nccl/lib") for root in package.submodule_search_locations] if package else []
    )
    return (
        os.environ
        | dict.fromkeys(FLIGHT_RECORDER, "0")
        | {
            "LD_LIBRARY_PATH": ":".join(
                [*map(str, places), os.environ.get("LD_LIBRARY_PATH", "")]
            ).strip(":"),
            "NCCL_SOCKET_IFNAME": "lo",
            "HANGAR_DIR": str(folder / "dumps"),
            "NCCL_INSPECTOR_DUMP_DIR": str(folder / "inspector"),
        }
    )


def recorders(options: argparse.Namespace) -> dict[str, dict]:
    setups = {NOTHING: {}, HANGAR: {"LD_PRELOAD": str(options.build / "lib/libhangar.so")}}
    if options.inspector:
        setups["NCCL Inspector"] = {
            "NCCL_PROFILER_PLUGIN": str(options.inspector.resolve()),
            "NCCL_INSPECTOR_ENABLE": "1",
            "NCCL_INSPECTOR_DUMP_THREAD_INTERVAL_MICROSECONDS": "500000",
        }
    return setups | {path.name: {"LD_PRELOAD": str(path.resolve())} for path in options.compare}


def having(workers: list[Worker], setup: str) -> list[Worker]:
    return [worker for worker in workers if worker.setup == setup]


def added(workers: list[Worker], setup: str, request: str, base: str, column: int = 0) -> str:
    """Over the processes of a setup, each one's median less that of the unrecorded ones."""
    usual = statistics.median(w.median(base, column) for w in having(workers, NOTHING))
    times = [worker.median(request, column) for worker in having(workers, setup)]
    if (setup, request) == (NOTHING, base):
        return spread(times, "us", 2)
    more = [each - usual for each in times]
    return f"{spread(more, 'us', 2)}, {100 * statistics.median(more) / usual:+.2f}%"


def assert_recorded(options: argparse.Namespace, folder: Path, workers: list[Worker]) -> None:
    """A recorder that had given up would look cheap."""
    for worker in having(workers, HANGAR):
        (path,) = (folder / "dumps").glob(f"*-{worker.process.pid}-*.json.zst")
        shown = subprocess.check_output([options.build / "bin/hangar", "show", path], text=True)
        assert "completed" in shown and "untracked" not in shown, shown


def measure_launches(options: argparse.Namespace, folder: Path) -> None:
    setups = {name: common_environment(folder) | own for name, own in recorders(options).items()}
    with running([options.build / "tests/bin/launch_worker"], setups, options.copies) as workers:
        share_one_core(workers)
        turns = [(worker, request) for worker in workers for request in ("eager", "replay")]
        turns += [(worker, "events") for worker in having(workers, NOTHING)]
        rounds = take_turns(turns, options.seconds)
        keep_samples(options, "launches", workers)
        memory = {
            name: [resident_mib(w.process.pid) for w in having(workers, name)] for name in setups
        }
    rows = [["", "Eager, host", "Eager, GPU", "Replay, host", "Replay, GPU", "Resident"]]
    for name in setups:
        times = [added(workers, name, how, how, at) for how in ("eager", "replay") for at in (0, 1)]
        rows.append([name, *times, spread(memory[name], "MiB")])
    bare = [added(workers, NOTHING, "events", "eager", column) for column in (0, 1)]
    rows.append(["Hangar's CUDA calls alone", *bare, "", "", ""])
    print_table(
        f"One launch of a send and a receive, and what each recorder adds ({rounds} rounds)", rows
    )
    assert_recorded(options, folder, workers)


def measure_calls(workers: list[Worker], seconds: float) -> None:
    cores = os.sched_getaffinity(0)
    share_one_core(workers)
    rounds = take_turns([(worker, "calls") for worker in workers], seconds)
    for worker in workers:
        os.sched_setaffinity(worker.process.pid, cores)
    names = dict.fromkeys(worker.setup for worker in workers)
    rows = [["", "Host time"], *([name, added(workers, name, "calls", "calls")] for name in names)]
    print_table(f"One all_to_all from PyTorch, and what each recorder adds ({rounds} rounds)", rows)


def measure_steps(workers: list[Worker], seconds: float) -> None:
    plain, recorded = having(workers, NOTHING), having(workers, HANGAR)
    began = time.monotonic(), [recorder_cpu_s(worker.process.pid) for worker in recorded]
    rounds = take_turns([(worker, "step") for worker in plain + recorded], seconds)
    cpu = [recorder_cpu_s(w.process.pid) - was for w, was in zip(recorded, began[1], strict=True)]

    def by_round(group: list[Worker]) -> list[float]:
        return [statistics.mean(w.samples["step"][i][0] for w in group) for i in range(rounds)]

    slower = [100 * (a / b - 1) for a, b in zip(by_round(recorded), by_round(plain), strict=True)]
    rows = [
        ["", "Figure"],
        ["Step with no recorder", spread([w.median("step") / 1000 for w in plain], "ms", 3)],
        ["Step with Hangar", spread([w.median("step") / 1000 for w in recorded], "ms", 3)],
        ["Slower, round by round", spread(slower, "%", 2)],
        ["Standard error of the mean", f"{statistics.pstdev(slower) / rounds**0.5:.2f} %"],
        [
            "Hangar's threads",
            spread([100 * s / (time.monotonic() - began[0]) for s in cpu], "% of a core", 2),
        ],
    ]
    print_table(f"A training step with 208 NCCL calls in 104 launches ({rounds} rounds)", rows)


def measure_pytorch(options: argparse.Namespace, folder: Path) -> None:
    peers = {
        "Flight Recorder": FLIGHT_RECORDER,
        "Flight Recorder with timing": FLIGHT_RECORDER | {"TORCH_NCCL_ENABLE_TIMING": "1"},
    }
    setups = {
        n: common_environment(folder) | own for n, own in (recorders(options) | peers).items()
    }
    command = [sys.executable, Path(__file__).with_name("torch_worker.py")]
    with running(command, setups, options.copies) as workers:
        measure_calls(workers, options.seconds)
        measure_steps(workers, 2 * options.seconds)
        keep_samples(options, "pytorch", workers)
    assert {worker.setup for worker in workers if worker.greeting} == set(peers)
    assert_recorded(options, folder, workers)


def keep_samples(options: argparse.Namespace, part: str, workers: list[Worker]) -> None:
    if options.samples:
        everything = [{"setup": worker.setup, **worker.samples} for worker in workers]
        (options.samples / f"{part}.json").write_text(json.dumps(everything))


def main() -> None:
    parts = {"launches": measure_launches, "pytorch": measure_pytorch}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda text: Path(text).resolve())
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seconds", type=float, default=10, help="of turns for each table")
    parser.add_argument("--quick", action="store_const", dest="seconds", const=1)
    parser.add_argument("--copies", type=int, default=3, help="processes of each setup")
    parser.add_argument("--inspector", type=Path, help="NCCL Inspector's plugin library")
    parser.add_argument(
        "--compare", type=Path, action="append", default=[], help="another libhangar.so"
    )
    parser.add_argument("--samples", type=Path, help="a folder to keep every sample in")
    options = parser.parse_args()
    if not shutil.which("nvidia-smi") or not importlib.util.find_spec("torch"):
        print("It needs an NVIDIA GPU and PyTorch.")
        sys.exit(SKIPPED)
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options, Path(folder))


if __name__ == "__main__":
    main()
