"""Which results are compared, and which of them count as wrong."""

import re

from jobs import repeat
from outputs import outputs_of_every_operation
from verified import SIGN, VerifyTest, flip, group


class Healthy(VerifyTest):
    def test_every_operation_type_and_reduction(self):
        for size in 2, 3, 5:
            with self.subTest(size):
                self.run_job(size, ["init", "every_operation wild=1 count=333", "destroy"])
                outputs = outputs_of_every_operation(size)
                report = self.assert_clean(outputs)
                agreed = f"corruption ({sum(outputs)} calls agree with the reference)"
                self.assertIn(agreed, report["ruled_out"])

    def test_the_job_may_itself_run_on_the_reference(self):
        self.run_job(2, ["init", *group("call", "call"), "call"], HANGAR_BACKEND="reference")
        self.assert_clean(3)

    def test_results_and_errno_are_the_jobs_own(self):
        script, outputs = ["init", "fill", "all_reduce", "print_output", "print_errno"], []
        for setting in 0, 1:
            self.run_job(3, script, HANGAR_VERIFY=setting)
            outputs.append([rank.output for rank in self.ranks])
        self.assertEqual(*outputs)

    def test_results_that_nccl_leaves_open_are_skipped(self):
        one_output = ["group_start", "all_reduce reduction=2", "all_reduce", "group_end"]
        self.run_job(2, ["init", "fill", *one_output, "call"])
        self.assert_clean(1, skipped=2)

    def test_nothing_is_ruled_out_by_a_call_without_an_output(self):
        """The receives share their buffer, so they are skipped."""
        ends = ["send peer=1", "recv peer=0"]
        self.run_job(2, lambda rank: ["init", "group_start", *[ends[rank]] * 2, "group_end"])
        self.assertEqual(self.counts("compared"), [0, 0])
        self.assertNotIn("corruption", str(self.assert_verdict("healthy", [])["ruled_out"]))

    def test_a_refused_call_does_not_count(self):
        def script(rank):
            refused = ["all_reduce reduction=77", "broadcast root=9", "all_reduce type=99"]
            return ["on_error do=continue", "init", *(refused if rank else []), "call"]

        self.run_job(2, script)
        self.assertEqual(self.counts("compared"), [1, 1])

    def test_a_message_may_wait_on_others_of_its_group(self):
        send, recv = "call op=Send count=1000000 peer=", "call op=Recv count=1000000 peer="
        steps = [group(send + "1", recv + "2"), [recv + "0", send + "2"], [recv + "1", send + "0"]]
        self.run_job(3, lambda rank: ["init", *steps[rank]])
        self.assert_clean(1)


class Flips(VerifyTest):
    def test_every_operation_type_and_reduction(self):
        self.run_job(2, ["init", "every_operation"], FLIP=flip(1, call=0, bit=SIGN))
        self.assertEqual(self.counts("wrong"), [0, outputs_of_every_operation(2)[1]])
        self.assert_caught(1, "AllReduce", 1)

    def test_the_operation_and_element_are_named(self):
        for op in "AllReduce", "ReduceScatter", "Broadcast", "AllGather", "Scatter", "Gather":
            with self.subTest(op):
                step = f"call op={op} of=bfloat16 in_place=1 peer=2"
                self.run_job(3, ["init", *repeat(4, step)], FLIP=flip(2, call=3, element=99))
                self.assert_caught(2, op, 3, element=99)

    def test_an_element_far_into_a_large_buffer(self):
        for op, element in ("AllReduce", 1_400_001), ("AlltoAll", 2_900_001):
            with self.subTest(op):
                script = ["init", f"call op={op} count=1500000"]
                self.run_job(2, script, FLIP=flip(0, call=1, element=element))
                self.assert_caught(0, op, 1, element)

    def test_the_receiver_holds_a_wrong_message(self):
        steps = ["call op=Send peer=1", "call op=Recv peer=0"]
        self.run_job(2, lambda rank: ["init", *repeat(3, steps[rank])], FLIP=flip(1, call=2))
        self.assert_says(self.assert_caught(1, "Recv", 2), "Recv #2 from rank 0")

    def test_copies_and_integers_are_exact_and_sums_are_not(self):
        for step, wrong in ("op=AllGather", 1), ("of=int32", 1), ("by=max", 1), ("by=sum", 0):
            with self.subTest(step):
                self.run_job(4, ["init", f"call {step}"], FLIP=flip(0, call=1, bit=31))
                self.assertEqual(self.counts("wrong"), [wrong, 0, 0, 0])

    def test_all_holders_are_culprits(self):
        self.run_job(
            4, ["init", *repeat(3, "call")], FLIP=lambda r: [None, "3 5 1", None, "2 9 1"][r]
        )
        finding = self.assert_verdict("corruption", [1, 3])["findings"][0]
        firsts = [(wrong["rank"], wrong["seq"]) for wrong in finding["wrong_results"]]
        self.assertEqual(firsts, [(3, 2), (1, 3)])


class Sampling(VerifyTest):
    def test_all_ranks_choose_the_same_one_in_n(self):
        def script(rank):
            ring = f"call op=Send peer={(rank + 1) % 3}", f"call op=Recv peer={(rank + 2) % 3}"
            return ["init", *repeat(70, "call", *group(*ring))]

        self.run_job(3, script, HANGAR_VERIFY=7)
        self.assert_clean(20)

    def test_the_choice_does_not_follow_a_steps_period(self):
        """The flip is lost in a sum's rounding, so only a step's gather shows it."""
        for place in range(4):
            with self.subTest(place):
                step = ["call"] * 4
                step[place] = "call op=AllGather"
                script = ["init", *repeat(200, *step)]
                self.run_job(4, script, HANGAR_VERIFY=4, FLIP=flip(0, call=0, bit=31))
                self.assertIn(self.counts("wrong")[0], range(10, 100))


class Memory(VerifyTest):
    def test_the_job_waits_for_room(self):
        self.run_job(2, ["init", *repeat(100, "call count=100000")], HANGAR_VERIFY_MEMORY=1)
        self.assert_clean(100)

    def test_what_can_never_fit_is_skipped_on_all_ranks(self):
        def script(rank):
            message = f"call op={'Recv' if rank else 'Send'} peer={1 - rank} count=300000"
            return ["init", *repeat(2, "call count=300000", message), "call"]

        self.run_job(2, script, HANGAR_VERIFY_MEMORY=1)
        self.assert_clean(1, skipped=4, warning="Raise HANGAR_VERIFY_MEMORY")

    def test_one_rank_without_room_leaves_the_others_in_step(self):
        def script(rank):
            message = f"call op={'Recv' if rank else 'Send'} peer={1 - rank} count=200000"
            return ["init", "call count=300000", *group(message, message), "call"]

        for short in 0, 1:
            with self.subTest(short):
                memory = [1 if rank == short else 64 for rank in range(2)]
                self.run_job(
                    2, script, HANGAR_VERIFY_MEMORY=memory.__getitem__, FLIP=flip(1, call=4)
                )
                self.assertEqual(len(re.findall("no room", self.ranks[short].errors)), 1)
                self.assert_caught(1, "AllReduce", 2)
