"""`hangar analyze` shows progress on a terminal once it takes long, and only there."""

import os
import pty
import select
import subprocess

from files import FIXTURES, HANGAR, EvidenceTest

DUMPS = sorted((FIXTURES / "link_black_hole").iterdir())
ERASE_LINE = b"\r\x1b[K"


class Progress(EvidenceTest):
    def start(self, name, errors):
        """The last dump comes through a pipe, so reading takes as long as the test likes."""
        pipe = self.folder / name
        os.mkfifo(pipe)
        command = [HANGAR, "analyze", *DUMPS[:-1], pipe]
        environment = os.environ | {"TERM": "xterm"}
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=environment)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process, pipe

    def test_on_a_terminal_and_elsewhere(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        runs = [self.start("earlier", subprocess.PIPE), self.start("later", terminal)]
        shown = b""
        while shown.count(b"hangar: reading files: 3 of 4") < 3:
            self.assertTrue(select.select([screen], [], [], 60)[0], shown)
            shown += os.read(screen, 4096)
        for process, pipe in runs:
            pipe.write_bytes(DUMPS[-1].read_bytes())
            report, errors = process.communicate(timeout=60)
            self.assertIn(b"network_stall", report)
            self.assertFalse(errors)
        os.write(terminal, b"$")
        while not shown.endswith(b"$"):
            shown += os.read(screen, 4096)
        self.assertTrue(shown.endswith(ERASE_LINE + b"$"), shown)
