"""The reference backend's kernels on a real GPU, which all ranks share."""

import os
import shutil
import unittest

import suites


@unittest.skipUnless(suites.has_gpu(), "needs an NVIDIA GPU")
class Real(unittest.TestCase):
    # Ahead of any NCCL that the path already has.
    environment = {
        "LD_LIBRARY_PATH": f"{suites.BUILD}/lib/hangar:{os.getenv('LD_LIBRARY_PATH', '')}"
    }
    at_once = 3


class Results(Real, suites.Results):
    pass


class Routes(Real, suites.Routes):
    pass


class Ordering(Real, suites.Ordering):
    pass


class Faults(Real, suites.Faults):
    pass


class Endings(Real, suites.Endings):
    pass


class Recorded(Real, suites.Recorded):
    pass


@unittest.skipUnless(shutil.which("compute-sanitizer"), "needs compute-sanitizer")
class Sanitizer(Real, suites.Jobs):
    """Between them, the jobs run every kernel."""

    at_once = 4

    def assert_clean(self, tool, *jobs):
        wrapper = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=9"]
        for output in self.assert_pass(*jobs, wrapper=wrapper):
            self.assertRegex(output, r"SUMMARY: 0 (errors|hazards)")

    def test_it_sees_the_kernels_of_forked_ranks(self):
        _, output = self.outcome("1,1 replay_after_free", "compute-sanitizer")
        self.assertIn("Invalid __global__ read", output)
        self.assertIn("reference_packets", output)

    def test_memory(self):
        self.assert_clean(
            "memcheck",
            "3 every_type large_buffers messages graphs",
            "72 some_types",
            "17,16 some_types same_bits",
            "2,1 some_types large_buffers messages",
            "NCCL_P2P_DISABLE=1 1,1 some_types messages",
        )

    def test_races_barriers_and_unwritten_memory(self):
        for tool in "racecheck", "synccheck", "initcheck":
            with self.subTest(tool):
                self.assert_clean(tool, "9 some_types", "2,1 some_types same_bits messages")
