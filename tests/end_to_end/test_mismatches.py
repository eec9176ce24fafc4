"""Verdicts on jobs whose ranks disagree."""

from jobs import NEVER, JobTest, repeat

INT32, MAX = 2, 2  # as in nccl.h
LARGE = 1 << 18


class LenientTest(JobTest):
    """As on NCCL, where a disagreement hangs or goes unnoticed."""

    def setUp(self):
        super().setUp()
        self.environment["HANGAR_STRICT"] = 0


class Arguments(LenientTest):
    def check(self, culprit, fault, usual, told):
        self.launch_faulty(4, culprit, [fault, "all_reduce"], [usual, "all_reduce"])
        report = self.assert_stall("mismatch", [culprit])
        self.assertEqual(report["findings"][0]["operation"]["seq"], 4)
        self.assert_says(report, told)

    def test_operation(self):
        self.check(0, "all_gather", "all_reduce", "AllGather")

    def test_larger_count(self):
        self.check(1, f"all_reduce count={LARGE}", "all_reduce", "count")

    def test_smaller_count(self):
        self.check(2, "all_reduce", f"all_reduce count={LARGE}", "count")

    def test_type(self):
        self.check(3, f"all_reduce type={INT32}", "all_reduce", "int32")

    def test_reduction(self):
        self.check(1, f"all_reduce reduction={MAX}", "all_reduce", "max")

    def test_root(self):
        self.check(2, "broadcast root=1", "broadcast root=0", "root")

    def test_a_tie_names_both_sides(self):
        self.launch_faulty(2, 1, [f"all_reduce count={LARGE}"])
        self.assert_stall("mismatch", [0, 1])

    def test_it_outranks_the_exits_that_it_causes(self):
        def script(rank):
            count = LARGE if rank == 3 else 64
            return ["on_error do=exit", "init", "all_reduce", f"all_reduce count={count}"]

        self.launch(4, script, HANGAR_TIMEOUT=NEVER)
        self.assertIn(1, self.wait_for_end())
        self.assert_verdict("mismatch", [3])


class Configuration(LenientTest):
    def test_one_rank_with_another_algorithm(self):
        script = ["init", f"all_reduce count={LARGE}", "hang"]
        self.launch(4, script, NCCL_ALGO=lambda rank: "Tree" if rank == 2 else None)
        self.assert_says(self.assert_stall("config_skew", [2]), "Tree")


class Silent(LenientTest):
    def run_with_a_wrong_type(self, steps_after, **variables):
        def script(rank):
            odd = f"all_reduce type={INT32}" if rank == 2 else "all_reduce"
            return ["init", "all_reduce", odd, *repeat(steps_after, "all_reduce"), "destroy"]

        self.launch(3, script, HANGAR_TIMEOUT=NEVER, **variables)
        self.wait_for_success()
        return self.assert_verdict("mismatch", [2])

    def test_in_a_job_that_finishes(self):
        self.assert_says(self.run_with_a_wrong_type(3), "int32")

    def test_after_the_ring_has_wrapped(self):
        self.run_with_a_wrong_type(200, HANGAR_HISTORY=64, HANGAR_PROXY=0)


class Skips(LenientTest):
    def skip_one(self, culprit, steps_after, **variables):
        def script(rank):
            step = ["all_reduce", "reduce_loss", "reduce_metrics"]
            faulty = [call for call in step if rank != culprit or call != "reduce_loss"]
            return ["init", *repeat(3, *step), *faulty, *repeat(steps_after, *step), "hang"]

        self.launch(4, script, **variables)
        self.assert_says(self.assert_stall("mismatch", [culprit]), "reduce_loss")

    def test_a_call_that_looks_like_its_neighbours(self):
        self.skip_one(1, 2)

    def test_the_same_after_the_ring_has_wrapped(self):
        self.skip_one(3, 40, HANGAR_HISTORY=64, HANGAR_PROXY=0)

    def test_an_extra_call(self):
        def script(rank):
            extra = ["reduce_metrics"] if rank == 0 else []
            steps = repeat(3, "all_reduce", "reduce_loss")
            return ["init", *steps, *extra, *steps, "hang"]

        self.launch(4, script)
        self.assert_says(self.assert_stall("mismatch", [0]), "reduce_metrics")


class PointToPoint(LenientTest):
    def test_a_pair_that_disagrees(self):
        def script(rank):
            transfer = {1: ["send peer=3 count=64"], 3: [f"recv peer=1 count={LARGE}"]}
            return ["init", "all_reduce", *transfer.get(rank, []), "all_reduce", "hang"]

        self.launch(4, script)
        self.assert_stall("mismatch", [1, 3])

    def exchange(self, expected):
        """An all-to-all in which each pair has a size of its own."""

        def script(rank):
            sends = [f"send peer={peer} count={10 * rank + peer + 1}" for peer in range(4)]
            receives = [
                f"recv peer={peer} count={expected.get((peer, rank), 10 * peer + rank + 1)}"
                for peer in range(4)
            ]
            return ["init", "group_start", *sends, *receives, "group_end", "all_reduce", "hang"]

        self.launch(4, script)

    def test_uneven_splits_that_agree(self):
        self.exchange({})
        self.assert_stall("healthy", [])

    def test_splits_that_disagree_for_one_pair(self):
        self.exchange({(2, 0): LARGE})
        self.assert_stall("mismatch", [0, 2])


class WrongGroup(LenientTest):
    def test_a_subgroup_calls_the_world(self):
        def script(rank):
            last = "reduce_loss comm=0" if rank % 2 else "reduce_loss comm=1"
            steps = repeat(2, "all_reduce count=8", "reduce_loss comm=1")
            return ["init", f"split color={rank % 2}", *steps, last, "hang"]

        self.launch(4, script)
        self.assert_says(self.assert_stall("mismatch", [1, 3]), "wrong group")

    def test_idle_ranks_owe_nothing_to_a_call_on_the_wrong_group(self):
        def script(rank):
            last = "all_reduce comm=0" if rank == 3 else "all_reduce comm=1"
            return [
                "init",
                f"split color={rank // 2}",
                *repeat(2, "all_reduce comm=1"),
                last,
                "hang",
            ]

        self.launch(4, script)
        self.assert_says(self.assert_stall("deadlock", [3]), "wrong group")

    def test_one_rank_uses_another_communicator(self):
        def script(rank):
            last = "all_reduce comm=1" if rank == 2 else "all_reduce"
            return ["init", "split", *repeat(3, "all_reduce"), last, "hang"]

        self.launch(4, script)
        self.wait_for_stall()
        report = self.analyze()
        self.assertEqual(report["culprits"], [2])
        self.assert_says(report, "wrong group")


class Strict(JobTest):
    """The reference backend's default: the guilty call fails, and the dump says why."""

    def check(self, size, culprit, fault, usual, subject, culprits=None):
        def script(rank):
            steps = [fault if rank == culprit else usual, "all_reduce"]
            return ["on_error do=exit", "init", *repeat(3, "all_reduce"), *steps]

        self.launch(size, script, HANGAR_TIMEOUT=NEVER, NCCL_DEBUG="WARN")
        self.assertEqual(self.wait_for_end(), [1] * size)
        for rank in self.ranks:
            self.assertRegex(rank.errors, f"disagree on the {subject}: .*#4 .*, but .*#4 ")
            self.assertEqual(self.dump_of(rank)["communicators"][0]["error"], "ncclInvalidUsage")
        report = self.assert_verdict("mismatch", culprits or [culprit])
        self.assertEqual(report["findings"][0]["operation"]["seq"], 4)

    def test_operation(self):
        self.check(4, 0, "all_to_all", "all_reduce", "operation")

    def test_count(self):
        self.check(5, 4, f"all_reduce count={LARGE}", "all_reduce", "count")

    def test_type(self):
        self.check(3, 1, f"all_reduce type={INT32}", "all_reduce", "data type")

    def test_reduction(self):
        self.check(3, 2, f"reduce_scatter reduction={MAX}", "reduce_scatter", "reduction")

    def test_root(self):
        self.check(4, 2, "broadcast root=2", "broadcast root=0", "root")

    def test_a_tie(self):
        self.check(2, 1, "all_gather", "all_reduce", "operation", [0, 1])

    def test_a_pair(self):
        def script(rank):
            transfer = {1: ["send peer=3 count=64"], 3: ["recv peer=1 count=65"]}
            return ["init", "all_reduce", *transfer.get(rank, []), "all_reduce", "hang"]

        self.launch(4, script)
        self.assert_stall("mismatch", [1, 3])
        for rank in 1, 3:
            dump = self.wait_for_dump(self.ranks[rank], "failure")
            self.assertEqual(dump["communicators"][0]["error"], "ncclInvalidUsage")

    def test_one_rank_with_another_algorithm_is_still_skew(self):
        script = ["init", f"all_reduce count={LARGE}", "hang"]
        self.launch(4, script, NCCL_ALGO=lambda rank: "Tree" if rank == 2 else None)
        self.assert_stall("config_skew", [2])

    def test_a_stalled_rank_has_the_same_victims(self):
        def script(rank):
            return ["init", "all_reduce", *([] if rank == 2 else ["broadcast"]), "hang"]

        self.launch(4, script)
        (finding,) = self.assert_stall("host_stall", [2])["findings"]
        self.assertEqual(finding["victims"], [3])
