"""GPUs that are stopped in a kernel which is not NCCL's: which one, and whom it waits for."""

import hashlib
import json
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

from constructed import (
    HANGAR,
    IN_CUDA,
    IN_EVENT_LOOP,
    IN_GLOO,
    IN_LOADER,
    ConstructedTest,
    dump_of,
    in_three_lines,
    rank,
    sleeping,
    stack,
)

BARRIER, SPIN, FILL, GRAPH = "peer_barrier", "spin_kernel(long)", "fill_kernel", "a graph"
COMPUTE, SIDE, NCCL = (f"{handle:016x}" for handle in (0xC0, 0x51DE, 0xCC))
QUEUED = {"state": "enqueued", "stream": NCCL}
IN_SERVER = stack(native=["libc.so.6 accept4"], wchan="inet_csk_accept", line=41)


def id_of(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def launch(name: str, first: int, last=0, kernels=None) -> dict:
    what = {"name": name} if kernels is None else {"kernels": kernels, "kernel_count": len(kernels)}
    return {"id": id_of(name), "first": first, "last": last or first} | what


def stream(*launches: dict, age=40.0, handle=COMPUTE, **others) -> dict:
    usual = {"stream": handle, "device": 0, "age_us": round(age * 1e6), "launches": list(launches)}
    return usual | others


def gpu(*streams: dict, reached=None, incomplete=False, **others) -> dict:
    """A rank whose GPU has `reached` so many launches of each name, and those that it is in."""
    counts = {id_of(name): count for name, count in (reached or {}).items()}
    counts |= {each["id"]: each["last"] for one in streams for each in one["launches"]}
    inspection = {
        "streams": list(streams),
        "gpus": [{"device": 0, "reached": counts, "incomplete": incomplete}],
    }
    facts = {"thread": IN_CUDA, "inspection": inspection, "comm": {"device": 0}} | others
    if streams:
        oldest = max(one["age_us"] for one in streams) / 1e6
        facts["in_kernel_us"] = facts.get("seen", 140.0) - oldest
    return rank(**facts)


def at_barrier(number=6, **others) -> dict:
    return gpu(stream(launch(BARRIER, number)), **others)


def late(count=5, **others) -> dict:
    return gpu(**{"reached": {BARRIER: count}, "thread": IN_LOADER} | others)


def spins(**others) -> dict:
    return gpu(stream(launch(SPIN, 2)), **{"waits": True, "op": QUEUED} | others)


def in_nccl(**reached: int) -> dict:
    return gpu(reached={SPIN: 1} | reached, waits=True)


def group(*ranks: int, waits=False) -> tuple:
    return list(ranks), 3, waits


def names_in(report: dict) -> list[list[str]]:
    return [kernel["names"] for kernel in report["findings"][0]["kernels"]]


def printed(ranks: list[dict], *command: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for number, facts in enumerate(ranks):
            text = json.dumps(dump_of(number, len(ranks), facts))
            Path(folder, f"rank{number}.json").write_text(text)
        path = Path(folder, "rank0.json") if command == ("show",) else folder
        return subprocess.run([HANGAR, *command, path], capture_output=True, text=True).stdout


class Names(ConstructedTest):
    def test_a_stalled_gpu_is_named_with_its_kernel_and_its_host(self):
        report = self.analyze([in_nccl(), spins(), in_nccl()])
        self.assertEqual(
            (report["verdict"], report["culprits"], report["bad_hosts"], names_in(report)),
            ("gpu_stall", [1], ["node1"], [[SPIN]]),
        )
        self.assertNotIn("cupti", json.dumps(report))

    def test_every_candidate_is_printed(self):
        names = [f"kernel_{number}" for number in range(8)]
        stalled = gpu(stream(*(launch(name, 3, 9) for name in names)), waits=True, op=QUEUED)
        for command in "analyze", "show":
            text = printed([stalled, in_nccl(), in_nccl()], command)
            self.assertEqual([name for name in names if name in text], names, text)

    def test_cupti_is_advised_only_without_names(self):
        for stalled in gpu(stream(), waits=True, op=QUEUED), rank(waits=True, op=QUEUED):
            self.assertIn("--cupti", printed([stalled, in_nccl(), in_nccl()], "analyze"))

    def test_cupti_knows_better(self):
        stalled = gpu(stream(launch(FILL, 3), launch(SPIN, 2)), waits=True, op=QUEUED)
        stalled["inspection"]["kernels"] = [{"stream": COMPUTE, "name": SPIN, "age_us": 1}]
        self.assertEqual(names_in(self.analyze([stalled, in_nccl(), in_nccl()])), [[SPIN]])

    def test_a_long_template_keeps_its_own_name(self):
        arguments = ", ".join(["cute::tuple<cute::C<128>, (anonymous namespace)::Tile<64>>"] * 20)
        name = f"void {'deep::' * 30}(anonymous namespace)::attention<{arguments}>(Params, int)"
        ranks = [gpu(stream(launch(name, 2)), waits=True, op=QUEUED), in_nccl(), in_nccl()]
        self.assertRegex(printed(ranks, "analyze"), r"kernel +(deep::)*attention<\.\.\.>\n")
        self.assertEqual(names_in(self.analyze(ranks)), [[name]])

    def test_a_name_stays_text(self):
        name = "\x1b[2J</script>%n\nHANG"
        ranks = [*[gpu(stream(launch(name, 1)))] * 2, late()]
        for command in "analyze", "show":
            self.assertIn("?[2J", printed(ranks, command))
        self.assertNotIn("\\u001b", json.dumps(self.analyze(ranks)))

    def test_a_kernel_that_never_ends_is_not_the_one_named(self):
        beside = stream(launch("server", 1), age=130, handle=SIDE)
        stalled = gpu(beside, stream(launch(SPIN, 2)), waits=True, op=QUEUED)
        report = self.analyze([stalled, *[gpu(beside, waits=True)] * 2])
        self.assertEqual((names_in(report), report["bad_hosts"]), ([[SPIN]], ["node0"]))

    def test_a_full_launch_queue_hides_no_kernel_that_was_seen_before_it(self):
        behind = QUEUED | {"stream": COMPUTE}
        for polled, culprits in (102, [1]), (100.2, []):
            ranks = [in_nccl(), spins(op=behind, gpu_polled_us=polled), in_nccl()]
            self.assertEqual(self.analyze(ranks)["culprits"], culprits)

    def test_a_rank_that_waits_for_its_gpu_before_the_call(self):
        for peer in in_nccl(), gpu(reached={SPIN: 1}, thread=IN_GLOO):
            report = self.analyze([peer, spins(waits=False), peer])
            self.assertEqual(
                (report["verdict"], report["culprits"], names_in(report)),
                ("gpu_stall", [1], [[SPIN]]),
            )


class Waits(ConstructedTest):
    def test_a_late_rank_with_and_without_a_call_pending(self):
        for waiting in at_barrier(), at_barrier(waits=True, op=QUEUED):
            for size in 2, 4:
                report = self.assert_verdict(
                    [*[waiting] * (size - 1), late()], "host_stall", [size - 1], says="train.py:30"
                )
                finding = report["findings"][0]
                self.assertEqual(
                    (finding["victims"], finding["confidence"], names_in(report)),
                    (list(range(size - 1)), "high", [[BARRIER]]),
                )

    def test_but_not_after_a_moment(self):
        waiting = gpu(stream(launch(BARRIER, 6), age=0.4))
        self.assert_verdict([waiting, waiting, late(worked_us=139.5)], "healthy", [])

    def test_a_rank_that_works(self):
        working = late(worked_us=139, work="writing 70 MiB/s")
        self.assert_verdict([at_barrier(), working, at_barrier()], "paused", [1], says=BARRIER)

    def test_or_that_worked_as_the_wait_began(self):
        waiting = gpu(stream(launch(BARRIER, 6), age=26))
        ranks = [waiting, waiting, late(worked_us=114.2, work="running GPU kernels")]
        self.assert_verdict(ranks, "paused", [2], says="which is running GPU kernels")

    def test_a_server_that_waits_for_requests(self):
        ranks = [late(thread=IN_SERVER, trains=False), *[at_barrier(trains=False)] * 2]
        self.assert_verdict(ranks, "paused", [0], says="the job is idle")

    def test_but_not_surely_in_a_kernel_that_has_never_ended(self):
        ranks = [late(0, thread=IN_SERVER, trains=False), at_barrier(1, trains=False)]
        self.assert_verdict(ranks, "paused", [0], says="HANGAR_MAX_PAUSE")

    def test_a_rank_that_is_gone_and_left_no_counts(self):
        ends = {
            "dead": {"fate": "dead", "signal": 9},
            "frozen": {"fate": "frozen"},
            "exited": {"fate": "exited", "exit_status": 0},
        }
        for verdict, end in ends.items():
            for waiting in [at_barrier()], [at_barrier(waits=True, op=QUEUED)] * 3:
                report = self.analyze([rank(seen=100, **end), *waiting])
                self.assertEqual((report["verdict"], report["culprits"]), (verdict, [0]))
                self.assertEqual(names_in(report), [[BARRIER]])

    def test_but_ranks_may_finish_before_the_last_kernel(self):
        finished = rank(seen=130, fate="exited", exit_status=0)
        self.assert_verdict([gpu(stream(launch(SPIN, 7), age=5)), finished], "healthy", [])

    def test_a_rank_that_left_no_dump(self):
        for waiting in at_barrier(), at_barrier(waits=True, op=QUEUED):
            ranks = [waiting, waiting, None, waiting]
            self.assert_verdict(ranks, "missing", [2], says=BARRIER)

    def test_a_rank_whose_own_gpu_is_in_an_earlier_kernel(self):
        for thread in IN_CUDA, IN_EVENT_LOOP:
            stalled = spins(reached={BARRIER: 5}, waits=False, thread=thread)
            for size in 1, 3:
                report = self.analyze([stalled, *[at_barrier(reached={SPIN: 1})] * size])
                if size == 1 and thread == IN_CUDA:  # each may be waiting for the other
                    self.assertEqual(report["bad_hosts"], [])
                    continue
                self.assertEqual((report["verdict"], report["culprits"]), ("gpu_stall", [0]))
                self.assertEqual(names_in(report), [[SPIN], [BARRIER]])

    def test_and_one_that_may_only_seem_to_have_got_there(self):
        for pending in {}, {"waits": True, "op": QUEUED}:
            stalled = gpu(stream(launch(SPIN, 2), launch(BARRIER, 6)), **pending)
            for size in 1, 3:
                ranks = [stalled, *[at_barrier(reached={SPIN: 1}, **pending)] * size]
                self.assert_verdict(ranks, "gpu_stall", [0], says=SPIN)

    def test_but_not_beside_a_late_rank_or_for_a_launch_that_all_have_made(self):
        wider = gpu(stream(launch(SPIN, 2), launch(BARRIER, 6)))
        self.assert_verdict([wider, at_barrier(reached={SPIN: 1}), late()], "host_stall", [2])
        self.assert_verdict([wider, *[at_barrier(reached={SPIN: 2})] * 2], "job_stall", [])

    def test_the_chain_goes_on_through_nccl(self):
        between = late(thread=IN_CUDA, subgroup=group(2, 3, waits=True))
        cause = gpu(reached={BARRIER: 6}, thread=IN_LOADER, subgroup=group(2, 3))
        report = self.assert_verdict(
            [at_barrier(), at_barrier(), between, cause], "host_stall", [3]
        )
        self.assertEqual(report["findings"][0]["victims"], [0, 1, 2])

    def test_one_tensor_group_of_a_mesh(self):
        passed = gpu(reached={BARRIER: 6}, waits=True)
        ranks = [at_barrier(waits=True, op=QUEUED), late(), passed, passed]
        self.assert_verdict(ranks, "host_stall", [1], says=BARRIER)

    def test_windows_differ(self):
        ranks = [
            gpu(stream(launch(FILL, 20, 24), launch(BARRIER, 4, 6))),
            gpu(stream(launch(BARRIER, 6, 9), launch(SPIN, 3))),
            late(reached={BARRIER: 5, FILL: 24, SPIN: 2}),
        ]
        report = self.assert_verdict(ranks, "host_stall", [2])
        self.assertEqual(names_in(report), [[BARRIER]])

    def test_a_rank_that_is_further_behind_several(self):
        self.assert_verdict([at_barrier(), at_barrier(), late(2)], "host_stall", [2])

    def test_but_not_behind_one(self):
        report = self.analyze([spins(), in_nccl(), gpu(thread=IN_GLOO)])
        self.assertEqual((report["verdict"], report["culprits"]), ("gpu_stall", [0]))

    def test_a_rank_that_skipped_the_kernel(self):
        skipper = late(thread=IN_CUDA, waits=True)
        for waiting in at_barrier(), at_barrier(waits=True, op=QUEUED):
            self.assert_verdict([waiting, skipper, waiting], "deadlock", [1], says="skipped")

    def test_but_not_a_pipelines_next_stage(self):
        stuck = at_barrier(waits=True, op=QUEUED, subgroup=group(0, 1))
        for reached in {}, {BARRIER: 5}, {BARRIER: 2}:
            later = gpu(reached=reached, waits=True)
            self.assert_verdict([stuck, stuck, later, later], "gpu_stall", [0, 1], says=BARRIER)

    def test_nor_if_that_stage_is_smaller_or_partly_unseen(self):
        stuck = at_barrier(waits=True, op=QUEUED, subgroup=group(0, 1))
        later = gpu(reached={BARRIER: 5}, waits=True)
        for others in [], [None], [gpu(reached={BARRIER: 4}, waits=True)]:
            self.assert_verdict([stuck, stuck, later, *others], "gpu_stall", [0, 1])

    def pairs(self, *ranks: dict) -> list[dict]:
        return [
            facts and facts | {"subgroup": group(number & ~1, number | 1)}
            for number, facts in enumerate(ranks)
        ]

    def test_a_pair_that_skipped_a_kernel_of_all(self):
        stuck, skipper = at_barrier(waits=True, op=QUEUED), late(thread=IN_CUDA, waits=True)
        self.assert_verdict(self.pairs(*[stuck] * 4, skipper, skipper), "deadlock", [4, 5])

    def test_one_of_a_pair_that_skipped_the_kernel(self):
        stuck, skipper = at_barrier(waits=True, op=QUEUED), late(thread=IN_CUDA, waits=True)
        passed = gpu(reached={BARRIER: 6}, waits=True)
        self.assert_verdict(self.pairs(stuck, skipper, *[passed] * 6), "deadlock", [1])
        self.assert_verdict([stuck, skipper], "gpu_stall", [0], says="its one peer has skipped")

    def test_but_not_a_later_stage_that_waits_for_it_alone(self):
        stuck = gpu(stream(launch(FILL, 7, 12)), subgroup=group(0, 1))
        later = gpu(reached={FILL: 6}, subgroup=group(0, 1, waits=True))
        others = [gpu(reached={FILL: 12}, waits=True)] * 6
        self.assert_verdict([stuck, later, *others], "gpu_stall", [0])

    def test_one_of_a_pair_that_left_no_dump(self):
        passed = gpu(reached={BARRIER: 6}, waits=True)
        ranks = self.pairs(at_barrier(waits=True, op=QUEUED), None, *[passed] * 6)
        self.assert_verdict(ranks, "missing", [1])

    def test_ranks_that_worked_between_the_launch_and_the_wait(self):
        waiting = gpu(stream(launch(BARRIER, 6), age=20), seen=120, worked_us=102, work="computing")
        self.assert_verdict([waiting, waiting, late(seen=120)], "host_stall", [2])

    def test_a_stalled_gpu_beside_a_dead_rank_that_it_does_not_need(self):
        ranks = [
            rank(seen=100, fate="dead", signal=9),
            gpu(reached={SPIN: 1}),
            gpu(reached={SPIN: 1}, subgroup=group(2, 3, waits=True)),
            spins(waits=False, subgroup=group(2, 3)),
        ]
        report = self.analyze(ranks)
        self.assertIn(3, report["culprits"])
        self.assertEqual(report["bad_hosts"], [])

    def test_a_stream_that_may_only_wait_for_nccl(self):
        victim = gpu(stream(launch(FILL, 9), may_wait=True), waits=True)
        report = self.assert_verdict([victim, victim, late(reached={FILL: 8})], "host_stall", [2])
        self.assertNotIn(FILL, json.dumps(report))

    def test_a_replay_whose_operation_is_only_presumed_to_have_started(self):
        presumed = {"stream": COMPUTE, "graph": 1, "start_presumed": True}
        replay = stream(launch(GRAPH, 6, kernels=[BARRIER]))
        ranks = [gpu(replay, op=presumed, subgroup=group(0, 1, waits=True))] * 2
        self.assert_verdict([*ranks, late(reached={GRAPH: 5})], "host_stall", [2], says=BARRIER)

    def test_counts_that_are_incomplete_show_no_skip(self):
        unknown = gpu(incomplete=True, waits=True)
        self.assert_verdict([at_barrier(1), at_barrier(1), unknown], "gpu_stall", [0, 1])


class CountsThatShowNothing(ConstructedTest):
    WORKING = late(4, worked_us=139, work="writing 70 MiB/s")

    def waiting_ranks(self):
        for pending in {}, {"waits": True, "op": QUEUED}:
            yield [gpu(stream(), **pending)] * 3
            yield [gpu(stream(launch(name, 6, kernels=[BARRIER])), **pending) for name in "abc"]

    def test_a_checkpoint_is_no_hang(self):
        for waiting in *self.waiting_ranks(), [at_barrier()] * 3:
            self.assert_verdict([*waiting, self.WORKING], "paused", [3])

    def test_nor_is_it_for_one_gpu_and_its_partner(self):
        uncounted = rank(thread=IN_LOADER, worked_us=139, work="writing 70 MiB/s")
        for waiting in *self.waiting_ranks(), [at_barrier()]:
            for working in self.WORKING, uncounted:
                self.assert_verdict([waiting[0], working], "paused", [1])

    def test_but_a_gpu_waits_for_no_rank_that_has_passed_its_launch(self):
        passed = late(6, worked_us=139, work="writing 70 MiB/s")
        for others in [passed], [passed, self.WORKING]:
            self.assert_verdict([at_barrier(), *others], "gpu_stall", [0])

    def test_nor_for_an_idle_server_that_runs_other_kernels(self):
        idle = gpu(reached={FILL: 3}, thread=IN_SERVER, trains=False)
        self.assert_verdict([at_barrier(trains=False), idle], "gpu_stall", [0])

    def test_a_stalled_host_is_named_with_doubt(self):
        for waiting in self.waiting_ranks():
            report = self.assert_verdict([*waiting, late()], "host_stall", [3])
            self.assertEqual(report["findings"][0]["confidence"], "medium")

    def test_a_server_that_waits_for_requests(self):
        ranks = [*[gpu(stream(), trains=False)] * 3, late(thread=IN_SERVER, trains=False)]
        self.assert_verdict(ranks, "paused", [3])
        self.assert_verdict(ranks[2:], "paused", [1])

    def test_one_gpu_with_too_many_candidates_among_others(self):
        working = late(worked_us=139, work="writing 70 MiB/s")
        self.assert_verdict([gpu(stream()), at_barrier(), at_barrier(), working], "paused", [3])

    def test_a_whole_group_waits_for_no_other_replica(self):
        stuck = gpu(stream(), subgroup=group(0, 1))
        self.assert_verdict([stuck, stuck, self.WORKING, self.WORKING], "job_stall", [])


class NobodyIsBehind(ConstructedTest):
    def test_every_rank(self):
        self.assert_verdict([at_barrier()] * 3, "job_stall", [], says=BARRIER)

    def test_one_replica_beside_an_idle_one(self):
        stuck = at_barrier(trains=False, subgroup=group(0, 1))
        idle = late(thread=IN_EVENT_LOOP, trains=False)
        self.assert_verdict([stuck, stuck, idle, idle], "job_stall", [], says=BARRIER)

    def test_and_an_idle_replica_is_not_blamed_beside_a_late_rank(self):
        idle = late(thread=IN_EVENT_LOOP, trains=False)
        ranks = [at_barrier(subgroup=group(0, 1)), late(subgroup=group(0, 1)), idle, idle]
        self.assert_verdict(ranks, "host_stall", [1])

    def test_before_the_timeout_the_kernel_may_only_be_long(self):
        waiting = gpu(stream(launch(BARRIER, 6), age=5), worked_us=135)
        self.assert_verdict([waiting] * 3, "inconclusive", [], says=BARRIER)

    def test_a_kernel_that_never_ends_is_no_wait(self):
        beside = stream(launch("server", 2), age=39.9, handle=SIDE)
        jobs = [
            {"thread": IN_EVENT_LOOP, "trains": False},
            {"worked_us": 139.5},
            {"moved": 139.99, "completed_us": 139.99},
        ]
        for job in jobs:
            self.assert_verdict([gpu(beside, **job)] * 3, "healthy", [])
            without = gpu(reached={"server": 1}, **job)
            self.assert_verdict([gpu(beside, **job)] * 2 + [without], "healthy", [])


class Hosts(ConstructedTest):
    def test_none_is_listed_while_another_rank_may_be_awaited(self):
        pair = [spins(waits=False, subgroup=group(0, 1)), gpu(subgroup=group(0, 1, waits=True))]
        for third, hosts in (
            (gpu(thread=IN_GLOO), ["node0"]),
            (gpu(thread=sleeping()), []),
            (None, []),
        ):
            report = self.analyze([*pair, third, gpu(thread=IN_GLOO)])
            self.assertEqual((report["culprits"], report["bad_hosts"]), ([0], hosts))

    def test_nor_while_a_peer_is_in_the_same_kernel(self):
        ranks = [
            at_barrier(subgroup=group(0, 1)),
            gpu(reached={BARRIER: 6}, subgroup=group(0, 1, waits=True)),
            at_barrier(thread=IN_EVENT_LOOP),
        ]
        self.assert_verdict(ranks, "gpu_stall", [0])

    def test_nor_for_a_wait_for_a_kernel_that_never_ends(self):
        beside = stream(launch("server", 1), age=130, handle=SIDE)
        ranks = [gpu(beside), *[gpu(beside, waits=True)] * 2]
        self.assert_verdict(ranks, "gpu_stall", [0], says="server")


class Processes(ConstructedTest):
    def test_each_rank_of_a_process_has_its_own_device(self):
        dump = dump_of(0, 2, at_barrier())
        dump["process"] |= {"rank": -1, "world_size": -1}
        first = dump["communicators"][0]
        dump["communicators"].append(first | {"number": 2, "rank": 1, "device": 1})
        dump["inspection"]["gpus"].append({"device": 1, "reached": {id_of(BARRIER): 5}})
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(dump, file)
            file.flush()
            result = subprocess.run([HANGAR, "analyze", "--json", file.name], capture_output=True)
        report = json.loads(result.stdout)
        self.assertEqual((report["culprits"], report["findings"][0]["victims"]), ([1], [0]))


class LargeJobs(ConstructedTest):
    SIZE = 1024

    def assert_anywhere(self, odd: dict, usual: list[dict], verdict: str):
        ranks = [usual[number % len(usual)] for number in range(self.SIZE)]
        culprit = random.Random(verdict).randrange(self.SIZE)
        ranks[culprit] = odd
        report = self.analyze(ranks)
        self.assertEqual((report["verdict"], report["culprits"]), (verdict, [culprit]))
        self.assertEqual(len(report["findings"][0]["victims"]), self.SIZE - 1)

    def test_one_late_rank(self):
        windows = [gpu(stream(launch(BARRIER, 6 - n % 3, 6 + n))) for n in range(5)]
        self.assert_anywhere(late(), windows, "host_stall")

    def test_one_that_skipped(self):
        skipper = late(thread=IN_CUDA, waits=True)
        self.assert_anywhere(skipper, [at_barrier(waits=True, op=QUEUED)], "deadlock")

    def test_one_stalled_gpu(self):
        self.assert_anywhere(spins(), [in_nccl()], "gpu_stall")

    def test_victims_of_an_absent_rank_are_not_opened(self):
        victim = gpu(stream(launch(FILL, 9), may_wait=True), waits=True)
        for last, is_opened in (late(), False), (spins(), True):
            dumps = [dump_of(number, 64, victim) for number in range(63)] + [dump_of(63, 64, last)]
            with tempfile.TemporaryDirectory() as folder:
                for number, dump in enumerate(dumps):
                    text = in_three_lines(dump)
                    damaged = text.replace('"streams":', '"streams"') if number == 40 else text
                    Path(folder, f"rank{number}.json").write_text(damaged)
                command = HANGAR, "analyze", "--json", folder
                report = subprocess.run(command, capture_output=True, text=True).stdout
            self.assertEqual(json.loads(report)["culprits"], [63])
            self.assertEqual("rank40.json" in report, is_opened, report)

    def test_every_pair_at_a_launch_of_its_own(self):
        ranks = [
            late(number + 1) if number % 2 else at_barrier(number + 3)
            for number in range(self.SIZE)
        ]
        self.assert_verdict(ranks, "host_stall", list(range(1, self.SIZE, 2)))


if __name__ == "__main__":
    unittest.main()
