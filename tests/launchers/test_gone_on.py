"""A script has killed its hung job and gone on, and `hangar run --kill-after` must let it.

Ranks on other nodes die with their launcher, and leave their last dumps as they were.
"""

import os
import shutil
import unittest

from jobs import HANGAR
from launched import SIDE_JOB, LaunchedTest, hang_of, verdicts


class GoneOn(LaunchedTest):
    def check(self, launch: str, fates: set[str], *afterwards):
        os.mkfifo(self.folder / "go")  # so that the script waits without a process that ends
        script = self.program(
            f"{launch} &", "read word < go", "kill -9 $!", *afterwards, "exec sleep 600"
        )
        job = self.start(HANGAR, "run", "--timeout", "2s", "--kill-after", "3s", script)
        self.wait_for_verdict("host_stall", job)
        (self.folder / "go").write_text("\n")
        self.wait_until(
            lambda: {dump["process"]["fate"] for dump in self.dumps()} == fates, "the last dumps"
        )
        self.outlast_a_hang(job)
        return job

    def elsewhere(self, prefix="") -> str:
        launcher = self.launcher(2, self.rank_program(2, hang_of(1)))
        return f"HANGAR_RING_DIR=elsewhere {prefix} {launcher}"

    def test_all_ranks_elsewhere(self):
        self.check(self.elsewhere(), {"running"})

    @unittest.skipUnless(shutil.which("setpriv"), "setpriv is not installed")
    def test_a_launcher_in_a_session_of_its_own(self):
        self.check(self.elsewhere("setsid setpriv --pdeathsig KILL"), {"running"})

    def test_the_rank_that_dumped_last_was_on_this_node(self):
        rank = self.rank_program(2, hang_of(1))
        launcher = self.program(
            "export WORLD_SIZE=2 LOCAL_WORLD_SIZE=1",
            f"RANK=0 HANGAR_RING_DIR=elsewhere {rank} &",
            f"RANK=1 HANGAR_TIMEOUT=2.3s {rank} &",
            "wait",
        )
        self.check(str(launcher), {"running", "dead"})

    def test_a_later_attempt_does_not_revive_the_old_alarm(self):
        job = self.check(self.elsewhere(), {"running", "exited"}, SIDE_JOB)
        self.assertEqual(verdicts(job), ["host_stall"])
