"""Verdicts on jobs whose ranks are all alive and agree."""

import shutil

from formats import rows
from jobs import NEVER, JobTest, repeat

LARGE = 1 << 20  # elements: more than a send can leave with its peer unreceived


class Healthy(JobTest):
    def test_a_job_that_finishes(self):
        script = ["init", *repeat(5, "all_reduce", "all_gather"), "finalize", "destroy"]
        self.launch(4, script, HANGAR_TIMEOUT=NEVER)
        self.wait_for_success()
        report = self.assert_verdict("healthy", [])
        self.assertEqual((report["ranks"], report["ranks_with_evidence"]), (4, 4))
        self.assertEqual([rank.output + rank.errors for rank in self.ranks], [""] * 4)
        self.assertEqual(self.rings(), [])

    def test_a_job_that_is_idle(self):
        self.launch(3, ["init", "all_reduce", "hang"])
        self.assert_stall("healthy", [])

    def test_a_job_that_is_dumped_at_full_speed(self):
        steps = repeat(None, "all_reduce", "reduce_loss", "broadcast root=1")
        self.launch(
            3,
            lambda rank: ["init", "all_reduce", f"mark name=running{rank}", *steps],
            HANGAR_TIMEOUT=NEVER,
            HANGAR_HISTORY=256,
            HANGAR_PROXY=0,
        )
        for rank in range(3):
            self.wait_for_mark(f"running{rank}")
        for _ in range(3):
            self.assertEqual(self.hangar("dump").status, 0)
            self.assert_verdict("healthy", [])

    def test_a_stall_that_recovers(self):
        self.launch_faulty(
            3,
            1,
            ["await name=go", *repeat(None, "all_reduce", "sleep ms=20")],
            repeat(None, "all_reduce", "sleep ms=20"),
        )
        self.assert_stall("host_stall", [1])
        self.mark("go")

        def withdrawn():
            return all(self.dump_of(rank)["trigger"] == "recovery" for rank in self.ranks)

        self.wait_until(withdrawn, "the alarms to be withdrawn")
        self.assert_verdict("healthy", [])


class HostStall(JobTest):
    def check(self, size, culprit):
        self.launch_faulty(size, culprit, ["hang"])
        report = self.assert_stall("host_stall", [culprit])
        (finding,) = report["findings"]
        self.assertEqual(finding["victims"], [rank for rank in range(size) if rank != culprit])
        self.assertEqual(
            (finding["operation"]["op"], finding["operation"]["seq"]), ("AllReduce", 4)
        )
        self.assertEqual(finding["confidence"], "high")
        self.assert_says(report, "load_next_batch")

    def test_first_of_two(self):
        self.check(2, 0)

    def test_last_of_five(self):
        self.check(5, 4)

    def test_inside_an_open_group(self):
        self.launch_faulty(3, 1, ["group_start", "all_reduce", "hang"])
        self.assert_stall("host_stall", [1])

    def test_in_a_pipeline(self):
        def script(rank):
            receive = [f"recv peer={rank - 1}"] if rank else []
            send = [f"send peer={rank + 1}"] if rank < 3 else []
            return ["init", *repeat(2 if rank == 1 else 3, *receive, *send), "hang"]

        self.launch(4, script)
        report = self.assert_stall("host_stall", [1])
        self.assertEqual(report["findings"][0]["victims"], [2, 3])

    def test_on_two_ranks(self):
        self.launch(5, lambda r: ["init", *repeat(2 if r in (1, 3) else 3, "all_reduce"), "hang"])
        self.assert_stall("host_stall", [1, 3])


class Deadlock(JobTest):
    def test_communicators_used_in_another_order(self):
        def script(rank):
            step = ["all_reduce", "reduce_loss comm=1"]
            return ["init", "split", *step, *(reversed(step) if rank == 2 else step), "hang"]

        self.launch(4, script)
        self.assert_stall("deadlock", [2])

    def test_both_sending(self):
        def script(rank):
            swap = [f"{verb} peer={3 - rank} count={LARGE}" for verb in ("send", "recv")]
            return ["init", "all_reduce", *(swap if rank in (1, 2) else []), "all_reduce"]

        self.launch(4, script)
        self.assert_stall("deadlock", [1, 2])

    def test_all_receiving(self):
        self.launch(3, lambda rank: ["init", "all_reduce", f"recv peer={(rank + 1) % 3}"])
        self.assert_stall("deadlock", [0, 1, 2])


class Lifecycle(JobTest):
    def test_a_rank_that_never_joins_init(self):
        self.launch(4, lambda rank: ["version", "hang" if rank == 2 else "init"])
        self.assert_says(self.assert_stall("init_stall", [2]), "load_next_batch")

    def test_a_rank_that_never_joins_a_nonblocking_init(self):
        self.launch(3, lambda rank: ["version", "hang" if rank == 1 else "init blocking=0"])
        self.assert_stall("init_stall", [1])

    def test_a_rank_that_never_calls_nccl(self):
        ranks = self.launch(4, lambda rank: ["hang" if rank == 3 else "init"])
        self.wait_for_stall(*ranks[:3])
        self.assert_verdict("init_stall", [3])

    def test_a_rank_that_never_joins_a_split(self):
        self.launch_faulty(4, 0, ["hang"], ["split"])
        self.assert_stall("init_stall", [0])

    def test_a_rank_that_never_finalizes(self):
        self.launch_faulty(3, 2, ["hang"], ["finalize"])
        self.assert_stall("teardown_stall", [2])


class Straggler(JobTest):
    def test_a_rank_that_is_always_late(self):
        def script(rank):
            return ["init", *repeat(12, f"sleep ms={150 if rank == 2 else 0}", "all_reduce")]

        self.launch(3, script, HANGAR_TIMEOUT=NEVER)
        self.wait_for_success()
        self.assert_verdict("straggler", [2])

    def test_one_long_pause_is_none(self):
        def script(rank):
            pause = f"sleep ms={500 if rank == 1 else 0}"
            return ["init", *repeat(6, "all_reduce"), pause, *repeat(6, "all_reduce")]

        self.launch(3, script, HANGAR_TIMEOUT=NEVER)
        self.wait_for_success()
        self.assert_verdict("healthy", [])


class Evidence(JobTest):
    def test_a_rank_whose_dump_is_lost_is_missing(self):
        ranks = self.launch_faulty(4, 1, ["hang"])
        self.wait_for_stall()
        kept = shutil.copytree(self.dump_folder, self.folder / "kept")
        (kept / self.path_of(ranks[1]).name).unlink()
        report = self.assert_verdict("missing", [1], kept)
        self.assertEqual((report["ranks"], report["ranks_with_evidence"]), (4, 3))

    def test_a_victim_whose_dump_is_lost_is_not_blamed(self):
        ranks = self.launch_faulty(4, 1, ["hang"])
        self.wait_for_stall()
        self.assert_verdict("host_stall", [1], *(self.path_of(ranks[r]) for r in (0, 1, 3)))

    def test_one_victim_alone_is_inconclusive(self):
        ranks = self.launch_faulty(4, 1, ["hang"])
        self.wait_for_stall()
        report = self.assert_verdict("inconclusive", [], self.path_of(ranks[3]))
        self.assertTrue(report["findings"][0]["action"])

    def test_two_attempts_in_one_folder(self):
        for culprit in (0, 2):
            self.launch_faulty(3, culprit, ["hang"])
            self.wait_for_stall()
            for rank in self.ranks:
                rank.reap()
            self.assertEqual(self.hangar("dump").status, 0)
        latest = self.assert_verdict("host_stall", [2])
        self.assertEqual((latest["attempt"], latest["attempts"]), (2, 2))
        self.assert_verdict("host_stall", [0], self.dump_folder, "--attempt", 1)
        self.assertEqual(self.hangar("analyze", self.dump_folder, "--attempt", 3).status, 2)

    def test_a_wrapped_ring_keeps_its_counts(self):
        self.launch(
            3,
            lambda rank: ["init", *repeat(200 if rank == 0 else 201, "all_reduce"), "hang"],
            HANGAR_HISTORY=64,
            HANGAR_PROXY=0,
        )
        report = self.assert_stall("host_stall", [0])
        self.assertEqual(report["findings"][0]["operation"]["seq"], 201)
        history = rows(self.dump_of(self.ranks[1]))
        self.assertEqual([op["seq"] for op in history], list(range(138, 202)))
