"""A program built for NVIDIA's library runs on the reference backend."""

import os
import subprocess
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD_DIR"])
CALLER = BUILD / "tests/bin/nvidia_caller"


@unittest.skipUnless(CALLER.exists(), "NVIDIA's nccl.h and libnccl were not found")
class DropIn(unittest.TestCase):
    def test_runs_with_only_the_library_path_changed(self):
        settings = {"LD_LIBRARY_PATH": str(BUILD / "lib/hangar"), "NCCL_SOCKET_IFNAME": "lo"}
        job = subprocess.run(
            [CALLER], env=os.environ | settings, capture_output=True, text=True, timeout=120
        )
        self.assertEqual(job.returncode, 0, job.stderr)
        self.assertEqual(
            sorted(job.stdout.splitlines()),
            [
                "rank 0: average 2, previous 3",
                "rank 1: average 2, previous 1",
                "rank 2: average 2, previous 2",
            ],
        )
