"""Verification of real NCCL, from C and under PyTorch. The ranks share one GPU.

All the jobs run at once. The `python3` on the path must have PyTorch, whose NCCL they all use.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD_DIR"]).resolve()
HANGAR = BUILD / "bin/hangar"
RANK = BUILD / "tests/bin/verified_rank"
FLIPPING = BUILD / "tests/lib/libflipping_backend.so"
PYTHON = shutil.which("python3")
TORCH_JOB = [PYTHON, Path(__file__).resolve().parent / "torch_job.py"]
LIMIT_S = 35

SIDE_STREAM = ["open_group", "call", "call op=AllGather stream=1", "launch_group"]
GRAPH = ["begin_capture", "call", "end_capture", "replay", "call", "synchronize", "drop_graph"]
START = [RANK, "on_error do=exit", "use_gpu"]


def running_ahead(rank: int) -> list:
    """Rank 0 must queue three calls, and pin memory for them, while the first waits for rank 1."""
    large = "call count=3000000 stale=1"
    calls = [large, large, large]
    late = ["await name=queued", *calls] if rank else [*calls, "mark name=queued"]
    return [*START, "init", large, "synchronize", *late, "synchronize", "destroy"]


# Each job's ranks, command, and what rank 1 gets for FLIP.
JOBS = {
    "every_operation": (3, [*START, "init", "every_operation wild=1 count=2001", "destroy"], None),
    "streams": (
        2,
        [*START, "init", "call count=6000000 in_place=1", *SIDE_STREAM, *GRAPH]
        + ["init comm=1 id=other blocking=0", "repeat times=4", "call comm=1", "end"]
        + ["split into=2", "call comm=2"],
        None,
    ),
    "running_ahead": (2, running_ahead, None),
    "flip": (2, [*START, "init", "repeat times=3", "call in_place=1", "end"], "2 7 1"),
    "torch": (2, [*TORCH_JOB, "everything"], None),
    "torch_flip": (2, [*TORCH_JOB, "three_reductions"], "2 99999 1"),
}


def nccl_folder() -> str | None:
    probe = "import nvidia.nccl; print(*nvidia.nccl.__path__)"
    if not shutil.which("nvidia-smi"):
        return None
    found = subprocess.run([PYTHON, "-c", probe], capture_output=True, text=True).stdout.split()
    return f"{found[0]}/lib" if found else None


NCCL_FOLDER = nccl_folder()


class Job:
    def __init__(self, folder: Path, size: int, command, flip: str | None):
        folder.mkdir()
        self.folder, self.ranks, self.took_s = folder, [], None
        for rank in range(size):
            environment = os.environ | {
                "RANK": str(rank),
                "SCRIPT_RANK": str(rank),
                "WORLD_SIZE": str(size),
                "SCRIPT_SIZE": str(size),
                "NCCL_HOSTID": f"node{rank}",
                "NCCL_SOCKET_IFNAME": "lo",
                "NCCL_IB_DISABLE": "1",
                "NCCL_DEBUG": "WARN",
                "OMP_NUM_THREADS": "1",
                "LD_LIBRARY_PATH": f"{NCCL_FOLDER}:{os.environ.get('LD_LIBRARY_PATH', '')}",
                "LD_PRELOAD": str(BUILD / "lib/libhangar.so"),
                "HANGAR_VERIFY": "1",
                "HANGAR_DIR": str(folder / "dumps"),
                "HANGAR_RING_DIR": str(folder),
                "HANGAR_BACKEND": str(FLIPPING) if flip else "nccl",
            }
            if flip and rank == 1:
                environment["FLIP"] = flip
            own = command(rank) if callable(command) else command
            with (folder / f"log{rank}").open("w") as log:
                self.ranks.append(
                    subprocess.Popen(own, env=environment, cwd=folder, stdout=log, stderr=log)
                )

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


@unittest.skipUnless(NCCL_FOLDER, "needs an NVIDIA GPU and PyTorch")
class OnGpu(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp(prefix="verify-", dir=os.environ.get("GPU_TEST_OUTPUT")))
        if "GPU_TEST_OUTPUT" not in os.environ:
            cls.addClassCleanup(shutil.rmtree, folder)
        began = time.monotonic()
        cls.jobs = {name: Job(folder.resolve() / name, *job) for name, job in JOBS.items()}
        running = list(cls.jobs.values())
        while running and time.monotonic() < began + LIMIT_S:
            time.sleep(0.1)
            for job in running:
                job.took_s = round(time.monotonic() - began, 1)
            running = [job for job in running if job.is_running()]
        for job in cls.jobs.values():
            job.end()

    def report_of(self, name: str, verdict: str, culprits: list[int]) -> dict:
        self.job = job = self.jobs[name]
        self.story = job.story()
        self.assertEqual({rank.returncode for rank in job.ranks}, {0}, self.story)
        self.assertRegex(self.story, "library .*nvidia/nccl")
        report = json.loads(job.hangar("analyze", "--json", job.folder / "dumps"))
        print(f"\n{name}: {job.took_s} s", report["ruled_out"], report["notes"], file=sys.stderr)
        self.assertEqual((report["verdict"], report["culprits"]), (verdict, culprits), self.story)
        return report

    def assert_healthy(self, name: str, counts: str, captures: bool):
        self.report_of(name, "healthy", [])
        for rank, shown in zip(range(len(self.job.ranks)), self.job.shown(), strict=True):
            self.assertRegex(shown, counts, self.story)
            told = ["captured in CUDA graphs" in line for line in self.job.warnings(rank)]
            self.assertEqual(told, [True] * captures, self.story)

    def assert_caught(self, name: str, element: int):
        (wrong,) = self.report_of(name, "corruption", [1])["findings"][0]["wrong_results"]
        print(wrong, file=sys.stderr)
        found = wrong["op"], wrong["seq"], wrong["element"], wrong["elements"]
        self.assertEqual(found, ("AllReduce", 2, element, 1), self.story)

    def test_every_operation_type_and_reduction_passes(self):
        self.assert_healthy("every_operation", " 336 compared, 0 wrong, 0 skipped", False)

    def test_large_buffers_streams_graphs_and_other_communicators(self):
        # A non-blocking communicator's first call may take too long to connect.
        self.assert_healthy(
            "streams", " (9 compared, 0 wrong, 0|8 compared, 0 wrong, 1) skipped", True
        )

    def test_the_host_does_not_wait_for_its_stream(self):
        self.assert_healthy("running_ahead", " 4 compared, 0 wrong, 0 skipped", False)

    def test_a_flipped_bit_is_caught(self):
        self.assert_caught("flip", 7)

    def test_training_passes(self):
        self.assert_healthy("torch", r" \d\d+ compared, 0 wrong, 0 skipped", True)

    def test_a_flipped_bit_is_caught_under_pytorch(self):
        self.assert_caught("torch_flip", 99999)
