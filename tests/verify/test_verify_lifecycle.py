"""Shadows come and go with their communicators, unseen, and their failures cost the job nothing."""

import shutil
import sys
import unittest
from ctypes.util import find_library

from jobs import PRELOAD, SANITIZER, TIMEOUT_S, repeat, thread
from verified import VERIFIED_RANK, VerifyTest, flip, group

# What each of three ranks calls, and which of them has a wrong result beside that.
ODD_COLLECTIVE = [["call"], ["call of=int32"], ["call"]]
ODD_MESSAGE = [["call op=Send peer=1"], ["call op=Recv peer=0 of=int32"], []]
DISPUTES = [(ODD_COLLECTIVE, 2), *((ODD_MESSAGE, holder) for holder in range(3))]


class Creation(VerifyTest):
    def test_every_kind_of_init(self):
        for init in (
            ["init blocking=0"],
            ["init scalable=1"],
            ["group_start", "init", "init comm=1 id=other", "group_end"],
        ):
            with self.subTest(init):
                self.run_job(
                    3, [*init, "call", "call", "finalize", "destroy"], FLIP=flip(1, call=2)
                )
                self.assert_caught(1, "AllReduce", 2)

    def test_nccl_comm_blocking_is_the_jobs_alone(self):
        self.run_job(2, ["init blocking=0", "call"], NCCL_COMM_BLOCKING=0)
        self.assert_clean(1)

    def test_several_ranks_in_one_process(self):
        calls = group(*(f"call comm={rank}" for rank in range(3)))
        ends = ["group_start", *(f"destroy comm={rank}" for rank in range(3)), "group_end"]
        script = ["init_all size=3", *calls, *calls, *ends]
        self.run_job(1, script, FLIP="6 7 1", RANK=None, WORLD_SIZE=None)
        self.assertEqual(self.counts("compared"), [6])
        self.assert_caught(2, "AllReduce", 2)

    def test_split(self):
        def script(rank):
            split = f"split color={-1 if rank == 4 else rank % 2} key={-rank}"
            return ["init", split, "destroy", *repeat(2 * (rank < 4), "call op=AllGather comm=1")]

        self.run_job(5, script, FLIP=flip(3, call=2))
        self.assertEqual(self.counts("compared"), [2, 2, 2, 2, 0])
        report = self.assert_caught(3, "AllGather", 2)
        self.assertEqual(report["findings"][0]["operation"]["ranks"], [1, 3])

    def test_shrink(self):
        for abort in 0, 1:
            with self.subTest(abort=abort):
                rest = [f"shrink without=1 abort={abort}", "abort", "call comm=1", "call comm=1"]
                scripts = [["init", "call", *(["destroy"] if r == 1 else rest)] for r in range(3)]
                self.run_job(3, scripts.__getitem__, FLIP=flip(2, call=3))
                self.assertEqual(self.counts("compared"), [3, 1, 3])
                self.assert_caught(2, "AllReduce", 2)

    @unittest.skipIf(SANITIZER, "the sanitizer has its own malloc")
    def test_an_exit_from_a_signal_handler_needs_no_malloc(self):
        self.wait_for_success(self.start_rank(0, 1, VERIFIED_RANK.with_name("exit_without_malloc")))

    def test_a_forked_worker_leaves_at_once(self):
        # A leak checker would miss the threads that the worker has lost.
        fork = f"fork at_once={int(bool(SANITIZER))}"
        self.run_job(2, ["init", "call count=1000000", fork, "call"])
        self.assert_clean(2)


@unittest.skipUnless(find_library("nccl"), "NVIDIA's library is not installed")
@unittest.skipIf(SANITIZER, "Python is not built with the sanitizer")
class NvidiasIds(VerifyTest):
    def test_they_have_room_for_a_shadows(self):
        program = """if True:
            import ctypes
            made = ctypes.create_string_buffer(128)
            print(ctypes.CDLL("libnccl.so.2").ncclGetUniqueId(made), any(made.raw[64:]))
        """
        for setting in 0, 1:
            variables = {"LD_PRELOAD": PRELOAD, "HANGAR_BACKEND": None, "HANGAR_VERIFY": setting}
            job = self.start(sys.executable, "-c", program, **variables)
            self.wait_for_success(job)
            self.assertEqual((job.output, job.errors), (f"0 {bool(setting)}\n", ""))


class Endings(VerifyTest):
    def test_pending_results_are_still_compared(self):
        for ending in ["destroy", "_exit"], ["abort"], ["exit"], ["_exit"], []:
            with self.subTest(ending):
                script = ["init", *repeat(3, "call count=500000"), *ending]
                self.run_job(2, script, FLIP=flip(1, call=3))
                self.assert_caught(1, "AllReduce", 3)

    def test_a_sender_may_leave_before_its_message_is_compared(self):
        steps = ["call op=Send peer=1 count=50000", "call op=Recv peer=0 count=50000"]
        self.run_job(2, lambda rank: ["init", *repeat(20, steps[rank])], FLIP=flip(1, call=20))
        self.assert_caught(1, "Recv", 20)

    def test_an_aborted_call_is_not_compared(self):
        def script(rank):
            stuck = (
                [*thread("call"), "await name=go", "abort", "join"] if rank else ["await name=end"]
            )
            return ["on_error do=continue", "init", "call", *stuck]

        self.launch(2, script, HANGAR_TIMEOUT=TIMEOUT_S)
        self.wait_for_stall()
        self.mark("go")
        self.wait_for_success(self.ranks[1])
        self.mark("end")
        self.wait_for_success()
        self.assertEqual((self.counts("compared"), self.counts("wrong")), ([1, 1], [0, 0]))


class Invisibility(VerifyTest):
    def test_the_recorder_and_its_plugin_see_the_same(self):
        seen = []
        for setting in 0, 1:
            self.run_job(
                2, ["init", "split", "call", "call comm=1", "destroy"], HANGAR_VERIFY=setting
            )
            dump = self.dump_of(self.ranks[0])
            transfers = dump["proxy_history"]["length"]
            seen.append((len(dump["communicators"]), dump["history"]["op"], transfers))
            self.assertEqual("verification" in dump, bool(setting))
        self.assertEqual(*seen)
        self.assertGreater(transfers, 0)

    def test_nothing_is_loaded_unless_it_is_asked_for(self):
        for setting in 0, 1:
            (rank,) = self.launch(
                1, ["init", f"mark name=up{setting}", "hang"], HANGAR_VERIFY=setting
            )
            self.wait_for_mark(f"up{setting}")
            with open(f"/proc/{rank.pid}/maps") as maps:
                self.assertEqual("hangar/verify.so" in maps.read(), bool(setting))

    def test_a_hang_is_still_diagnosed(self):
        self.launch_faulty(4, 2, ["hang"], HANGAR_TIMEOUT=TIMEOUT_S)
        self.assert_stall("host_stall", [2])

    def test_a_hang_is_told_beside_an_earlier_corruption(self):
        self.launch_faulty(3, 2, ["hang"], HANGAR_TIMEOUT=TIMEOUT_S, FLIP=flip(0, call=1))
        self.wait_until(
            lambda: (self.dump_of(self.ranks[0]) or {}).get("wrong_results"), "the flip"
        )
        report = self.assert_stall("corruption", [0, 2])
        self.assertEqual([f["kind"] for f in report["findings"]], ["corruption", "host_stall"])

    def test_a_mismatch_is_no_corruption(self):
        def script(rank):
            return ["init", "call", "call of=int32" if rank == 1 else "call", "call"]

        self.run_job(3, script, HANGAR_STRICT=0)
        self.assertEqual(self.counts("wrong"), [0, 0, 0])
        self.assert_verdict("mismatch", [1])

    def assert_findings(self, *kinds: str) -> dict:
        report = self.analyze()
        self.assertEqual(tuple(finding["kind"] for finding in report["findings"]), kinds, report)
        return report

    def test_a_later_mismatch_excuses_no_corruption(self):
        for last, holder in DISPUTES:
            with self.subTest(last[1][0], holder=holder):
                scripts = [["init", *repeat(5, "call"), *last[rank]] for rank in range(3)]
                self.run_job(3, scripts.__getitem__, FLIP=flip(holder, call=5), HANGAR_STRICT=0)
                report = self.assert_findings("corruption", "mismatch")
                self.assertEqual(report["findings"][0]["culprits"], [holder])

    def test_a_mismatch_excuses_what_was_launched_with_it(self):
        for last, holder in DISPUTES:
            with self.subTest(last[1][0], holder=holder):
                scripts = [["init", "call", *group("call", *last[rank])] for rank in range(3)]
                self.run_job(3, scripts.__getitem__, FLIP=flip(holder, call=2), HANGAR_STRICT=0)
                notes = self.assert_findings("mismatch")["notes"]
                self.assertIn(f"The mismatch may explain wrong results on rank {holder}.", notes)


class OurFailures(VerifyTest):
    SCRIPT = ("init", "call", "call", "destroy")

    def assert_one_warning(self, rank: int, text: str):
        self.assertRegex(self.ranks[rank].errors, rf"\Ahangar: .*{text}.*\n\Z")
        self.assert_verdict("healthy", [])

    def test_the_library_is_missing(self):
        self.run_job(2, self.SCRIPT, LD_PRELOAD=shutil.copy(PRELOAD, self.folder))
        self.assert_one_warning(0, "nothing is verified.*verify.so")

    def test_the_maker_of_the_id_does_not_verify(self):
        self.run_job(2, self.SCRIPT, HANGAR_VERIFY=lambda rank: rank)
        self.assert_one_warning(1, "made its unique id")

    def test_a_peer_does_not_verify(self):
        self.run_job(2, self.SCRIPT, HANGAR_VERIFY=lambda rank: 1 - rank)
        self.assert_one_warning(0, "may not have HANGAR_VERIFY set")

    def test_the_reference_cannot_start(self):
        first = self.start_rank(0, 2, VERIFIED_RANK, *self.SCRIPT)
        self.wait_for_mark("world")
        unique_id = self.folder / "world"
        unique_id.write_bytes(unique_id.read_bytes()[:64] + b"?" * 64)
        second = self.start_rank(1, 2, VERIFIED_RANK, *self.SCRIPT)
        self.wait_for_success(first, second)
        self.assertRegex(second.errors, r"\Ahangar: .*the reference backend says.*\n\Z")

    def test_ranks_choose_differently(self):
        script = ["init", *repeat(60, "call")]
        self.run_job(2, script, HANGAR_VERIFY=lambda rank: 1 + 2 * rank)
        self.assert_one_warning(0, "disagree on their calls, or on HANGAR_VERIFY")

    def test_ids_that_each_rank_may_make_are_left_alone(self):
        self.run_job(2, self.SCRIPT, NCCL_COMM_ID="127.0.0.1:1")
        self.assert_one_warning(0, "NCCL_COMM_ID")
