"""Each example builds and runs by the commands in its own header, and gets its verdict."""

import re
import shlex
import signal
from pathlib import Path

from jobs import BUILD, TIMEOUT_S, JobTest

SOURCE = Path(__file__).parents[2]


class Examples(JobTest):
    def check(self, name, verdict, culprits):
        for link, target in ("abi", SOURCE / "abi"), ("examples", SOURCE / "examples"):
            (self.folder / link).symlink_to(target)
        (self.folder / "build").symlink_to(BUILD)
        header = (SOURCE / "examples" / f"{name}.c").read_text()
        build, run = map(shlex.split, re.findall(r"^//   (.*)$", header, re.MULTILINE))
        self.wait_for_success(self.start(*build))
        run[run.index("--timeout") + 1] = TIMEOUT_S
        job = self.start(*run)
        self.wait_until(lambda: verdict in job.errors, "the verdict")
        self.assert_verdict(verdict, culprits)
        job.send(signal.SIGTERM)
        self.wait_for_end(job)

    def test_stalled_loader(self):
        self.check("stalled_loader", "host_stall", [2])

    def test_skipped_collective(self):
        self.check("skipped_collective", "mismatch", [1])

    def test_both_sending(self):
        self.check("both_sending", "deadlock", [0, 1])
