"""The jobs that `hangar run --kill-after` must leave running."""

from jobs import HANGAR, repeat
from launched import ENDED_HANG, LaunchedTest, hang_of, pause_of, verdicts


class Spares(LaunchedTest):
    def outlast_a_hang(self, *runs):
        """A job that really hangs, and starts later, shows that their time would have run out."""
        options = "--dir", "other-dumps", "--kill-after", "4s"
        self.wait_for_end(self.run_job(2, hang_of(0, init="init id=other"), *options))
        self.assertEqual({run.status for run in runs}, {None}, runs[0].errors)
        self.assertNotIn("being ended", "".join(run.errors for run in runs))

    def test_a_job_that_recovers_and_then_idles(self):
        runs = self.run_each_rank(3, pause_of(1), "--kill-after", "3s")
        self.wait_for_verdict("host_stall", *runs)
        self.mark("go")
        self.outlast_a_hang(*runs)
        self.mark("stop")
        self.wait_for_success(*runs)

    def test_a_job_whose_slow_rank_keeps_passing_the_timeout(self):
        def script(rank):
            return ["init", *repeat(None, f"sleep ms={1000 * (rank == 1)}", "all_reduce")]

        job = self.run_job(2, script, "--kill-after", "3s")
        self.wait_until(lambda: verdicts(job), "a verdict")
        self.outlast_a_hang(job)

    def test_a_job_that_idles_after_a_mismatch_that_completed(self):
        def script(rank):
            return ["init", f"all_reduce reduction={int(rank == 1)}", "hang"]

        job = self.run_job(3, script, "--kill-after", "1ms", HANGAR_STRICT=0)
        self.wait_for_verdict("mismatch", job)
        self.outlast_a_hang(job)

    def test_a_job_that_moves_beside_one_stuck_operation(self):
        def script(rank):
            listen = ["thread", "recv comm=1 peer=1", "end"] if rank == 0 else []
            return ["init", "split", *listen, *repeat(None, "all_reduce", "sleep ms=20")]

        job = self.run_job(2, script, "--kill-after", "2s")
        self.wait_until(self.dumps, "the alarm")
        self.outlast_a_hang(job)

    def test_a_script_that_has_killed_its_hung_job_elsewhere_and_gone_on(self):
        launcher = self.launcher(2, self.rank_program(2, hang_of(1)))
        script = self.program(
            f"HANGAR_RING_DIR=elsewhere {launcher} &",
            "until [ -e go ]; do sleep 0.02; done",
            "kill -9 $!",  # its ranks die with it, and leave their last dumps as they were
            "exec sleep 600",
        )
        job = self.start(HANGAR, "run", "--timeout", "2s", "--kill-after", "3s", script)
        self.wait_for_verdict("host_stall", job)
        self.mark("go")
        self.outlast_a_hang(job)
        self.assertEqual({dump["process"]["fate"] for dump in self.dumps()}, {"running"})

    def test_a_job_whose_dumps_cannot_be_written(self):
        self.dump_folder.touch()
        job = self.run_job(2, hang_of(1), "--kill-after", "1ms")
        self.wait_until(lambda: "The rings are kept" in job.errors, "the warning")
        self.outlast_a_hang(job)
        self.dump_folder.unlink()
        self.assertEqual(self.wait_for_end(job), [ENDED_HANG])
        self.assert_verdict("host_stall", [1])
