"""How the options of `hangar analyze` combine, and how its files are written."""

import json
import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evidence import FIXTURES, PictureTest

JOB = FIXTURES / "stuck_compute_kernel"


class Outputs(PictureTest):
    def assert_refused(self, reason, *arguments, **options):
        result = self.hangar("analyze", *arguments, **options)
        self.assertEqual(result.returncode, 2, result.stderr)
        self.assertRegex(result.stderr, reason)
        return result

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def test_files_are_private_and_the_verdict_is_still_printed(self):
        (self.folder / "page").write_text("an earlier page")
        result = self.hangar("analyze", JOB, "--html", "page", "--trace", "trace", umask=0)
        self.assertEqual((result.returncode, result.stdout), (1, self.analyze(JOB).stdout))
        self.assertEqual(self.files(), ["page", "trace"])
        for name, flag in ("page", "--html"), ("trace", "--trace"):
            self.assertEqual(stat.S_IMODE((self.folder / name).stat().st_mode), 0o600)
            self.assertEqual((self.folder / name).read_text(), self.analyze(JOB, flag, "-").stdout)

    def test_files_go_with_json_and_with_bad_hosts(self):
        report = json.loads(self.analyze(JOB, "--json", "--html", "page").stdout)
        self.assertEqual(report["verdict"], "gpu_stall")
        self.assertEqual(self.analyze(JOB, "--bad-hosts", "--trace", "trace").stdout, "vm\n")
        self.assertEqual(self.files(), ["page", "trace"])

    def test_options_that_clash_are_refused(self):
        self.assert_refused("as bad_hosts", JOB, "--json", "--bad-hosts")
        self.assert_refused("only one of", JOB, "--json", "--html", "-")
        self.assert_refused("only one of", JOB, "--trace", "-", "--html", "-")
        self.assert_refused("the same file", JOB, "--trace", "both", "--html", "both")
        self.assert_refused("--ranks applies to", JOB, "--ranks", "1")
        for ranks in "one", "3-1", "1,", "-1", "0-3/0", "1-2-3", "99999999999":
            self.assert_refused("--ranks is", JOB, "--trace", "trace", f"--ranks={ranks}")
        self.assert_refused("rank 4, but the job's last is 3", JOB, "--trace", "trace", "--ranks=4")
        self.assertEqual(self.files(), [])

    def test_a_place_that_cannot_be_written_is_named(self):
        (self.folder / "link").symlink_to("target")
        self.assert_refused("no/page: No such file or directory", JOB, "--html", "no/page")
        self.assert_refused("it is a folder", JOB, "--html", ".")
        self.assert_refused("it is a symbolic link", JOB, "--html", "link")
        self.assertEqual(self.files(), ["link"])

    def test_evidence_is_never_replaced(self):
        dumps = sorted(self.copy(JOB).iterdir())
        before = dumps[0].read_bytes()
        self.assert_refused("it holds evidence", "--html", *dumps)
        self.assertEqual(dumps[0].read_bytes(), before)

    def test_pictures_among_the_dumps_are_not_taken_for_evidence(self):
        job = self.copy(JOB)
        before = self.report(job)
        for _ in range(2):
            self.analyze(job, "--html", job / "hang.html", "--trace", job / "hang.json")
        self.assertEqual(self.report(job), before)

    def test_a_failed_write_keeps_the_earlier_file(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

        (self.folder / "page").write_text("an earlier page")
        result = self.assert_refused(
            "cannot write page: File too large", JOB, "--html", "page", preexec_fn=limit_file_size
        )
        self.assertIn("never reached", result.stdout)
        self.assertEqual(self.files(), ["page"])
        self.assertEqual((self.folder / "page").read_text(), "an earlier page")

    def test_a_full_standard_output_is_an_error(self):
        with Path("/dev/full").open("w") as full:
            for flags in [], ["--json"], ["--bad-hosts"], ["--html", "-"]:
                self.assert_refused("standard output: No space left", JOB, *flags, stdout=full)

    def test_a_pipe_is_written_to_and_stays_a_pipe(self):
        pipe = self.folder / "pipe"
        os.mkfifo(pipe)
        held = os.open(pipe, os.O_RDWR)  # so that the reader ends even if nobody writes
        with pipe.open() as source, ThreadPoolExecutor() as pool:
            text = pool.submit(source.read)
            try:
                self.analyze(JOB, "--trace", pipe)
            finally:
                os.close(held)
            self.assertIn("traceEvents", json.loads(text.result()))
        self.assertTrue(pipe.is_fifo())
