"""CI's check that no test was skipped, on the results of a real CTest run."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

CHECK = Path(__file__).parents[2] / "scripts/check_skips.py"
RUNNER = Path(__file__).parents[1] / "support/run_tests.py"
SUITES = {
    "whole": "def test(self): pass",
    "partial": "def test(self): pass\n def test_more(self): self.skipTest('no browser')",
    "excused": "def test(self): self.skipTest('ray is not installed')",
    "reasoned": 'def test(self): pass\n def test_more(self): self.skipTest("can\'t fly: no wings")',
    "half_excused": "def test(self): self.skipTest('ray is not installed')\n"
    " def test_more(self): self.skipTest('xray is not installed')",
}


class Skips(unittest.TestCase):
    def test_whole_partial_and_absent_suites(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        build = Path(scratch.name)
        commands = {name: f"{sys.executable} -B -m unittest -v suite" for name in SUITES}
        commands["excused"] = f"{sys.executable} -B {RUNNER} suite.py"
        commands["skipped"] = 'sh -c "exit 77"'
        (build / "CTestTestfile.cmake").write_text(f"subdirs({' '.join(commands)})\n")
        for name, command in commands.items():
            (build / name).mkdir()
            (build / name / "CTestTestfile.cmake").write_text(
                f"add_test({name} {command})\n"
                f"set_tests_properties({name} PROPERTIES SKIP_RETURN_CODE 77)\n"
            )
        for name, tests in SUITES.items():
            source = f"import unittest\nclass Suite(unittest.TestCase):\n {tests}\n"
            (build / name / "suite.py").write_text(source)
        results = build / "results.xml"
        subprocess.check_output(["ctest", "--test-dir", build, "--output-junit", results])

        for folder, complaint in (
            ("whole", ""),
            ("partial", "no browser"),
            ("excused", ""),
            ("reasoned", ""),
            ("half_excused", "xray is not installed"),
            ("skipped", "it was skipped"),
            ("absent", "it has no test"),
        ):
            check = [sys.executable, CHECK, build, results, folder, "--without", "ray"]
            check += ["--excuse", "can't fly", "browser"]
            result = subprocess.run(check, text=True, capture_output=True)
            self.assertEqual(result.returncode, bool(complaint), result.stderr)
            self.assertIn(complaint, result.stderr)
