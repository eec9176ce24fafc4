"""Operations that run on streams after their calls have returned, with a fake CUDA driver."""

from formats import rows
from jobs import BUILD, NEVER, PROGRAMS, JobTest, repeat

REDUCE, LOSS = "all_reduce stream=4", "reduce_loss stream=4"
EXCHANGE = "all_to_all stream=4"
STUCK_KERNEL, REPLAY, SYNCHRONIZE = "kernel stream=4", "replay stream=4", "synchronize stream=4"


def capture(*steps: str) -> list[str]:
    return ["begin_capture stream=4", *steps, "end_capture stream=4"]


def states_in(dump) -> list[str]:
    return [op["state"] for op in rows(dump) if op["op"] == "AllReduce"]


def has_states(*states: str):
    return lambda dump: states_in(dump) == list(states) and "streams" in dump["inspection"]


def launches_in(dump) -> list[dict]:
    streams = dump.get("inspection", {}).get("streams", [])
    return [launch for stream in streams for launch in stream["launches"]]


class OnStreams(JobTest):
    def launch_on_streams(self, size, script, **variables):
        backend = BUILD / "tests/lib/libstream_backend.so"
        program = PROGRAMS / "scripted_rank_gpu"
        variables.setdefault("FAKE_VERSION", 23203)
        return self.launch(size, script, program=program, HANGAR_BACKEND=backend, **variables)

    def states(self, rank) -> list[str]:
        return states_in(self.dump_of(rank))

    def dump_when(self, rank, condition) -> dict:
        """What is read from the GPU can come later than the alarm's dump."""

        def fresh():
            self.hangar("dump", "--dir", self.folder / "asked")
            dumps = self.dumps(self.folder / "asked")
            (dump,) = (dump for dump in dumps if dump["process"]["pid"] == rank.pid)
            return condition(dump) and dump

        return self.wait_until(fresh, "a dump with the GPU's state")


class Eager(OnStreams):
    def test_a_stuck_kernel_holds_back_what_is_queued_behind_it(self):
        def script(rank):
            kernel = ["kernel stream=4 until=go"] if rank == 1 else []
            return ["init", REDUCE, *kernel, REDUCE, REDUCE, SYNCHRONIZE]

        ranks = self.launch_on_streams(3, script)
        self.assert_stall("gpu_stall", [1])
        self.assertEqual(self.states(ranks[0]), ["completed", "started", "enqueued"])
        self.assertEqual(self.states(ranks[1]), ["completed", "enqueued", "enqueued"])
        self.mark("go")
        self.wait_for_success()
        self.assertEqual(self.states(ranks[1]), ["completed"] * 3)
        self.assert_verdict("healthy", [])

    def test_a_one_sided_wait_is_not_taken_for_a_stalled_gpu(self):
        def script(rank):
            steps = [[REDUCE], ["wait_signal peer=2 stream=4", REDUCE], []][rank]
            return ["init", REDUCE, *steps, "hang"]

        self.launch_on_streams(3, script)
        self.assert_stall("host_stall", [2])

    def test_peers_that_have_queued_far_ahead(self):
        self.launch_on_streams(
            3,
            lambda rank: ["init", *repeat(5 if rank == 2 else 100, REDUCE), "hang"],
            HANGAR_HISTORY=64,
        )
        report = self.assert_stall("host_stall", [2])
        self.assertEqual(report["findings"][0]["operation"]["seq"], 6)

    def test_a_dense_run_of_calls_keeps_exact_states(self):
        def script(rank):
            return ["init", *repeat(490 if rank == 2 else 500, REDUCE), "hang"]

        ranks = self.launch_on_streams(3, script)
        report = self.assert_stall("host_stall", [2])
        self.assertEqual(report["findings"][0]["operation"]["seq"], 491)
        self.assertEqual(self.states(ranks[0])[-11:], ["completed", "started"] + ["enqueued"] * 9)

    def test_two_communicators_queued_on_one_stream_in_another_order(self):
        def script(rank):
            step = [REDUCE, f"{LOSS} comm=1"]
            return ["init", "split", *step, *(step if rank else reversed(step)), SYNCHRONIZE]

        self.launch_on_streams(3, script)
        self.assert_stall("deadlock", [0])

    def test_a_rank_queued_behind_a_stuck_collective_is_a_victim(self):
        def script(rank):
            pair = ["hang"] if rank == 3 else [f"{LOSS} comm=1"]
            return ["init", f"split color={rank // 2}", REDUCE, *pair, REDUCE, SYNCHRONIZE]

        self.launch_on_streams(4, script)
        self.assert_stall("host_stall", [3])

    def test_an_asynchronous_error_is_dumped_though_the_job_never_asks(self):
        def script(rank):
            return ["init", REDUCE, SYNCHRONIZE, "raise" if rank else REDUCE, "hang"]

        survivor, _ = self.launch_on_streams(2, script, HANGAR_TIMEOUT=NEVER)
        dump = self.wait_for_dump(survivor, "failure")
        self.assertEqual(dump["trigger"], "error")
        self.assertEqual(dump["communicators"][0]["error"], "ncclRemoteError")


class Graphs(OnStreams):
    def test_replays_count_among_eager_calls(self):
        script = ["init", "fill", *capture(REDUCE, LOSS), *repeat(3, REPLAY, REDUCE), SYNCHRONIZE]
        ranks = self.launch_on_streams(2, [*script, "print_output count=1"], HANGAR_TIMEOUT=NEVER)
        self.wait_for_success()
        self.assertEqual(ranks[0].output, "3\n")
        ops = [op for op in rows(self.dump_of(ranks[0])) if op["op"] == "AllReduce"]
        self.assertEqual([op["graph"] for op in ops], [1, 1, 0] * 3)
        self.assertEqual([op["seq"] for op in ops], list(range(1, 10)))
        self.assertEqual(self.states(ranks[0]), ["completed"] * 9)
        self.assert_verdict("healthy", [])

    def test_a_rank_that_misses_a_replay(self):
        def script(rank):
            return ["init", *capture(REDUCE, LOSS), *repeat(2 if rank == 1 else 3, REPLAY), "hang"]

        ranks = self.launch_on_streams(3, script)
        self.assert_stall("host_stall", [1])
        self.assertEqual(self.states(ranks[0]), ["completed"] * 4 + ["started", "enqueued"])

    def test_a_replay_whose_launch_never_returns_counts_as_issued(self):
        def script(rank):
            graph = capture(REDUCE, "quick_kernels count=2000 stream=4")
            return ["init", *graph, "hang" if rank == 1 else REPLAY]

        ranks = self.launch_on_streams(3, script)
        self.assert_stall("host_stall", [1])
        self.assertEqual(self.states(ranks[0]), ["called"])

    def test_replays_that_are_not_followed_blame_no_waiting_rank(self):
        def script(rank):
            return ["init", *capture(REDUCE), "hang" if rank == 1 else REPLAY, SYNCHRONIZE]

        self.launch_on_streams(3, script, HANGAR_GRAPHS=0)
        self.wait_for_stall()
        report = self.analyze()
        self.assertLessEqual(set(report["culprits"]), {1})
        self.assertIn("could not be followed", " ".join(report["notes"]))


class InsideReplays(OnStreams):
    """Nothing is added to a graph, so NCCL's work counters must show where a replay is stuck."""

    def stall(self, **variables):
        def script(rank):
            middle = STUCK_KERNEL if rank == 2 else "quick_kernels name=middle stream=4"
            first, last = (f"quick_kernels name={name} stream=4" for name in ("first", "last"))
            joined = "destroy_stream stream=20"  # as NCCL does in each captured call
            graph = capture(first, REDUCE, joined, REDUCE, middle, LOSS, last, REDUCE)
            return ["init", REDUCE, *graph, REPLAY, SYNCHRONIZE]

        ranks = self.launch_on_streams(3, script, **variables)
        self.wait_for_stall()
        return ranks

    def test_the_counters_show_the_operation_and_the_kernels_before_it(self):
        for rank in self.stall():
            dump = self.dump_when(rank, has_states(*["completed"] * 3, "started", "enqueued"))
        self.assertEqual([op.get("start_presumed") for op in dump["pending"]], [True, None])
        self.dump_when(rank, lambda dump: [x["kernels"] for x in launches_in(dump)] == [["stuck"]])

    def test_a_replay_is_followed_as_it_moves_on(self):
        graph = capture("kernel stream=4 until=go", REDUCE, STUCK_KERNEL, LOSS)
        rank, _ = self.launch_on_streams(2, ["init", REDUCE, *graph, REPLAY, SYNCHRONIZE])
        self.wait_for_stall()
        self.dump_when(rank, has_states("completed", "started", "enqueued"))
        self.mark("go")
        self.dump_when(rank, has_states("completed", "completed", "started"))

    def test_an_operation_whose_work_is_counted_early_is_not_taken_for_finished(self):
        def script(rank):
            graph = capture(REDUCE, EXCHANGE, "quick_kernels stream=4", LOSS, REDUCE)
            steps = [*graph, REPLAY] if rank else [*capture(REDUCE), REPLAY]
            return ["init", REDUCE, *steps, "hang"]

        _, waiting = self.launch_on_streams(2, script)
        self.wait_for_stall()
        dump = self.dump_when(waiting, has_states("completed", "completed", "started", "enqueued"))
        found = [(op["op"], op["state"], op.get("start_presumed")) for op in dump["pending"]]
        self.assertEqual(found[:2], [("AlltoAll", "started", True), ("AllReduce", "started", True)])
        self.assert_verdict("host_stall", [0])

    def assert_place_is_unknown(self, reason, **variables):
        rank = self.stall(**variables)[2]
        self.dump_when(rank, has_states("completed", *["started"] * 4))
        dump = self.dump_when(rank, lambda dump: "device_comms" in dump["inspection"])
        self.assertIn(reason, dump["inspection"]["device_comms"][0]["unread"])
        self.assertEqual([x["kernels"] for x in launches_in(dump)], [["first0", "stuck", "last0"]])
        self.assertLessEqual(set(self.analyze()["culprits"]), {2})

    def test_a_version_that_is_not_in_the_table(self):
        self.assert_place_is_unknown("does not know the layout", FAKE_VERSION=22602)

    def test_counters_that_disagree_with_the_launches(self):
        self.assert_place_is_unknown("do not match", FAKE_DAMAGE="counter")

    def test_a_layout_that_disagrees_with_the_communicator(self):
        self.assert_place_is_unknown("layout is not", FAKE_DAMAGE="rank")

    def test_a_kernel_after_the_last_operation(self):
        script = ["init", *capture("quick_kernels stream=4", REDUCE, STUCK_KERNEL), REPLAY, "hang"]
        ranks = self.launch_on_streams(2, script)
        self.wait_for_stall()
        self.dump_when(ranks[0], has_states("completed"))
        self.dump_when(ranks[0], lambda d: [x["kernels"] for x in launches_in(d)] == [["stuck"]])


class Kernels(OnStreams):
    def inspect(self, *steps, **variables) -> dict:
        """Of a rank that does this before an all-reduce which its peer waits in."""

        def script(rank):
            return ["init", REDUCE, *(steps if rank else []), REDUCE, SYNCHRONIZE]

        self.ranks = self.launch_on_streams(2, script, **variables)
        self.wait_for_stall()
        return self.dump_of(self.ranks[1])["inspection"]

    def assert_candidates(self, steps, expected: list[tuple[str, int, int]]) -> dict:
        def holds(dump):
            return [(x["name"], x["first"], x["last"]) for x in launches_in(dump)] == expected

        self.inspect(*steps)
        return self.dump_when(self.ranks[1], holds)

    def test_one_is_named_among_a_few(self):
        quick = "quick_kernels count=30 names=12 stream=4"
        dump = self.assert_candidates([quick, STUCK_KERNEL, quick], [("stuck", 1, 1)])
        self.assertNotIn("streams", self.dump_of(self.ranks[0])["inspection"])
        self.assertEqual(sum(dump["inspection"]["gpus"][0]["reached"].values()), 31)

    def test_a_dense_run_has_at_most_eight_candidates(self):
        quick = "quick_kernels count=2000 names=100 stream=4"
        self.inspect(quick, STUCK_KERNEL, quick)
        dump = self.dump_when(
            self.ranks[1], lambda d: "stuck" in [x["name"] for x in launches_in(d)]
        )
        self.assertLessEqual(len(launches_in(dump)), 8)

    def test_a_full_queue_leaves_the_states_current(self):
        steps = STUCK_KERNEL, REDUCE, "quick_kernels count=2000 stream=4"
        self.assert_candidates(steps, [("stuck", 1, 1)])
        held_up = "a call of the job's was blocked in CUDA"

        def is_polled_though_unread(dump):
            process, (reading,) = dump["process"], dump["inspection"].get("device_comms", [{}])
            is_polled = process["heartbeat_us"] - process["gpu_polled_us"] < 0.5e6
            return is_polled and (
                reading.get("unread") == held_up or reading.get("age_us", 0) > 1e6
            )

        self.dump_when(self.ranks[1], is_polled_though_unread)
        self.assert_verdict("gpu_stall", [1])

    def test_a_program_that_is_linked_to_the_driver(self):
        self.assert_candidates([f"{STUCK_KERNEL} linked=1"], [("stuck", 1, 1)])

    def test_the_last_launch_of_a_stream_with_no_nccl_call(self):
        steps = (
            "mark name=go",
            "kernel stream=5 until=go",
            "kernel stream=5",
            "synchronize stream=5",
        )
        dump = self.assert_candidates(steps, [("stuck", 2, 2)])
        self.assertGreater(dump["process"]["in_kernel_us"], 0)

    def test_a_side_stream_beside_a_queue_that_fills(self):
        steps = "kernel stream=5", "record_event stream=5", "host_function stream=4"
        self.assert_candidates([*steps, "quick_kernels count=2000 stream=4"], [("stuck", 1, 1)])

    def test_a_graph_without_nccl(self):
        self.inspect(*capture("quick_kernels stream=4", STUCK_KERNEL), REPLAY)
        (launch,) = launches_in(self.dump_when(self.ranks[1], launches_in))
        self.assertEqual(launch["kernels"], ["quick0", "stuck"])

    def test_a_kernel_behind_a_host_function_has_not_begun(self):
        quick = "quick_kernels stream=4"
        self.assertNotIn("streams", self.inspect(quick, "host_function stream=4", quick))

    def test_a_stream_that_is_gone_or_being_captured_is_not_asked(self):
        steps = "kernel stream=5", "destroy_stream stream=5", "kernel stream=6"
        self.inspect(*steps, "begin_capture stream=6", "hang")
        self.assertEqual([rank.status for rank in self.ranks], [None, None])

    def test_a_driver_that_gives_no_names(self):
        self.inspect(STUCK_KERNEL, FAKE_NO_NAMES=1)
        inspection = self.dump_when(self.ranks[1], lambda d: "streams" in d["inspection"])[
            "inspection"
        ]
        self.assertEqual(inspection["streams"][0]["launches"], [])
        self.assertTrue(inspection["gpus"][0]["incomplete"])
        self.assert_verdict("gpu_stall", [1])

    def test_they_can_be_left_alone(self):
        inspection = self.inspect(STUCK_KERNEL, HANGAR_KERNELS=0)
        self.assertFalse({"streams", "gpus", "device_comms"} & set(inspection))
        self.assert_verdict("gpu_stall", [1])


class Connections(OnStreams):
    def reading(self, third=REDUCE, last=SYNCHRONIZE, usual=REDUCE, **variables) -> dict:
        """Of a rank that waits in its third operation. The fake driver aborts on a bad read."""

        def script(rank):
            return ["init", usual, usual, "hang" if rank == 2 else third, usual, *last.split(";")]

        ranks = self.launch_on_streams(3, script, **variables)
        self.assert_stall("host_stall", [2])
        return self.settled_reading(ranks[0])

    def settled_reading(self, rank) -> dict:
        def is_settled(dump):
            (reading,) = dump["inspection"].get("device_comms", [{}])
            return "unread" in reading or reading.get("still_us", 0) > 0

        return self.dump_when(rank, is_settled)["inspection"]["device_comms"][0]

    def test_each_end_gives_the_counter_that_is_in_its_own_memory(self):
        reading = self.reading()
        self.assertNotIn("moving", reading)
        send = {"peer": 1, "index": 0, "is_send": True, "step": 12, "head": 12}
        recv = {"peer": 2, "index": 0, "step": 12, "tail": 0}
        ring = {"behind": True, "prev": 2, "next": 1, "up": -1, "down": []}
        channels = [
            ring | {"channel": 0, "work_counter": 2, "connections": [recv | {"flagged": 13}, send]},
            ring | {"channel": 2, "work_counter": 4, "connections": [recv, send]},
        ]
        self.assertEqual(reading["channels"], channels)

    def test_a_rank_that_has_finished_and_begun_teardown_is_read_too(self):
        def script(rank):
            return ["init", REDUCE, SYNCHRONIZE, "hang" if rank else "finalize", "hang"]

        ranks = self.launch_on_streams(2, script)
        self.wait_for_stall()
        self.dump_when(ranks[0], lambda dump: dump["communicators"][0]["phase"] != "ready")
        self.assertEqual(self.settled_reading(ranks[0])["channels"][0]["work_counter"], 1)

    def test_work_that_is_counted_early_does_not_put_the_next_kernel_behind(self):
        channels = self.reading(EXCHANGE)["channels"]
        found = [(channel["work_counter"], channel["behind"]) for channel in channels]
        self.assertEqual(found, [(3, False), (6, False)])

    def test_a_rank_that_is_blocked_in_a_copy_to_pageable_memory(self):
        self.assertIn("channels", self.reading(last="copy stream=4 pageable=target"))

    def test_a_rank_that_is_blocked_in_a_large_copy_from_pageable_memory(self):
        self.assertIn("channels", self.reading(last="copy stream=4 pageable=source bytes=8000000"))

    def test_a_rank_that_is_blocked_in_a_synchronous_copy(self):
        third, last = "all_reduce stream=0", "copy pageable=source synchronous=1"
        self.assertIn("channels", self.reading(third, last, usual=third))

    def test_another_threads_copy_keeps_its_place_in_the_stream(self):
        reading = self.reading(last="thread;copy stream=4 pageable=target;end;hang")
        self.assertIn("blocked in CUDA", reading["unread"])

    def test_copies_that_cuda_only_queues_do_not_wait(self):
        queued = ["copy stream=4", "copy stream=4 pageable=source bytes=1000000"]
        captured = capture("copy stream=4 pageable=target")
        script = ["init", STUCK_KERNEL, REDUCE, *queued, *captured, REDUCE, "hang"]
        (rank,) = self.launch_on_streams(1, script)
        self.wait_for_stall()
        self.assertEqual(self.states(rank), ["enqueued", "enqueued"])

    def test_a_wild_pointer_is_not_followed(self):
        self.assertIn("not this GPU's", self.reading(FAKE_DAMAGE="wild")["unread"])

    def test_nor_is_one_to_another_gpu(self):
        self.assertIn("not this GPU's", self.reading(FAKE_DAMAGE="remote")["unread"])

    def test_a_copy_that_never_ends_holds_up_no_dump(self):
        self.assertIn("did not answer", self.reading(FAKE_READ_STREAM=4)["unread"])
