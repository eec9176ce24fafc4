"""Jobs under HANGAR_VERIFY, on a backend that can be told to flip a bit."""

from jobs import BUILD, NEVER, PROGRAMS, JobTest

VERIFIED_RANK = PROGRAMS / "verified_rank"
FLIPPING = BUILD / "tests/lib/libflipping_backend.so"
SIGN, TOP_OF_EXPONENT = 0, 1


def flip(culprit: int, call: int, element: int = 7, bit: int = TOP_OF_EXPONENT):
    """A value for FLIP. Calls count from 1, and 0 is all of them."""
    return lambda rank: f"{call} {element} {bit}" if rank == culprit else None


def group(*steps: str) -> list[str]:
    return ["open_group", *steps, "launch_group"]


class VerifyTest(JobTest):
    def setUp(self):
        super().setUp()
        self.environment |= {
            "HANGAR_VERIFY": 1,
            "HANGAR_TIMEOUT": NEVER,
            "HANGAR_BACKEND": FLIPPING,
        }

    def launch(self, size, script, program=VERIFIED_RANK, **variables):
        return super().launch(size, script, program, **variables)

    def run_job(self, size, script, **variables):
        for old in self.dump_folder.glob("*"):
            old.unlink()
        self.launch(size, script, **variables)
        self.wait_for_success()

    def counts(self, name: str) -> list[int]:
        return [self.dump_of(rank)["verification"].get(name, 0) for rank in self.ranks]

    def assert_clean(self, compared: int | list[int], skipped: int = 0, warning: str = ""):
        """Every rank gave that one warning, or none."""
        size = len(self.ranks)
        for rank in self.ranks:
            self.assertRegex(rank.errors, rf"\Ahangar: .*{warning}.*\n\Z" if warning else r"\A\Z")
        self.assertEqual(self.counts("wrong"), [0] * size)
        self.assertEqual(self.counts("skipped"), [skipped] * size)
        expected = compared if isinstance(compared, list) else [compared] * size
        self.assertEqual(self.counts("compared"), expected)
        return self.assert_verdict("healthy", [])

    def assert_caught(self, culprit: int, op: str, seq: int, element: int = 7) -> dict:
        report = self.assert_verdict("corruption", [culprit])
        (wrong,) = report["findings"][0]["wrong_results"]
        found = wrong["rank"], wrong["op"], wrong["seq"], wrong["element"], wrong["elements"]
        self.assertEqual(found, (culprit, op, seq, element, 1))
        return report
