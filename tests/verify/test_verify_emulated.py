"""Verification's GPU path, on the reference backend with its kernels run on CPU threads."""

import tempfile
import unittest
from pathlib import Path

import gpu_jobs
from gpu_jobs import ALONGSIDE, BUILD, CROSSING, run_together

DRIVER = BUILD / "tests/lib/emulated_gpu"
VARIABLES = {"LD_LIBRARY_PATH": str(DRIVER), "CUDA_VISIBLE_DEVICES": "0", "HANGAR_TIMEOUT": "1h"}
LIMIT_S = 240  # only a failing test waits this long


@unittest.skipUnless(DRIVER.exists(), "the emulated GPU needs a C++ compiler")
class Emulated(gpu_jobs.Expectations, unittest.TestCase):
    library = "hangar/libnccl"

    def ended_job(self, name: str) -> gpu_jobs.Job:
        scratch = tempfile.TemporaryDirectory(prefix="hangar-test-")
        self.addCleanup(scratch.cleanup)
        plans = {name: (ALONGSIDE | CROSSING)[name]}
        queues = {"EMULATED_GPU_ONE_QUEUE": "1"} if name in CROSSING else {}
        return run_together(Path(scratch.name), plans, VARIABLES | queues, LIMIT_S)[name]
