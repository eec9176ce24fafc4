"""Writes other tools' files from their descriptions, and runs the analyzer on them."""

import json
import os
import pickle
import subprocess
import tempfile
import unittest
from pathlib import Path

import formats

HANGAR = Path(os.environ["BUILD_DIR"]) / "bin/hangar"
RECORDED = Path(__file__).parent / "pytorch"
SECOND_NS = 10**9
START_NS = 1_700_000_000 * SECOND_NS


class EvidenceTest(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory(prefix="hangar-test-")
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def write(self, name, content) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def hangar(self, *arguments):
        command = [HANGAR, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    def analyze(self, *arguments) -> dict:
        result = self.hangar("analyze", "--json", *(arguments or [self.folder]))
        self.assertIn(result.returncode, (0, 1), result.stderr)
        report = json.loads(result.stdout)
        formats.validate_report(report)
        return report

    def assert_verdict(self, verdict, culprits, *arguments) -> dict:
        report = self.analyze(*arguments)
        found = (report["verdict"], report["culprits"])
        self.assertEqual(found, (verdict, culprits), json.dumps(report, indent=1))
        return report

    def assert_notes(self, report, pattern):
        self.assertRegex("\n".join(report["notes"]), pattern)

    def assert_refused(self, pattern, *arguments):
        result = self.hangar("analyze", *(arguments or [self.folder]))
        self.assertEqual(result.returncode, 2, result.stdout)
        self.assertRegex(result.stderr, pattern)


class FlightJob:
    """What PyTorch would record. `groups` are lists of ranks, and group 0 is the default one."""

    def __init__(self, size, groups=(), timing=True, start_ns=START_NS):
        self.groups = []
        self.pg_ids = [{} for _ in range(size)]  # each process numbers the groups that it is in
        for members in list(range(size)), *groups:
            self.add_group(members)
        self.timing, self.now_ns = timing, start_ns
        self.batches_count_as_collectives = False
        self.entries = [[] for _ in range(size)]
        self.counters = [{} for _ in range(size)]

    def add_group(self, members):
        for rank in members:
            self.pg_ids[rank][len(self.groups)] = len(self.pg_ids[rank])
        self.groups.append(members)

    def _counters(self, rank, group):
        fresh = {"collective": 0, "p2p": 0, "enqueued": -1, "started": -1, "completed": -1}
        return self.counters[rank].setdefault(group, fresh)

    def _record(self, rank, group, name, sizes, state, seq=None, dtype="Float"):
        """`seq` is None for the parts of a coalesced call, which have no state of their own."""
        counters = self._counters(rank, group)
        self.now_ns += 1000
        if state == "started" and not self.timing:
            state = "scheduled"
        started, completed = self.timing and state != "scheduled", state == "completed"
        if seq is not None:
            counters["enqueued"] = seq
            counters["started"] = seq if started else counters["started"]
            counters["completed"] = seq if completed else counters["completed"]
        entry = {
            "record_id": len(self.entries[rank]),
            "pg_id": self.pg_ids[rank][group],
            "process_group": (str(group), "undefined" if group else "default_pg"),
            "collective_seq_id": counters["collective"],
            "p2p_seq_id": counters["p2p"],
            "profiling_name": f"nccl:{name}",
            "input_sizes": [[size] for size in sizes[:1]],
            "output_sizes": [[size] for size in sizes[1:]],
            "input_dtypes": [dtype] * len(sizes[:1]),
            "output_dtypes": [dtype] * len(sizes[1:]),
            "state": state,
            "retired": completed,
            "timeout_ms": 600_000,
            "time_created_ns": self.now_ns,
            "time_discovered_started_ns": self.now_ns + 1000 if started else None,
            "time_discovered_completed_ns": self.now_ns + 2000 if completed else None,
        }
        self.entries[rank].append(entry)

    def collective(self, group=0, state="completed", name="all_reduce", sizes=(8, 8), **options):
        """`sizes` are the input's and the output's, or a function of the rank that gives them."""
        for rank in options.get("only", self.groups[group]):
            if rank in options.get("without", ()):
                continue
            counters = self._counters(rank, group)
            counters["collective"] += 1
            for part in options.get("parts", ()):
                self._record(rank, group, "_broadcast_oop", (part, part), "scheduled")
            own = sizes(rank) if callable(sizes) else sizes
            self._record(rank, group, name, own, state, counters["collective"])

    def _p2p_name(self, rank, group, verb, peer):
        place = self.groups[group].index
        return f"{verb} {place(rank)}{'->' if verb == 'send' else '<-'}{place(peer)}"

    def p2p(self, rank, verb, peer, state="completed", group=0, size=8):
        counters = self._counters(rank, group)
        counters["p2p"] += 1
        name = self._p2p_name(rank, group, verb, peer)
        self._record(rank, group, name, (size, size), state, counters["p2p"])

    def batch(self, rank, calls, state="completed", group=0):
        counters = self._counters(rank, group)
        counters["p2p"] += 1
        counters["collective"] += self.batches_count_as_collectives
        for verb, peer in calls:
            self._record(rank, group, self._p2p_name(rank, group, verb, peer), (8, 8), "scheduled")
        self._record(rank, group, "coalesced", (), state, counters["p2p"])

    def dump(self, rank, keep=None, only_active=False) -> dict:
        used = sorted(self.counters[rank])
        entries = self.entries[rank][-keep if keep else 0 :]
        return {
            "version": "2.10",
            "pg_config": {
                str(group): {
                    "name": str(group),
                    "desc": "undefined" if group else "default_pg",
                    "ranks": str(self.groups[group]),
                }
                for group in used
            },
            "pg_status": {
                str(self.pg_ids[rank][group]): {
                    f"last_{what}_collective": self.counters[rank][group][what]
                    for what in ("enqueued", "started", "completed")
                }
                for group in used
            },
            "entries": [e for e in entries if not only_active or e["state"] != "completed"],
        }

    def save(self, folder, without=(), **options) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for rank in range(len(self.entries)):
            if rank not in without:
                (folder / f"trace_{rank}").write_bytes(pickle.dumps(self.dump(rank, **options), 2))
        return folder


def proxy_line(rank, peer, direction, op=7, steps=(16, 12, 4, 4), **options) -> str:
    """`steps` are those needed, posted, moved over the network, and done."""
    needed, posted, moved, done = steps
    times = "" if options.get("old_layout") else "postT:0, sendT:0, "
    created = START_NS // 10**6 + 1000 * options.get("second", 0)
    seen = created + 500 + 1000 * options.get("polled_for", 0)
    return (
        f"createT:{created}, lastT:{seen}, {times}cntNm:5, "
        f"<{options.get('hash', 2**63 + 5)}:{op}:{2 * peer + (direction == 'S')}>, "
        f"[fu,pr,pa,tb,ck]:{options.get('function', 4)},2,1,0,2097152, "
        f"{rank}->{peer}({direction}), chan:0, status:RECEIVING, ns:{needed}, nb:1048576, "
        f"po:{posted}, ke:0, tail/h:100, recvT:100, connSz/h:-1, trans:{moved}, flushed:0, "
        f"recvd:{moved if direction == 'R' else 0}, done:{done}\n"
    )


def ring_lines(rank, size, broken_sender=None, **options) -> str:
    """One rank of a ring that stands still, where one sender's data may never arrive."""
    sent = (16, 12, 9, 4) if rank == broken_sender else (16, 12, 4, 4)
    return proxy_line(rank, (rank + 1) % size, "S", steps=sent, **options) + proxy_line(
        rank, (rank - 1) % size, "R", **options
    )


def heading(rank, first_pid=500):
    where = f"node{rank}:{first_pid + rank}:900 [0] misc/commDump.cc:10"
    return f"{where} NCCL WARN commDump for all active ops mapSizeMB:0.01\n"


def record(number, name="AllReduce", count=8, second=0):
    start_us = START_NS // 1000 + second * 10**6
    times = {"enqueueTs": start_us + number, "startTs": start_us + 100}
    return {"collId": number, "opName": name, "count": count, "dataType": "ncclFloat32", **times}


def comm_dump(rank, size=4, comm="abc", past=5, current=None, second=0, **more):
    """NCCLX's map, whose values are JSON text."""
    values = {"commHash": comm, "rank": rank, "nRanks": size, "CT_pendingColls": []}
    values["CT_pastColls"] = [record(number, second=second) for number in range(past)]
    values["CT_currentColls"] = [current] if current else []
    return {key: json.dumps(value) for key, value in (values | more).items()}
