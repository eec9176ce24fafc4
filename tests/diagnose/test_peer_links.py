"""Links between GPUs, by NCCL's counters, and operations whose start is only presumed."""

import copy
import json
import random

import constructed
import formats
import jsonschema
from constructed import ConstructedTest
from primitive_dumps import as_columns, dumps_of
from primitives import CHUNK, Communicator, Operation, Run

LARGE = 40 * CHUNK
DOUBT = "cannot be told here"


def start(op: Operation, size=4, per_node=None, channels=1, then=None) -> Run:
    return Run(Communicator(size, per_node or size, channels, random.Random(1)), op, then)


def cut(op: Operation, *links: tuple[int, int], after=0, data=True, credits=False, **job) -> Run:
    run = start(op, **job)
    run.advance(after)
    for link in links:
        run.cut(*link, data, credits)
    run.advance()
    return run


def stop(op: Operation, *ranks: int, after=0, **job) -> Run:
    run = start(op, **job)
    run.advance(after)
    run.stopped = set(ranks)
    run.advance()
    return run


def ring(protocol="Simple", count=LARGE, kind="AllReduce", channels=1) -> Operation:
    return Operation(kind, "Ring", protocol, count, channels=channels)


def sends(pairs, count=LARGE) -> Operation:
    return Operation("SendRecv", pairs=dict.fromkeys(pairs, count))


def everyone(size: int) -> list[tuple[int, int]]:
    return [(a, b) for a in range(size) for b in range(size) if a != b]


def reading_of(dump: dict) -> dict:
    return dump["inspection"]["device_comms"][0]


def end_of(dump: dict, peer: int, is_send: bool) -> dict:
    ends = reading_of(dump)["channels"][0]["connections"]
    return next(end for end in ends if (end["peer"], "is_send" in end) == (peer, is_send))


def spread_over_three(dump: dict, **fields):
    """The operations before and after its stuck one count as unfinished too."""
    stuck = dump["pending"][0] | fields
    dump["pending"] = [stuck | dict.fromkeys(("id", "group", "seq"), n) for n in (10, 11, 12)]
    dump["process"] |= {"operations": 12, "last_completed": 9}
    dump["communicators"][0]["collectives"] = 12
    del dump["history"]
    steps = dict.fromkeys(constructed.STAGES, 4)
    over = [record | steps | {"op": 10, "finished": True} for record in dump["proxy"]]
    dump["proxy_history"] = as_columns(over, "proxy_history")
    for record in dump["proxy"]:
        record["id"] += len(over)


class PeerTest(ConstructedTest):
    def check(self, dumps, verdict: str, culprits: list[int], says="", hosts=None) -> dict:
        report = self.analyze_dumps(dumps_of(dumps) if isinstance(dumps, Run) else dumps)
        text = json.dumps(report, indent=1)
        self.assertEqual((report["verdict"], report["culprits"]), (verdict, culprits), text)
        self.assertIn(says, text)
        if hosts is not None:
            self.assertEqual(report["bad_hosts"], hosts)
        return report


class MeasuredCounters(PeerTest):
    """What an H100 showed under NCCL 2.32.3, with the link from rank 1 to rank 2 cut."""

    def test_simple_tails(self):
        run = start(ring())
        for link in run.comm.connections.values():
            link.send_step = link.receive_step = link.head = link.tail = 72
        run.cut(1, 2)
        run.advance()
        dumps = dumps_of(run)
        ends = [end_of(dumps[rank], (rank - 1) % 4, False) for rank in (2, 3, 0, 1)]
        self.assertEqual([end["tail"] - end["step"] for end in ends], [0, 4, 8, 12])
        report = self.check(dumps, "network_stall", [1, 2], "from rank 1 to rank 2", ["node0"])
        self.assertEqual(report["findings"][0]["confidence"], "high")
        self.assertNotIn(DOUBT, json.dumps(report))
        schema = {"$defs": formats.DUMP_SCHEMA["$defs"], "$ref": "#/$defs/device_comm"}
        jsonschema.validate(reading_of(dumps[0]), schema)

    def test_ll_heads(self):
        dumps = dumps_of(cut(ring("LL", 1024), (1, 2)))
        ends = [end_of(dumps[rank], (rank + 1) % 4, True) for rank in (1, 2, 3, 0)]
        self.assertEqual([end["head"] - end["step"] for end in ends], [0, 1, 2, 3])
        self.check(dumps, "network_stall", [1, 2])


class DeadLinks(PeerTest):
    def test_every_link_of_every_shape(self):
        for kind, algorithm in ("AllReduce", "Ring"), ("Broadcast", "Ring"), ("AllReduce", "Tree"):
            for protocol, count in ("Simple", LARGE), ("LL", 1), ("LL128", 256):
                for sender in range(3):
                    with self.subTest(kind=kind, algorithm=algorithm, count=count, sender=sender):
                        run = cut(Operation(kind, algorithm, protocol, count), (sender, sender + 1))
                        self.check(run, "network_stall", [sender, sender + 1])

    def test_the_sender_has_gone_on_to_the_next_operation(self):
        run = cut(ring("LL", 256, "AllGather"), (2, 3), then=ring("LL", 1024))
        self.assertEqual(run.done, [0, 0, 1, 0])
        self.check(run, "network_stall", [2, 3])

    def test_links_between_nodes_stand_still_and_are_sound(self):
        run = cut(ring(kind="AllGather"), (3, 4), size=6, per_node=3)
        report = self.check(run, "network_stall", [3, 4], hosts=["node1"])
        self.assertEqual(
            [(k["sender"], k["receiver"]) for k in report["findings"][0]["links"]], [(3, 4)]
        )

    def test_a_dead_network_link_without_proxy_records_blames_no_peer_link(self):
        for op in ring(), ring("LL", 1), Operation("AllReduce", "Tree", "LL", 8):
            dumps = dumps_of(cut(op, (2, 3), (3, 0), size=6, per_node=3))
            for dump in dumps:
                dump["process"]["records_proxy"] = False
                del dump["proxy"], dump["proxy_history"]
            self.check(dumps, "network_stall", [])

    def test_in_mid_operation(self):
        self.check(cut(ring(), (2, 3), after=40), "network_stall", [2, 3])

    def test_lost_credits(self):
        run = cut(ring(), (2, 3), data=False, credits=True)
        self.check(run, "network_stall", [2, 3], "the sender was never told")

    def test_all_links_of_one_gpu(self):
        run = cut(ring(), (1, 2), (2, 3), credits=True)
        self.check(run, "network_stall", [2], DOUBT)

    def test_two_links(self):
        self.check(cut(ring(), (1, 2), (4, 5), size=8), "network_stall", [1, 2, 4, 5])

    def test_a_source_may_as_well_have_stopped(self):
        for op, link in (
            (sends([(3, 1)]), (3, 1)),
            (Operation("AllReduce", "Tree", count=LARGE), (3, 2)),
        ):
            self.check(cut(op, link), "network_stall", sorted(link), DOUBT, hosts=[])

    def test_one_pair_of_an_all_to_all(self):
        self.check(cut(sends(everyone(8)), (5, 2), size=8), "network_stall", [2, 5], "directions")
        self.check(
            cut(sends(everyone(8), 8), (5, 2), size=8), "network_stall", [2, 5], "from rank 5"
        )

    def test_threads_that_the_work_counter_does_not_wait_for(self):
        for op, link in (
            (Operation("AllReduce", "Tree", "LL", 8), (2, 3)),
            (Operation("AllReduce", "Tree", count=3 * CHUNK), (2, 3)),
            (sends(everyone(4), 8), (0, 2)),
            (sends(everyone(4)), (3, 1)),
        ):
            with self.subTest(kind=op.kind, link=link):
                run = cut(op, link)
                self.assertFalse(any(run.is_behind(rank, 0) for rank in range(4)))
                self.check(run, "network_stall", sorted(link))

    def test_later_sends_of_no_bytes_are_not_lost_data(self):
        run = cut(sends(everyone(4)), (0, 1), then=sends(everyone(4), 0))
        self.check(run, "network_stall", [0, 1])

    def test_a_ring_of_many_nodes(self):
        self.check(cut(ring("LL", 1), (41, 42), size=96, per_node=8), "network_stall", [41, 42])

    def test_a_port_explains_a_network_link_and_no_peer_link(self):
        for per_node in 1, 4:
            dumps = dumps_of(cut(ring(), (1, 2), per_node=per_node))
            port = {"part": "port", "name": "mlx5_0", "index": 1}
            event = {"kind": "port_down", "source": "sysfs", "time_us": constructed.us(100)}
            dumps[1] |= {"hardware_parts": [port], "hardware_events": [port | event]}
            finding = self.check(dumps, "network_stall", [1, 2])["findings"][0]
            self.assertEqual(bool(finding.get("hardware")), per_node == 1)


class StoppedGpus(PeerTest):
    def test_it_has_data_and_credit(self):
        for op in (
            ring(),
            ring("LL128"),
            Operation("AllReduce", "Tree", count=LARGE),
            sends(everyone(4)),
        ):
            self.check(stop(op, 1, after=11), "gpu_stall", [1], DOUBT, hosts=[])

    def test_nvls_names_the_ranks_that_are_behind(self):
        dumps = dumps_of(stop(ring(channels=2), 0, 1, 2, 3, channels=2))
        for dump in dumps:
            dump["pending"][0]["algorithm"] = "NVLS"
        self.check(dumps, "network_stall", [], "single none out")
        for dump in dumps[:3]:
            reading_of(dump)["channels"][1]["behind"] = False
        self.check(dumps, "network_stall", [], "single none out")
        run = start(ring(channels=2), channels=2)
        run.done[:3], run.kernels[:3] = [1] * 3, [{}] * 3
        dumps = dumps_of(run)
        dumps[3]["pending"][0]["algorithm"] = "NVLS"
        for dump in dumps[:3]:
            del dump["history"]
        self.check(dumps, "network_stall", [3], "behind on channels", hosts=[])
        del dumps[3]["pending"][0]["algorithm"]
        self.check(dumps, "network_stall", [3])

    def test_data_of_the_next_operation_singles_nobody_out_under_nvls(self):
        run = start(ring(), then=ring(kind="AllGather"))
        run.done[0], run.stopped = 1, {1, 2, 3}
        run.kernels[0] = run.launch(0)
        run.advance()
        self.check(dumps_of(run, knows_plan=False), "network_stall", [1, 2, 3], hosts=[])


class UnfitEvidence(PeerTest):
    def setUp(self):
        self.dumps = dumps_of(cut(ring(), (1, 2)))

    def test_moving_counters_are_slow(self):
        reading_of(self.dumps[3])["moving"] = True
        self.check(self.dumps, "healthy", [], "still moving")

    def test_a_reading_from_before_the_latest_completion(self):
        reading_of(self.dumps[2])["age_us"] = 41 * 10**6
        self.check(self.dumps, "network_stall", [])

    def test_a_completion_on_another_communicator_does_not_outdate_it(self):
        dump = self.dumps[2]
        reading_of(dump)["age_us"] = 10 * 10**6
        dump["process"]["completed_us"] = constructed.us(135)
        done = {"op": "AllReduce", "state": "completed"}
        history = [done | {"id": 9, "comm": 1, "ended_us": constructed.us(99)}]
        history += [done | {"id": 10, "comm": 2, "ended_us": constructed.us(135)}]
        dump["history"] = as_columns(history, "history")
        self.check(self.dumps, "network_stall", [1, 2])

    def test_a_missing_member(self):
        self.check(self.dumps[:3], "network_stall", [1, 2], "no evidence from rank 3")
        # Only the rank before the sender knows how much that one has consumed.
        self.check(self.dumps[1:], "missing", [0])

    def test_a_missing_member_that_is_the_cause(self):
        for op in ring(), ring("LL"), sends(everyone(4)), ring(kind="Broadcast"):
            for after in 0, 11:
                dumps = dumps_of(stop(op, 2, after=after))
                self.check(dumps[:2] + dumps[3:], "missing", [2])

    def test_a_member_that_has_finished_and_exited(self):
        dumps = dumps_of(cut(ring(count=CHUNK, kind="Broadcast"), (1, 2)))
        del dumps[0]["inspection"]
        dumps[0]["process"] |= {"fate": "exited", "exit_status": 0}
        self.check(dumps, "network_stall", [1, 2])

    def test_a_member_without_counters(self):
        del self.dumps[3]["inspection"]["device_comms"]
        self.check(self.dumps, "network_stall", [1, 2])
        del self.dumps[2]["inspection"]["device_comms"]
        self.check(self.dumps, "network_stall", [])

    def test_a_mismatch(self):
        for dump in self.dumps:
            dump["pending"][0]["prior_hash"] = constructed.hash_after(constructed.STEPS)
        self.dumps[3]["pending"][0]["count"] += 1
        self.dumps[3]["communicators"][0]["hash"] = "00000000000000ff"
        self.check(self.dumps, "mismatch", [3])

    def test_another_protocol(self):
        self.dumps[3]["pending"][0]["protocol"] = "LL"
        self.check(self.dumps, "config_skew", [3])

    def test_unread_counters_cost_one_note(self):
        for dump in self.dumps:
            dump["inspection"]["device_comms"] = [{"comm": 1, "unread": "NCCL 9.9 is unknown"}]
        report = self.check(self.dumps, "network_stall", [])
        self.assertEqual(len([note for note in report["notes"] if "9.9" in note]), 1)

    def test_the_note_is_also_given_for_a_replay_that_cannot_be_followed(self):
        for dump in self.dumps:
            dump["inspection"]["device_comms"] = [{"comm": 1, "unread": "NCCL 9.9 is unknown"}]
            spread_over_three(dump, graph=1, start_presumed=True)
        self.check(self.dumps, "inconclusive", [], "9.9")

    def test_counters_that_do_not_fit_together(self):
        end_of(self.dumps[0], 1, True)["step"] += 1000
        self.check(self.dumps, "network_stall", [])

    def test_damaged_values_blame_nobody_else(self):
        chance = random.Random(1)
        for _ in range(60):
            dumps = copy.deepcopy(self.dumps)
            reading = reading_of(chance.choice(dumps))
            channel = reading["channels"][0]
            part = chance.choice([reading, channel, chance.choice(channel["connections"])])
            key = chance.choice(sorted(part))
            part[key] = value = chance.choice([-7, 2**63, 2**64 - 1, 1e300, "x", [[]], {}, [9] * 9])
            with self.subTest(key=key, value=value):
                self.assertIn(self.analyze_dumps(dumps)["culprits"], ([], [1, 2]))


class PresumedStarts(PeerTest):
    def test_the_rank_that_has_not_begun(self):
        for size, per_node in (2, 2), (2, 1), (4, 4), (3, 1), (4, 2):
            for op in ring(), ring("LL", 1), ring("LL", 1024):
                for rank in range(size):
                    with self.subTest(size=size, per_node=per_node, count=op.count, rank=rank):
                        run = stop(op, rank, size=size, per_node=per_node)
                        # Two idle node-mates may as well be a tree with registered buffers.
                        knows_plan = rank % 2 == 0 or (size, per_node, op.count) == (2, 2, 1)
                        dumps = dumps_of(run, presumed=True, knows_plan=knows_plan)
                        self.check(dumps, "gpu_stall", [rank], "never reached")

    def test_proxy_records_are_enough(self):
        for op in ring("LL", 1), Operation("AllReduce", "Tree"), sends(everyone(4)):
            for rank in range(4):
                dumps = dumps_of(stop(op, rank, per_node=1), presumed=True, knows_plan=False)
                for dump in dumps:
                    del dump["inspection"]["device_comms"]
                self.check(dumps, "gpu_stall", [rank], "never reached")

    def test_a_dead_link_is_still_named(self):
        self.check(dumps_of(cut(ring(), (1, 2)), presumed=True), "network_stall", [1, 2])

    def test_a_silent_sender_is_no_ground_for_a_link_or_a_bad_host(self):
        dumps = dumps_of(cut(ring("LL", kind="Broadcast"), (0, 1)), presumed=True)
        self.check(dumps, "gpu_stall", [0], DOUBT, hosts=[])

    def test_nobody_has_begun(self):
        self.check(dumps_of(stop(ring(), 0, 1, 2, 3), presumed=True), "inconclusive", [])

    def test_the_rank_before_it_waits_for_the_address_of_a_registered_buffer(self):
        self.check(dumps_of(stop(ring(), 1, 2), presumed=True), "gpu_stall", [2])

    def registered(self, op: Operation, rank: int, **job) -> list[dict]:
        run = start(op, **job)
        run.register_buffers()
        run.stopped = {rank}
        run.advance()
        return dumps_of(run, presumed=True)

    def test_a_sender_that_waits_for_an_address_is_only_a_suspect(self):
        for op, suspects in (sends([(1, 2)]), "1,2"), (ring(kind="Broadcast"), "1,2"):
            dumps = self.registered(op, 2)
            self.check(dumps, "inconclusive", [], f"one of ranks {suspects} has not", hosts=[])

    def test_unless_its_replay_has_no_kernel_to_be_stuck_in(self):
        for op in sends([(1, 2)]), ring(kind="Broadcast"), Operation("AllReduce", "Tree"):
            dumps = self.registered(op, 2)
            for rank, dump in enumerate(dumps):
                replay = {"id": "1" * 16, "first": 1, "last": 1, "kernel_count": int(rank == 2)}
                stream = {"stream": "0" * 16, "device": 0, "age_us": 10**7, "launches": [replay]}
                dump["inspection"]["streams"] = [stream]
            self.check(dumps, "gpu_stall", [2], "never reached", hosts=[])

    def test_nor_is_one_blamed_whose_data_comes_from_the_network(self):
        self.check(self.registered(ring(), 3, per_node=2), "gpu_stall", [3])

    def test_between_two_operations_of_a_replay_that_cannot_be_followed(self):
        dumps = dumps_of(stop(ring("LL", 1024), 1, size=3, per_node=1), presumed=True)
        for dump in dumps:
            del dump["inspection"]["device_comms"]
            spread_over_three(dump, graph=1)
        self.check(dumps, "gpu_stall", [1], "never reached AllReduce #11")

    def test_between_two_operations_after_the_states_on_the_gpu_went_stale(self):
        dumps = dumps_of(stop(ring("LL", 1024), 1, size=3, per_node=1))
        for dump in dumps:
            spread_over_three(dump, state="enqueued")
            dump["process"]["gpu_polled_us"] = constructed.us(100)
        self.check(dumps, "gpu_stall", [1], "never reached AllReduce #11")
