"""Verification's waits raise no alarm, and its descriptors leave the job room for its own."""

import os
import time

from jobs import HANGAR, repeat
from verified import VERIFIED_RANK, VerifyTest, flip

# Rank 1 never joins the shadow, so each of rank 0's waits lasts as long as it may.
LAUNCHER = """
    for rank in 0 1; do
        HANGAR_VERIFY=$((1 - rank)) RANK=$rank WORLD_SIZE=2 SCRIPT_RANK=$rank SCRIPT_SIZE=2 "$@" &
    done
    wait
"""
COMMS = range(4)


class Waits(VerifyTest):
    def assert_no_alarm(self, *script: str, **variables):
        """Without progress a wait could last 5 s, which would be a hang."""
        options = "--timeout", "4500ms", "--kill-after", "1ms"
        command = "sh", "-c", LAUNCHER, "sh", VERIFIED_RANK, *script
        run = self.start(HANGAR, "run", *options, "--", *command, HANGAR_TIMEOUT=None, **variables)
        self.wait_for_success(run)
        self.assertNotRegex(run.errors, "FAULT|HANG ")
        self.assert_verdict("healthy", [])

    def test_for_room(self):
        self.assert_no_alarm("init", *repeat(5, "call count=100000"), HANGAR_VERIFY_MEMORY=1)

    def test_in_a_destroy(self):
        self.assert_no_alarm("init", "call", "destroy", "init id=next", "call")

    def test_in_many_destroys_of_one_group(self):
        inits = [f"init comm={comm} id=id{comm}" for comm in COMMS]
        ends = ["group_start", *(f"destroy comm={comm}" for comm in COMMS), "group_end"]
        self.assert_no_alarm(*inits, *ends, "init id=next", "call")

    def test_a_dump_that_is_asked_for_meanwhile_blames_nobody(self):
        def script(rank):
            call = "call count=100000"
            return ["init", call, f"mark name=full{rank}", call, "destroy"]

        self.launch(2, script, HANGAR_VERIFY=lambda rank: 1 - rank, HANGAR_VERIFY_MEMORY=1)
        self.wait_for_mark("full0")
        time.sleep(2)  # a wait counts as stuck from 1 s on
        self.hangar("dump")
        self.assert_verdict("healthy", [])

    def test_an_exit_counts_as_progress_and_what_it_leaves_as_skipped(self):
        script = ["init", *repeat(3, "call")]
        self.run_job(2, script, HANGAR_VERIFY=lambda rank: 1 - rank, HANGAR_TIMEOUT=6)
        dump = self.dump_of(self.ranks[0])
        self.assertGreater(dump["process"]["progress_us"], dump["process"]["completed_us"])
        self.assertEqual(dump["verification"]["skipped"], 3)


class Descriptors(VerifyTest):
    def launch_limited(self, size, limit, script, **variables):
        """`limit` is a function of the rank."""

        def command(rank):
            steps = script(rank) if callable(script) else script
            return ["-c", f'ulimit -n {limit(rank)} && exec "$@"', "sh", VERIFIED_RANK, *steps]

        self.launch(size, command, "sh", **variables)

    def descriptors_of_idle_ranks(self, setting: int, limit: int, work: list[str]) -> list[int]:
        def script(rank):
            return ["on_error do=exit", *work, f"mark name={setting}up{rank}", "hang"]

        self.launch_limited(4, lambda rank: limit, script, HANGAR_VERIFY=setting)
        for rank in range(4):
            self.wait_for_mark(f"{setting}up{rank}")
        return [len(os.listdir(f"/proc/{rank.pid}/fd")) for rank in self.ranks]

    def test_a_job_near_its_limit_runs_on(self):
        script = ["on_error do=exit", "init", "call", "split into=1", "call comm=1"]
        script += ["split into=2", "call comm=2"]
        self.launch_limited(8, lambda rank: 56, script)
        self.wait_for_success()
        self.assert_clean(0, skipped=3, warning="Raise `ulimit -n`")

    def test_shadows_keep_to_a_quarter(self):
        work = ["init", "call op=AlltoAll"]
        for comm in range(1, 6):
            work += [f"split into={comm}", f"call op=AlltoAll comm={comm}"]
        plain = self.descriptors_of_idle_ranks(0, 80, work)
        self.descriptors_of_idle_ranks(1, 80, work)

        def extra():
            used = [len(os.listdir(f"/proc/{rank.pid}/fd")) for rank in self.ranks]
            return max(own - usual for own, usual in zip(used, plain, strict=True))

        self.wait_until(lambda: all(rank.errors for rank in self.ranks), "the warnings")
        self.wait_until(lambda: 0 < extra() <= 80 // 4, "the declined shadows to close")

    def test_all_decline_what_one_has_no_room_for(self):
        script = ["init", "call", "split into=1", "call comm=1", "call comm=1", "call"]
        self.launch_limited(3, lambda rank: 40 if rank == 1 else 400, script)
        self.wait_for_success()
        self.assert_clean(2, skipped=2, warning="Raise `ulimit -n`")

    def test_a_destroy_gives_them_back(self):
        script = [step for i in range(20) for step in (f"init id=id{i}", "call", "destroy")]
        self.launch_limited(2, lambda rank: 40, script, FLIP=flip(1, call=20))
        self.wait_for_success()
        self.assert_caught(1, "AllReduce", 1)

    def test_a_declined_shadow_leaves_nothing_open(self):
        """Each would otherwise cost the maker of its id a listener."""
        script = [step for i in range(40) for step in (f"init id=id{i}", "call", "destroy")]
        self.launch_limited(5, lambda rank: 36, ["on_error do=exit", *script])
        self.wait_for_success()
        self.assert_clean(0, skipped=40, warning="Raise `ulimit -n`")
