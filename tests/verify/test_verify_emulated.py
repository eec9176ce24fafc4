"""Verification's GPU path, on the reference backend with its kernels run on CPU threads."""

import tempfile
import unittest
from pathlib import Path

import gpu_jobs
from gpu_jobs import ALONGSIDE, BUILD, CROSSING, SETTLE, START, Plan, ahead_of_peer, run_together

DRIVER = BUILD / "tests/lib/emulated_gpu"
VARIABLES = {"LD_LIBRARY_PATH": str(DRIVER), "CUDA_VISIBLE_DEVICES": "0", "HANGAR_TIMEOUT": "1h"}
LIMIT_S = 240  # only a failing test waits this long


def large_message(rank: int) -> list:
    """Its receiver has no input, and more to pin for the output than one slab."""
    call = f"call op={'Send' if rank else 'Recv'} peer={1 - rank} count=4500000 at=0"
    return [*START, *ahead_of_peer(rank, [call]), *SETTLE, "destroy"]


def after_reset(rank: int) -> list:
    """Rank 0 could not run ahead if its copies went to memory that is no longer pinned."""
    before = [*START, "call", *SETTLE, "destroy", "reset_gpu", "init id=other"]
    return [*before, *gpu_jobs.ahead_of_peer(rank, ["call stale=1"]), *SETTLE, "destroy"]


PLANS = ALONGSIDE | CROSSING
PLANS["reset"] = Plan(2, after_reset)
PLANS["pinning"] = Plan(2, large_message, variables={"EMULATED_GPU_PINNING_WAITS": "1"})


@unittest.skipUnless(DRIVER.exists(), "the emulated GPU needs a C++ compiler")
class Emulated(gpu_jobs.Expectations, unittest.TestCase):
    library = "hangar/libnccl"

    def ended_job(self, name: str) -> gpu_jobs.Job:
        scratch = tempfile.TemporaryDirectory(prefix="hangar-test-")
        self.addCleanup(scratch.cleanup)
        plans = {name: PLANS[name]}
        queues = {"EMULATED_GPU_ONE_QUEUE": "1"} if name in CROSSING else {}
        return run_together(Path(scratch.name), plans, VARIABLES | queues, LIMIT_S)[name]

    def test_memory_is_pinned_again_after_a_reset(self):
        self.assertEqual(self.healthy_counts("reset"), [(2, 0)] * 2, self.story)

    def test_memory_is_pinned_before_the_launch(self):
        self.assertEqual(self.healthy_counts("pinning"), [(1, 0), (0, 0)], self.story)
