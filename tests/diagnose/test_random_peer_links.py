"""Runs seeded operations of primitives.py with a fault, and grades who is blamed.

`test_random_peer_links.py FIRST LAST` prints the figures for other seeds, and one seed its report.
With `--partial` after them, one rank leaves no dump or no counters.
"""

import json
import random
import sys
from collections import Counter
from dataclasses import dataclass

from constructed import ConstructedTest
from primitive_dumps import dumps_of
from primitives import CHUNK, Communicator, Operation, Run

SHAPES = [(2, 2), (3, 3), (4, 4), (4, 4), (8, 8), (8, 8), (12, 12), (4, 2), (6, 3), (12, 4)]
SHAPES += [(2, 1), (4, 1)]
COUNTS = [1, 5, 256, 3 * CHUNK, 11 * CHUNK + 1, 40 * CHUNK]
FAULTS = ["data", "data", "credits", "both ways", "all links", "two links", "network"]
FAULTS += ["stopped", "not begun", "not begun", "slow"]
DOUBT = "cannot be told here"


def draw_sends(comm: Communicator, chance: random.Random, pattern: str) -> Operation:
    size, count = comm.size, chance.choice(COUNTS)
    everyone = [(a, b) for a in range(size) for b in range(size) if a != b]
    pairs = {
        "send": [chance.choice(everyone)],
        "shift": [(rank, (rank + 1) % size) for rank in range(size)],
    }.get(pattern, everyone)
    counts = [0, *COUNTS] if pattern == "uneven" else [count]
    return Operation(
        "AlltoAll" if pattern == "AlltoAll" else "SendRecv",
        count=count,
        channels=chance.randint(1, min(2, len(comm.rings))),
        pairs={pair: chance.choice(counts) for pair in pairs},
    )


def draw_collective(comm: Communicator, chance: random.Random, kind: str) -> Operation:
    return Operation(
        "AllReduce" if kind == "tree" else kind,
        "Tree" if kind == "tree" else "Ring",
        chance.choice(["Simple", "LL", "LL128"]),
        chance.choice(COUNTS),
        chance.randrange(comm.size),
        chance.randint(1, min(2, len(comm.rings))),
    )


def draw_run(chance: random.Random) -> tuple[str, Run]:
    comm = Communicator(*chance.choice(SHAPES), chance.choice([1, 2, 4]), chance)
    collectives = ["AllReduce", "AllReduce", "AllGather", "Broadcast", "Reduce", "tree", "tree"]
    name = chance.choice([*collectives, "send", "shift", "even", "uneven", "AlltoAll"])
    draw = draw_collective if name in collectives else draw_sends
    op = draw(comm, chance, name)
    goes_on = comm.size == comm.per_node and chance.random() < 0.4
    then_name = chance.choice(collectives) if name in collectives else name
    return name, Run(comm, op, draw(comm, chance, then_name) if goes_on else None)


@dataclass
class Case:
    name: str
    fault: str
    run: Run
    verdict: str
    culprits: set[int]  # all of them, in an exact report
    ends: set[int]  # of the parts that have failed
    presumed: bool
    knows_plan: bool


def cut_both_ways(run: Run, one: int, other: int):
    run.cut(one, other, credits=True)
    run.cut(other, one, credits=True)


def draw_case(seed: int) -> Case:
    chance = random.Random(seed)
    while True:
        name, run = draw_run(chance)
        fault = chance.choice(FAULTS)
        parts = [part for plan in run.plans[0].values() for batch in plan for part in batch]
        used = [link for part in parts for link in part.outputs]
        links = sorted({(k.sender, k.receiver) for k in used if k.by_proxy == (fault == "network")})
        on_gpu = fault in ("stopped", "not begun", "slow")
        if len(links) < (2 if fault == "two links" else not on_gpu):
            continue
        if fault == "slow" or (fault != "not begun" and chance.random() < 0.5):
            run.advance(chance.choice([2, 5, 10, 30]) + chance.randrange(3))
        rank = chance.choice(sorted({rank for rank, _ in run.plans[0]}))
        cut = [] if on_gpu else chance.sample(links, 2 if fault == "two links" else 1)
        if fault == "all links":
            cut = [link for link in links if rank in link]
        for link in cut:
            if fault in ("both ways", "all links"):
                cut_both_ways(run, *link)
            else:
                run.cut(*link, data=fault != "credits", credits=fault == "credits")
        if fault == "not begun" and seed % 2:
            run.register_buffers()
        run.stopped = {rank} if fault in ("stopped", "not begun") else set()
        run.advance(0 if fault == "slow" else 10**9)
        if run.hangs:
            break
    ends = {end for link in cut for end in link} | run.stopped
    verdict = "healthy" if fault == "slow" else "gpu_stall" if on_gpu else "network_stall"
    presumed = fault == "not begun" or chance.random() < 0.3
    culprits = {rank} if fault == "all links" else ends
    knows_plan = not presumed or chance.random() < 0.7
    return Case(name, fault, run, verdict, culprits, ends, presumed, knows_plan)


def grade(case: Case, report: dict) -> str:
    blamed = set(report["culprits"])
    if report["verdict"] == case.verdict and blamed == case.culprits:
        return "exact"
    if not blamed:
        return "nobody" if report["verdict"] != "healthy" else "healthy"
    if blamed <= case.ends:
        return "an end"
    # A GPU that stops while it only sends leaves the same counters as a dead link out of it.
    links = [link for finding in report["findings"] for link in finding.get("links", [])]
    is_on_all = links and all({k["sender"], k["receiver"]} & case.run.stopped for k in links)
    is_hedged = is_on_all and DOUBT in json.dumps(report) and not report["bad_hosts"]
    return "its link" if is_hedged else "innocent"


class RandomPeerLinks(ConstructedTest):
    def report_on(self, case: Case, hidden: int | None = None) -> dict:
        """`hidden` chooses a rank, and whether its dump is lost or only lacks the counters."""
        dumps = dumps_of(case.run, case.presumed, case.knows_plan, case.fault == "slow")
        if hidden is None:
            return self.analyze_dumps(dumps)
        is_lost, rank = divmod(hidden % (2 * len(dumps)), len(dumps))
        dumps[rank]["inspection"]["device_comms"] = [{"comm": 1, "unread": "it was blocked"}]
        report = self.analyze_dumps(dumps[:rank] + dumps[rank + is_lost :])
        if is_lost and rank in report["culprits"]:
            report["culprits"].remove(rank)
        return report

    def test_no_innocent_rank_is_blamed(self):
        grades = Counter()
        for seed in range(1, 301):
            case = draw_case(seed)
            result = grade(case, self.report_on(case))
            self.assertNotIn(result, ("innocent", "healthy"), f"seed {seed}")
            grades[result] += 1
        self.assertGreaterEqual(grades["exact"], 235, grades)
        self.assertLessEqual(grades["nobody"], 25, grades)

    def test_nor_if_one_ranks_counters_are_unknown(self):
        grades = Counter()
        for seed in *range(1, 301), 539, 6039, 606837:
            case = draw_case(seed)
            result = grade(case, self.report_on(case, hidden=seed // 2))
            self.assertNotIn(result, ("innocent", "healthy"), f"seed {seed}")
            grades[result] += case.verdict == "network_stall" and case.fault != "network"
        self.assertGreaterEqual(grades["exact"], 30, grades)

    def test_nor_a_rank_that_waits_for_an_address(self):
        for seed in 200329, 200885, 201184, 203321, 203683, 205639, 208665:
            case = draw_case(seed)
            self.assertIn(grade(case, self.report_on(case)), ("exact", "nobody"), f"seed {seed}")


def print_figures(first: int, last: int, partial: bool):
    grades: dict[str, Counter] = {}
    for seed in range(first, last + 1):
        case = draw_case(seed)
        report = RandomPeerLinks().report_on(case, seed // 2 if partial else None)
        result = grade(case, report)
        grades.setdefault(case.fault, Counter())[result] += 1
        op, comm = case.run.op, case.run.comm
        if result != "exact":
            print(
                f"{seed}: {result}: {case.fault} at {sorted(case.culprits)}, {case.name} "
                f"{op.protocol} of {op.count} on {comm.size} ranks, {comm.per_node} to a node, "
                f"presumed={case.presumed} knows_plan={case.knows_plan}: "
                f"{report['verdict']} {report['culprits']}"
            )
        if first == last:
            print(json.dumps(report, indent=1))
    for fault, counts in sorted(grades.items()):
        print(fault, dict(counts))


if __name__ == "__main__":
    seeds = [int(word) for word in sys.argv[1:] if word != "--partial"]
    print_figures(seeds[0], seeds[-1], "--partial" in sys.argv)
