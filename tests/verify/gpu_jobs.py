"""The C jobs that take verification's GPU path, and what must come of them on any driver."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from outputs import outputs_of_every_operation

BUILD = Path(os.environ["BUILD_DIR"]).resolve()
HANGAR = BUILD / "bin/hangar"
RANK = BUILD / "tests/bin/verified_rank"
FLIPPING = BUILD / "tests/lib/libflipping_backend.so"
PRELOAD = f"{os.environ.get('SANITIZER_RUNTIME', '')} {BUILD}/lib/libhangar.so".strip()
CAPTURED, CROWDED = "captured in CUDA graphs", "beside other NCCL work"

START = [RANK, "on_error do=exit", "use_gpu", "init"]
SIDE_STREAM = ["open_group", "call", "call op=AllGather stream=1", "launch_group"]
GRAPH = ["begin_capture", "call", "end_capture", "replay", "call", "synchronize", "drop_graph"]
SETTLE = ["synchronize", "synchronize stream=1"]


def ahead_of_peer(rank: int, calls: list[str]) -> list[str]:
    """Rank 0 must queue all the calls while its first waits for rank 1."""
    return ["await name=queued", *calls] if rank else [*calls, "mark name=queued"]


def running_ahead(rank: int) -> list:
    """Memory has to be pinned meanwhile."""
    large = "call count=3000000 stale=1"
    return [*START, large, *SETTLE, *ahead_of_peer(rank, [large] * 3), *SETTLE, "destroy"]


def changing_streams(rank: int) -> list:
    """Each call doubles the last one's result, and only NCCL orders them."""
    large = "call of=int32 count=500000"
    calls = [f"{large} at=0 stream={i % 2}" for i in range(11)]
    return [*START, large, *SETTLE, *ahead_of_peer(rank, calls), *SETTLE, "destroy"]


def crossing(calls: list[str], connecting: list[str]) -> list:
    """NCCL connects in a first call, and the host waits for that."""
    warm = [f"{step} comm={comm}" for comm in (0, 1) for step in connecting]
    both = [*START, "init comm=1 id=other", *warm, *SETTLE]
    return [*both, *calls, *SETTLE, "call", *SETTLE, "destroy comm=1", "destroy"]


def crossing_messages(rank: int) -> list:
    """Each rank's receive waits for a send that its peer has yet to queue."""
    send, recv = (f"call op={op} peer={1 - rank}" for op in ("Send", "Recv"))
    calls = [f"{recv} comm={rank} at=0", f"{send} comm={1 - rank} at=4096 stream=1"]
    return crossing(calls, ["open_group", send, recv, "launch_group"])


def crossing_collectives(rank: int) -> list:
    return crossing([f"call comm={rank} at=0", f"call comm={1 - rank} at=4096 stream=1"], ["call"])


class Plan(NamedTuple):
    size: int
    command: object  # or a function of the rank that gives it
    flip: str | None = None  # rank 1's FLIP
    variables: dict = {}


ALONGSIDE = {
    "every_operation": Plan(3, [*START, "every_operation wild=1 count=2001", "destroy"]),
    "streams": Plan(
        2,
        [*START, "call count=6000000 in_place=1", *SIDE_STREAM, *GRAPH]
        + ["init comm=1 id=other blocking=0", "repeat times=4", "call comm=1", "end"]
        + ["split into=2", "call comm=2"],
    ),
    "running_ahead": Plan(2, running_ahead),
    "changing_streams": Plan(2, changing_streams),
    "changing_streams_sampled": Plan(2, changing_streams, variables={"HANGAR_VERIFY": "2"}),
    "flip": Plan(2, [*START, "repeat times=3", "call in_place=1", "end"], "2 7 1"),
}
# These may hang even without Hangar, and would then slow all others.
CROSSING = {
    "crossing_messages": Plan(2, crossing_messages),
    "crossing_messages_in_one_queue": Plan(
        2, crossing_messages, variables={"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    ),
    "crossing_collectives": Plan(2, crossing_collectives),
}


class Job:
    def __init__(self, folder: Path, plan: Plan, variables: dict):
        folder.mkdir()
        self.folder, self.ranks, self.took_s = folder, [], None
        for rank in range(plan.size):
            environment = os.environ | {
                "RANK": str(rank),
                "SCRIPT_RANK": str(rank),
                "WORLD_SIZE": str(plan.size),
                "SCRIPT_SIZE": str(plan.size),
                "NCCL_HOSTID": f"node{rank}",
                "NCCL_SOCKET_IFNAME": "lo",
                "LD_PRELOAD": PRELOAD,
                "HANGAR_VERIFY": "1",
                "HANGAR_DIR": str(folder / "dumps"),
                "HANGAR_RING_DIR": str(folder),
                "HANGAR_BACKEND": str(FLIPPING) if plan.flip else "nccl",
            }
            environment |= variables | plan.variables
            if plan.flip and rank == 1:
                environment["FLIP"] = plan.flip
            own = plan.command(rank) if callable(plan.command) else plan.command
            with (folder / f"log{rank}").open("w") as log:
                self.ranks.append(
                    subprocess.Popen(own, env=environment, cwd=folder, stdout=log, stderr=log)
                )

    def has_succeeded(self) -> bool:
        return all(rank.returncode == 0 for rank in self.ranks)

    def hangar(self, *arguments) -> str:
        environment = os.environ | {"HANGAR_RING_DIR": str(self.folder)}
        done = subprocess.run([HANGAR, *arguments], env=environment, capture_output=True, text=True)
        return done.stdout

    def is_running(self) -> bool:
        return any(rank.poll() is None for rank in self.ranks)

    def end(self):
        if self.is_running():
            self.hangar("dump")
        for rank in self.ranks:
            rank.kill()
            rank.wait()

    def log(self, rank: int) -> str:
        return (self.folder / f"log{rank}").read_text()

    def warnings(self, rank: int) -> list[str]:
        return [line for line in self.log(rank).splitlines() if line.startswith("hangar:")]

    def shown(self) -> list[str]:
        paths = sorted((self.folder / "dumps").glob("rank*"))
        return [
            self.hangar("show", "--last", "6", path) for path in paths if path.name.count(".") == 2
        ]

    def story(self) -> str:
        parts = [
            f"{self.folder.name} took {self.took_s} s",
            self.hangar("analyze", self.folder / "dumps"),
        ]
        for rank, process in enumerate(self.ranks):
            parts.append(f"--- rank {rank}, status {process.returncode}\n{self.log(rank)[-2500:]}")
        return "\n".join(parts + [shown[:5000] for shown in self.shown()])


def run_together(folder: Path, plans: dict, variables: dict, limit_s: float) -> dict[str, Job]:
    began = time.monotonic()
    jobs = {name: Job(folder.resolve() / name, plan, variables) for name, plan in plans.items()}
    running = list(jobs.values())
    while running and time.monotonic() < began + limit_s:
        time.sleep(0.1)
        for job in running:
            job.took_s = round(time.monotonic() - began, 1)
        running = [job for job in running if job.is_running()]
    for job in jobs.values():
        job.end()
    return jobs


class Expectations:
    """For a TestCase that has `ended_job(name)`, and a pattern for the job's `library`."""

    def report_of(self, name: str, verdict: str, culprits: list[int]) -> dict:
        self.job = job = self.ended_job(name)
        self.story = job.story()
        self.assertTrue(job.has_succeeded(), self.story)
        self.assertRegex(self.story, f"library .*{self.library}")
        report = json.loads(job.hangar("analyze", "--json", job.folder / "dumps"))
        print(f"\n{name}: {job.took_s} s", report["ruled_out"], report["notes"], file=sys.stderr)
        self.assertEqual((report["verdict"], report["culprits"]), (verdict, culprits), self.story)
        return report

    def healthy_counts(self, name: str, *warnings: str, may_warn: str = "") -> list[tuple]:
        """Each rank's compared and skipped calls."""
        self.report_of(name, "healthy", [])
        counts = []
        for rank, shown in zip(range(len(self.job.ranks)), self.job.shown(), strict=True):
            found = re.search(r" (\d+) compared, 0 wrong, (\d+) skipped", shown)
            self.assertTrue(found, self.story)
            counts.append(tuple(map(int, found.groups())))
            told = [
                line for line in self.job.warnings(rank) if not may_warn or may_warn not in line
            ]
            self.assertEqual(len(told), len(warnings), self.story)
            for line, warning in zip(told, warnings, strict=True):
                self.assertIn(warning, line, self.story)
        print("compared and skipped:", counts, file=sys.stderr)
        return counts

    def assert_healthy(self, name: str, allowed: list[tuple[int, int]], *warnings, **options):
        for counts in self.healthy_counts(name, *warnings, **options):
            self.assertIn(counts, allowed, self.story)

    def assert_caught(self, name: str, element: int):
        (wrong,) = self.report_of(name, "corruption", [1])["findings"][0]["wrong_results"]
        print(wrong, file=sys.stderr)
        found = wrong["op"], wrong["seq"], wrong["element"], wrong["elements"]
        self.assertEqual(found, ("AllReduce", 2, element, 1), self.story)

    def test_every_operation_type_and_reduction_passes(self):
        counts = self.healthy_counts("every_operation")
        self.assertEqual(counts, [(n, 0) for n in outputs_of_every_operation(3)], self.story)

    def test_large_buffers_streams_graphs_and_other_communicators(self):
        # A non-blocking communicator's first call may take too long to connect.
        self.assert_healthy("streams", [(9, 1), (8, 2)], CAPTURED)

    def test_the_host_does_not_wait_for_its_stream(self):
        self.assert_healthy("running_ahead", [(4, 0)])

    def test_copies_keep_a_communicators_order_across_streams(self):
        self.assert_healthy("changing_streams", [(12, 0)])

    def test_calls_that_are_not_chosen_keep_it_too(self):
        self.assert_healthy("changing_streams_sampled", [(6, 0)])

    def test_crossing_messages_do_not_deadlock(self):
        self.assert_healthy("crossing_messages", [(1, 6)], CROWDED)

    def test_crossing_messages_do_not_deadlock_in_one_queue(self):
        self.assert_healthy("crossing_messages_in_one_queue", [(1, 6)], CROWDED)

    def test_crossing_collectives_do_not_deadlock(self):
        # One rank's first may end before it queues its second.
        self.assert_healthy("crossing_collectives", [(3, 2), (4, 1)], may_warn=CROWDED)

    def test_a_flipped_bit_is_caught(self):
        self.assert_caught("flip", 7)
