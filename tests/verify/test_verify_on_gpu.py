"""Verification of real NCCL, from C and under PyTorch. The ranks share one GPU.

The jobs run in two waves. The `python3` on the path must have PyTorch, whose NCCL they all use.
"""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import gpu_jobs
from gpu_jobs import ALONGSIDE, CAPTURED, CROSSING, Plan, run_together

PYTHON = shutil.which("python3")
TORCH_JOB = [PYTHON, Path(__file__).resolve().parent / "torch_job.py"]
LIMIT_S, CROSSING_LIMIT_S = 60, 30

UNDER_TORCH = {
    "torch": Plan(2, [*TORCH_JOB, "everything"]),
    "torch_flip": Plan(2, [*TORCH_JOB, "three_reductions"], "2 99999 1"),
}
WITHOUT_HANGAR = {
    f"plain_{name}": plan._replace(variables=plan.variables | {"LD_PRELOAD": ""})
    for name, plan in CROSSING.items()
}


def nccl_folder() -> str | None:
    probe = "import nvidia.nccl; print(*nvidia.nccl.__path__)"
    if not shutil.which("nvidia-smi"):
        return None
    found = subprocess.run([PYTHON, "-c", probe], capture_output=True, text=True).stdout.split()
    return f"{found[0]}/lib" if found else None


NCCL_FOLDER = nccl_folder()


@unittest.skipUnless(NCCL_FOLDER, "needs an NVIDIA GPU and PyTorch")
class OnGpu(gpu_jobs.Expectations, unittest.TestCase):
    library = "nvidia/nccl"

    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp(prefix="verify-", dir=os.environ.get("GPU_TEST_OUTPUT")))
        if "GPU_TEST_OUTPUT" not in os.environ:
            cls.addClassCleanup(shutil.rmtree, folder)
        variables = {
            "NCCL_IB_DISABLE": "1",
            "NCCL_DEBUG": "WARN",
            "OMP_NUM_THREADS": "1",
            "LD_LIBRARY_PATH": f"{NCCL_FOLDER}:{os.environ.get('LD_LIBRARY_PATH', '')}",
        }
        cls.jobs = run_together(folder, ALONGSIDE | UNDER_TORCH, variables, LIMIT_S)
        cls.jobs |= run_together(folder, CROSSING | WITHOUT_HANGAR, variables, CROSSING_LIMIT_S)

    def ended_job(self, name: str) -> gpu_jobs.Job:
        job, plain = self.jobs[name], self.jobs.get(f"plain_{name}")
        if plain and not job.has_succeeded() and -9 in {rank.returncode for rank in plain.ranks}:
            self.skipTest(f"it hangs without Hangar too: {plain.log(0)}{plain.log(1)}")
        return job

    def test_training_passes(self):
        for compared, skipped in self.healthy_counts("torch", CAPTURED):
            self.assertGreaterEqual(compared, 10, self.story)
            self.assertEqual(skipped, 1, self.story)

    def test_a_flipped_bit_is_caught_under_pytorch(self):
        self.assert_caught("torch_flip", 99999)
