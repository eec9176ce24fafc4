"""What recording costs a real NCCL launch and a training step, beside the peers. Needs one GPU."""

import argparse
import importlib.util
import json
import math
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

NOTHING, HANGAR, INSPECTOR = "no recorder", "Hangar", "NCCL Inspector"
SPACINGS = {"tight": "launched back to back", "spaced": "after an empty kernel"}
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
        setups[INSPECTOR] = {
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
        turns = [
            (worker, f"{how} {spacing}")
            for worker in workers
            for how in ["eager", "replay", *["events"] * (worker.setup == NOTHING)]
            for spacing in SPACINGS
        ]
        rounds = take_turns(turns, options.seconds)
        keep_samples(options, "launches", workers)
        memory = {
            name: [resident_mib(w.process.pid) for w in having(workers, name)] for name in setups
        }
    for spacing, title in SPACINGS.items():
        eager, replay, events = (f"{how} {spacing}" for how in ("eager", "replay", "events"))
        rows = [["", "Eager, host", "Eager, GPU", "Replay, host", "Replay, GPU"]]
        for name in setups:
            times = [added(workers, name, how, how, at) for how in (eager, replay) for at in (0, 1)]
            rows.append([name, *times])
        bare = [added(workers, NOTHING, events, eager, column) for column in (0, 1)]
        rows.append(["Hangar's CUDA calls alone", *bare, "", ""])
        print_table(f"A send and a receive {title}, and what each adds ({rounds} rounds)", rows)
    print_table("Memory", [["", "Resident"], *([n, spread(memory[n], "MiB")] for n in setups)])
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
    began_s, began_cpu_s = time.monotonic(), {w: recorder_cpu_s(w.process.pid) for w in workers}
    rounds = take_turns([(worker, "step") for worker in workers], seconds)
    elapsed_s = time.monotonic() - began_s

    plain = having(workers, NOTHING)
    usual = [statistics.mean(w.samples["step"][i][0] for w in plain) for i in range(rounds)]

    def slower(worker: Worker) -> float:
        pairs = zip(worker.samples["step"], usual, strict=True)
        return statistics.median(100 * (sample[0] / base - 1) for sample, base in pairs)

    # Over processes and not rounds: no number of rounds evens out a process's own bias.
    def mean_and_error(group: list[Worker]) -> str:
        own, base = [*map(slower, group)], [*map(slower, plain)]
        error = math.hypot(statistics.stdev(own), statistics.stdev(base)) / math.sqrt(len(own))
        return f"{statistics.mean(own) - statistics.mean(base):.2f} %, standard error {error:.2f}"

    rows = [["", "Step", "Queued in", "Slower", "Threads, of a core"]]
    for name in dict.fromkeys(worker.setup for worker in workers):
        group = having(workers, name)
        times = [spread([w.median("step", at) / 1000 for w in group], "ms", 3) for at in (0, 1)]
        cpu = [100 * (recorder_cpu_s(w.process.pid) - began_cpu_s[w]) / elapsed_s for w in group]
        added_cost = [mean_and_error(group), spread(cpu, "%", 2)]
        rows.append([name, *times, *(["", ""] if name == NOTHING else added_cost)])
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
        stepping = [w for w in workers if w.setup not in (*peers, INSPECTOR)]
        measure_steps(stepping, 3 * options.seconds)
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
    if options.copies < 2:
        parser.error("a spread needs at least two copies")
    if not shutil.which("nvidia-smi") or not importlib.util.find_spec("torch"):
        print("It needs an NVIDIA GPU and PyTorch.")
        sys.exit(SKIPPED)
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](options, Path(folder))


if __name__ == "__main__":
    main()
