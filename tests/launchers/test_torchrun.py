"""Elastic restarts, under torchrun and under a script that sets the same variables.

HANGAR_TEST_TORCHRUN names another torchrun than the one on the path.
"""

import json
import os
import signal

from jobs import HANGAR, PRELOAD
from launched import LaunchedTest, hang_of, verdicts
from nodes import ClusterTest

TORCHRUN = os.environ.get("HANGAR_TEST_TORCHRUN", "torchrun")


class Restarts:
    """Rank 1 hangs and is killed. After the restart, rank `second` hangs."""

    def worker(self, second: int):
        first = self.rank_program(3, hang_of(1, init="init id=first"))
        again = self.rank_program(3, hang_of(second, init="init id=second"))
        return self.program(
            f'[ "$TORCHELASTIC_RESTART_COUNT" = 0 ] && exec {first}', f"exec {again}"
        )

    def kill_rank_1(self):
        """Not at the very timeout, when it is a close call whether it died or stalled."""

        def long_idle():
            (process,) = [d["process"] for d in self.dumps() if d["process"]["rank"] == 1]
            idle_us = process["heartbeat_us"] - process["progress_us"]
            return idle_us > 2 * process["timeout_us"] and process["pid"]

        os.kill(self.wait_until(long_idle, "a second dump"), signal.SIGKILL)

    def check(self, job, second: int):
        def blamed():
            reports = map(json.loads, self.lines_of("reports"))
            return [(r["attempt"], r["culprits"]) for r in reports if r["verdict"] == "host_stall"]

        self.wait_until(blamed, "the first verdict")
        self.kill_rank_1()
        self.wait_until(lambda: len(blamed()) == 2, "the second verdict")
        self.stop(job)
        self.assertEqual(blamed(), [(1, [1]), (2, [second])])
        self.assertEqual(verdicts(job), ["host_stall"] * 2, job.errors)
        self.check_folder(second)

    def check_folder(self, second: int):
        report = self.assert_verdict("host_stall", [second])
        self.assertEqual((report["attempt"], report["attempts"]), (2, 2))
        self.assert_verdict("host_stall", [1], self.dump_folder, "--attempt", 1)

    def test_outside_the_same_hang_is_news_after_a_restart(self):
        run = [HANGAR, "run", "--on-hang", "cat >> reports", "--"]
        self.check(self.start_agent(run, [self.worker(1)]), 1)
        self.assertEqual(self.rings(), [])

    def test_inside(self):
        run = [HANGAR, "run", "--on-hang", "cat >> reports", "--"]
        self.check(self.start_agent([], [*run, self.worker(2)]), 2)

    def test_inside_a_hang_that_is_ended_brings_a_restart(self):
        job = self.start_agent([], [HANGAR, "run", "--kill-after", "1s", "--", self.worker(2)])
        self.wait_for_end(job)
        self.assertEqual(verdicts(job), ["host_stall"] * 2, job.errors)
        self.check_folder(2)

    def test_a_bare_preload(self):
        job = self.start_agent(["env", f"LD_PRELOAD={PRELOAD}"], [self.worker(0)])

        def blames(attempt, culprit):
            stalled = [dump for dump in self.dumps() if dump["trigger"] == "watchdog"]
            report = len(stalled) >= 3 and self.analyze()
            return report and (report["attempt"], report["culprits"]) == (attempt, [culprit])

        self.wait_until(lambda: blames(1, 1), "the first hang")
        self.kill_rank_1()
        self.wait_until(lambda: blames(2, 0), "the second hang")
        self.stop(job)
        self.check_folder(0)


class SameVariables(Restarts, LaunchedTest):
    def start_agent(self, outside, worker):
        agent = self.program(
            "export WORLD_SIZE=3 LOCAL_WORLD_SIZE=3 MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none",
            "trap 'kill $ranks; wait; exit 143' TERM",
            "for restart in 0 1; do",
            "  ranks=",
            "  for rank in 0 2 1; do",
            '    TORCHELASTIC_RESTART_COUNT=$restart RANK=$rank LOCAL_RANK=$rank "$@" &',
            '    ranks="$ranks $!"',
            "  done",
            "  wait $!",
            "  kill $ranks 2>/dev/null",
            "  wait",
            "done",
        )
        return self.start(*outside, agent, *worker)


class Torchrun(Restarts, ClusterTest):
    tools = (TORCHRUN,)

    def start_agent(self, outside, worker):
        options = "--nproc-per-node 3 --max-restarts 1 --master-addr 127.0.0.1 --no-python"
        command = [*self.on_head(), *outside, TORCHRUN, *options.split(), *worker]
        job = self.start(*command, NCCL_SOCKET_IFNAME="lo")
        self.addCleanup(lambda: job.status is None and self.stop(job))  # workers leave its group
        return job
