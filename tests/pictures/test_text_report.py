"""The text report in a terminal: its colours, and that it fits."""

import contextlib
import fcntl
import os
import pty
import struct
import termios

from evidence import FIXTURES, SCENARIOS, PictureTest


class TextReport(PictureTest):
    def in_terminal(self, evidence, columns=120, **variables) -> str:
        ours, its = pty.openpty()
        fcntl.ioctl(its, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        self.hangar("analyze", evidence, stdout=its, env={"TERM": "xterm"} | variables)
        os.close(its)
        text = b""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 65536):
                text += more
        os.close(ours)
        return text.decode().replace("\r\n", "\n")

    def assert_fits(self, text: str, columns=100):
        self.assertLessEqual(text.count("\n"), 50, text)
        self.assertLessEqual(max(map(len, text.splitlines())), columns, text)
        self.assertIn("  evidence ", text)

    def test_colour_is_for_terminals_that_want_it(self):
        job = FIXTURES / "killed"
        plain = self.analyze(job).stdout
        self.assertNotIn("\033", plain)
        self.assertIn("\033[1;31mHANG", self.in_terminal(job))
        self.assertIn("\033[1;31mHANG", self.in_terminal(job, NO_COLOR=""))
        self.assertEqual(self.in_terminal(job, NO_COLOR="1"), plain)
        self.assertEqual(self.in_terminal(job, TERM="dumb"), plain)

    def test_every_recorded_fault_fits_even_a_narrow_terminal(self):
        for scenario in SCENARIOS:
            with self.subTest(scenario.name):
                self.assert_fits(self.in_terminal(scenario, 72, NO_COLOR="1"), 72)

    def test_many_findings_and_many_problems_fit(self):
        job = self.generate(512, "mismatch", 3, on="tensor", every=64)
        for number in range(100):
            (job / f"{'long' * 50}{number}.json.zst").write_text("damaged")
        self.assertGreater(len(self.report(job)["findings"]), 4)
        text = self.analyze(job).stdout
        self.assert_fits(text)
        self.assertRegex(text, r"(?s)  next .*further findings are in --json.*further notes are in")
