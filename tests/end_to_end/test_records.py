"""What a dump says about the calls that a job made."""

from formats import rows
from jobs import NEVER, JobTest, repeat

LARGE = 1 << 20
STEPS = LARGE * 4 // (128 << 10)  # of a send of that many float32
WINDOW = 8  # steps that a sender may be ahead


def stages(transfer: dict) -> list[int]:
    return [transfer.get(stage, 0) for stage in ("create", "post", "recv", "send", "done")]


class Calls(JobTest):
    def finish(self, size, script, **variables):
        self.launch(size, script, HANGAR_TIMEOUT=NEVER, **variables)
        self.wait_for_success()
        return [self.dump_of(rank) for rank in self.ranks]

    def test_each_collectives_arguments(self):
        calls = {
            "all_reduce count=1 type=9 reduction=4": ("AllReduce", 1, "bfloat16", "avg", -1),
            "reduce count=2 type=4 reduction=3 root=1": ("Reduce", 2, "int64", "min", 1),
            "reduce_scatter count=3 reduction=1": ("ReduceScatter", 3, "float32", "prod", -1),
            "broadcast count=4 type=0 root=1": ("Broadcast", 4, "int8", "none", 1),
            "bcast count=5 type=1": ("Broadcast", 5, "uint8", "none", 0),
            "all_gather count=6 type=6": ("AllGather", 6, "float16", "none", -1),
            "all_to_all count=7 type=8": ("AlltoAll", 7, "float64", "none", -1),
            "gather count=8 type=10 root=1": ("Gather", 8, "float8e4m3", "none", 1),
            "scatter count=9 type=3 stream=4096": ("Scatter", 9, "uint32", "none", 0),
        }
        first, second = self.finish(2, ["init", *calls, "finalize", "destroy"])
        init, *ops, finalize, destroy = rows(first)
        fields = ("op", "count", "type", "reduction", "peer")
        self.assertEqual([tuple(op[f] for f in fields) for op in ops], list(calls.values()))
        self.assertEqual([op["seq"] for op in ops], list(range(1, 10)))
        lifecycle = [op["op"] for op in (init, finalize, destroy)]
        self.assertEqual(lifecycle, ["CommInit", "CommFinalize", "CommDestroy"])
        self.assertEqual(int(ops[-1]["stream"], 16), 4096)
        for op in ops:
            times = [op[name] for name in ("called_us", "enqueued_us", "started_us", "ended_us")]
            self.assertEqual(times, sorted(times))
            self.assertEqual((op["state"], op["thread"]), ("completed", self.ranks[0].pid))
        for field in "id", "library_hash", "hash", "site_hash":
            self.assertEqual(first["communicators"][0][field], second["communicators"][0][field])

    def test_a_group_and_its_pairs(self):
        def script(rank):
            swap = [
                f"send peer={1 - rank} count={rank + 1}",
                f"recv peer={1 - rank} count={2 - rank}",
            ]
            return ["init", "group_start", "group_start", *swap, "group_end", "group_end", "bcast"]

        first, second = self.finish(2, script)
        self.assertEqual([op["group"] for op in rows(first)], [1, 2, 2, 4])
        (ours,), (theirs,) = first["peers"], second["peers"]
        self.assertEqual((ours["peer"], ours["sent"], ours["received"]), (1, 1, 1))
        self.assertEqual(ours["sent_hash"], theirs["received_hash"])
        self.assertNotEqual(ours["sent_hash"], ours["received_hash"])

    def test_a_refused_call_takes_no_place(self):
        def script(rank):
            refused = ["broadcast root=9", "send peer=9"] if rank else []
            return ["on_error do=continue", "init", *refused, "all_reduce"]

        _, dump = self.finish(2, script)
        outcomes = [(op["outcome"], op.get("seq")) for op in rows(dump)[1:]]
        self.assertEqual(outcomes, [("rejected", None), ("rejected", None), ("none", 1)])
        self.assert_verdict("healthy", [])

    def test_algorithm_protocol_and_only_listed_variables(self):
        settings = {"NCCL_ALGO": "Tree", "NCCL_PROTO": "LL128", "NCCL_API_TOKEN": "secret"}
        dump, _ = self.finish(2, ["init", "all_reduce"], **settings)
        self.assertEqual([rows(dump)[1][f] for f in ("algorithm", "protocol")], ["Tree", "LL128"])
        self.assertEqual(dump["environment"]["NCCL_ALGO"], "Tree")
        self.assertNotIn("secret", str(dump))

    def test_the_ring_is_small_and_its_history_long(self):
        script = ["init", *repeat(20000, "all_reduce"), "mark name=full", "await name=go"]
        (rank,) = self.launch(1, script, HANGAR_TIMEOUT=NEVER)
        self.wait_for_mark("full")
        (ring,) = self.rings()
        self.assertLessEqual(ring.stat().st_size, 4 << 20)
        self.mark("go")
        self.wait_for_success()
        latest = [op["seq"] for op in rows(self.dump_of(rank))[-8192:]]
        self.assertEqual(latest, list(range(20001 - 8192, 20001)))


class Proxy(JobTest):
    def stall(self, step, **variables):
        waiting, _ = self.launch_faulty(2, 1, ["hang"], [step], **variables)
        self.assert_stall("host_stall", [1])
        return self.dump_of(waiting)

    def test_a_receive_stops_at_post(self):
        dump = self.stall(f"recv peer=1 count={LARGE}")
        (transfer,) = dump["proxy"]
        self.assertEqual(stages(transfer), [STEPS, WINDOW, 0, 0, 0])
        found = (transfer["op"], transfer["peer"], transfer.get("is_send"))
        self.assertEqual(found, (dump["pending"][0]["id"], 1, None))

    def test_a_send_stops_with_data_that_nobody_takes(self):
        (transfer,) = self.stall(f"send peer=1 count={LARGE}")["proxy"]
        self.assertEqual(stages(transfer), [STEPS, 2 * WINDOW, 2 * WINDOW, WINDOW, WINDOW])
        self.assertTrue(transfer["is_send"])

    def test_finished_transfers_have_passed_every_stage(self):
        finished = rows(self.stall("all_reduce"), "proxy_history")
        self.assertEqual(len(finished), 6)  # three operations, two directions
        for transfer in finished:
            self.assertEqual(stages(transfer), [transfer["create"]] * 5)
            times = [
                transfer[f"{stage}_us"] for stage in ("create", "post", "recv", "send", "done")
            ]
            self.assertEqual(times, sorted(times))

    def test_turned_off(self):
        dump = self.stall("all_reduce", HANGAR_PROXY=0)
        self.assertEqual((dump["proxy"], dump["proxy_history"]["length"]), ([], 0))
        self.assertEqual(dump["pending"][0]["algorithm"], "Ring")
