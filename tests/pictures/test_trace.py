"""The timeline keeps the rules of the Chrome trace format, and says what happened."""

import json
from collections import defaultdict

from evidence import FIXTURES, PYTORCH, SCENARIOS, PictureTest, other_tools_evidence
from jobs import JobTest


class Trace:
    def __init__(self, text: str):
        whole = json.loads(text)
        self.summary, self.events = whole["otherData"], whole["traceEvents"]
        names = [event for event in self.events if event["name"].endswith("_name")]
        self.names = {e["tid"]: e["args"]["name"] for e in names if e["ph"] == "M"}
        self.slices = [event for event in self.events if event["ph"] == "X"]
        for event in self.slices:
            event["end"] = event["ts"] + event["dur"]
        self.end = max(event["end"] for event in self.slices)

    def of(self, rank: int, category: str) -> list[dict]:
        def is_its(event):
            return self.names[event["pid"]].removeprefix("CAUSE ").split()[1:2] == [str(rank)]

        return [event for event in self.slices if event["cat"] == category and is_its(event)]

    def stages(self, parent: dict) -> list[str]:
        return [
            event["name"]
            for event in self.slices
            if event["cat"] == "stage"
            and event["tid"] == parent["tid"]
            and parent["ts"] <= event["ts"] < parent["end"]
        ]


class Timeline(PictureTest):
    def trace(self, *arguments) -> Trace:
        result = self.analyze("--trace", "-", *arguments)
        trace, self.warnings = Trace(result.stdout), result.stderr
        open_until = defaultdict(list)
        for event in sorted(trace.slices, key=lambda event: (event["ts"], -event["dur"])):
            self.assertTrue(0 <= event["ts"] < event["end"] < 2**63 // 1000, event)
            self.assertLessEqual({event["pid"], event["tid"]}, trace.names.keys())
            ends = open_until[event["tid"]]
            while ends and ends[-1] <= event["ts"]:
                ends.pop()
            self.assertEqual(len(ends), event["cat"] == "stage", event)
            self.assertLessEqual(event["end"], ends[-1] if ends else trace.end, event)
            ends.append(event["end"])
        return trace

    def test_slices_nest_and_causes_are_marked_for_every_fault(self):
        for evidence in SCENARIOS + other_tools_evidence(*(p.name for p in PYTORCH.iterdir())):
            with self.subTest(evidence):
                trace, report = self.trace(evidence), self.report(evidence)
                marked = [rank for rank in trace.summary["ranks"] if trace.of(rank, "cause")]
                self.assertEqual(marked, report["culprits"])
                self.assertEqual(trace.summary["verdict"], report["verdict"])

    def test_stuck_operations_run_to_the_end(self):
        trace = self.trace(FIXTURES / "stuck_compute_kernel")
        self.assertIn("CAUSE rank 1 on vm (node1)", trace.names.values())
        for rank in range(4):
            *earlier, last = trace.of(rank, "operation")
            self.assertEqual((last["name"], last["end"]), ("STUCK AllReduce #4", trace.end))
            self.assertEqual(trace.stages(last)[-1], "enqueued" if rank == 1 else "started")
            self.assertEqual({event["args"]["state"] for event in earlier}, {"completed"})

    def test_times_are_the_recorded_ones(self):
        recorded = {}
        self.copy(FIXTURES / "link_black_hole", lambda rank, dump: recorded.update({rank: dump}))
        trace = self.trace(FIXTURES / "link_black_hole")
        (operation,), start = recorded[1]["pending"], trace.summary["start_us"]
        self.assertEqual(
            trace.of(1, "operation")[-1]["args"]["called_at_us"] + start, operation["called_us"]
        )
        started = [event for event in trace.of(1, "stage") if event["name"] == "started"]
        self.assertEqual(started[-1]["ts"] + start, operation["started_us"])

    def test_a_dead_ranks_work_ends_with_it(self):
        trace = self.trace(FIXTURES / "killed_inside_a_collective")
        (rank,) = self.report(FIXTURES / "killed_inside_a_collective")["culprits"]
        (death,) = trace.of(rank, "cause")
        self.assertAlmostEqual(trace.of(rank, "operation")[-1]["end"], death["ts"], delta=1)
        self.assertGreater(death["dur"], 1e6)

    def test_a_transfer_shows_its_stages(self):
        trace = self.trace(FIXTURES / "link_black_hole")
        stuck = [event for event in trace.of(1, "transfer") if event["end"] == trace.end]
        (send,) = [event for event in stuck if trace.names[event["tid"]] == "channel 0 to rank 2"]
        self.assertEqual(send["name"], "send for AllReduce #4")
        self.assertEqual(send["args"], {"create": 12, "post": 7, "recv": 7, "send": 7, "done": 3})
        expected = ["post 7/12", "recv 7/12", "send 7/12", "waits for network"]
        self.assertEqual(trace.stages(send), expected)

    def test_the_first_divergence_is_marked(self):
        trace = self.trace(FIXTURES / "skipped_look_alike")
        self.assertIn(
            "DIVERGES AllReduce #8", [event["name"] for event in trace.of(2, "operation")]
        )

    def test_a_host_whose_clock_is_off_is_aligned(self):
        def moved(record):
            return {
                k: v + 300_000_000 if k.endswith("_us") and v > 1e15 else v
                for k, v in record.items()
            }

        def set_clock_ahead(rank, dump):
            if rank != 2:
                return
            for table in "history", "proxy_history":
                for name in [name for name in dump[table] if name.endswith("_us")]:
                    dump[table][name] = [
                        moved({name: cell or 0})[name] or cell for cell in dump[table][name]
                    ]
            for table in "communicators", "pending", "proxy":
                dump[table] = [moved(record) for record in dump[table]]
            dump |= moved(dump) | {"process": moved(dump["process"]) | {"clock": "another"}}

        true = self.trace(FIXTURES / "link_black_hole").of(2, "operation")
        aligned = self.trace(self.copy(FIXTURES / "link_black_hole", set_clock_ahead))
        for before, after in zip(true, aligned.of(2, "operation"), strict=True):
            self.assertAlmostEqual(before["ts"], after["ts"], delta=100_000)

    def test_absurd_times_still_make_a_valid_trace(self):
        def spoil(rank, dump):
            for operation in dump["pending"]:
                operation |= {"called_us": 2**64 - 1 - rank, "started_us": 1}
            dump["history"]["called_us"][-1] = 2**62 * (rank - 1)
            dump["process"]["heartbeat_us"] = 2**63 * (rank % 2)

        self.assertTrue(
            self.trace(self.copy(FIXTURES / "link_black_hole", spoil)).of(0, "operation")
        )

    def test_evidence_without_times_says_so(self):
        trace = self.trace(PYTORCH / "killed/ras.json")
        self.assertIn("has no times", self.warnings)
        self.assertEqual(trace.of(0, "state")[0]["name"], "waiting in collective #4")

    def test_a_large_job_is_bounded_and_the_user_can_choose(self):
        job = self.generate(256, "stall", 77, operations=1000)
        trace = self.trace(job)
        kept = trace.summary["ranks"]
        self.assertEqual((len(kept), 77 in kept), (32, True))
        self.assertIn(
            f"32 of 256 ranks, and --ranks chooses others: {','.join(map(str, kept))}\n",
            self.warnings,
        )
        self.assertLess(len(trace.of(77, "operation")), 700)
        self.assertRegex(self.warnings, r"leaves out \d+ older")
        trace = self.trace(job, "--ranks", "77,200-206/3")
        self.assertEqual(trace.summary["ranks"], [77, 200, 203, 206])
        self.assertGreater(len(trace.of(77, "operation")), 900)


class RealJob(JobTest):
    def test_ranks_that_share_a_process_each_get_their_own_operations(self):
        def step(ranks):
            return ["group_start", *(f"all_reduce comm={rank}" for rank in ranks), "group_end"]

        steps = ["init_all size=3", *step([0, 1, 2]), *step([0, 2])]
        self.launch(1, steps, RANK=None, WORLD_SIZE=None)
        self.wait_for_stall()
        trace = Trace(self.hangar("analyze", self.dump_folder, "--trace", "-").output)
        for rank in range(3):
            names = [event["name"] for event in trace.of(rank, "operation")]
            stuck = [] if rank == 1 else ["STUCK AllReduce #2"]
            self.assertEqual(names, ["CommInit", "AllReduce #1", *stuck])
        self.assertEqual(len(trace.of(1, "cause")), 1)
