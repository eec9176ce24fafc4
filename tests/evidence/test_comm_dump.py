"""Hangar's records in other tools' formats, from real jobs on the reference backend."""

import json
import re
import time
import unittest

from incidents import FlightJob
from jobs import BUILD, NEVER, PRELOAD, PROGRAMS, JobTest

CLIENT = PROGRAMS / "comm_dump_client"
LINE = re.compile(
    r"createT:\d+, lastT:\d+, postT:\d+, sendT:\d+, cntNm:\?, <\d+:(?P<op>\d+):\d+>, "
    r"\[fu,pr,pa,tb,ck\]:4,[\d?],[\d?]+,\?,\d+, (?P<rank>\d+)->\d+\([SR]\), chan:\d+, "
    r"status:(?P<status>[A-Z_]+), ns:\d+, nb:\?, po:\d+, ke:\d+, tail/h:\?, recvT:\?, "
    r"connSz/h:\?, trans:\d+, flushed:[0?], recvd:\d+, done:\d+"
)


@unittest.skipUnless(CLIENT.exists(), "there is no C++ compiler")
class CommDumpCall(JobTest):
    def run_client(self, **variables):
        client = self.start(CLIENT, LD_PRELOAD=PRELOAD, HANGAR_TIMEOUT=NEVER, **variables)
        self.wait_for_success(client)
        return client.output

    def test_a_client_reads_a_stuck_operation(self):
        output = self.run_client()
        stuck, idle = json.loads(output)
        self.assertEqual((stuck["rank"], stuck["nRanks"], idle["rank"]), (0, 2, 1))
        self.assertEqual(stuck["commHash"], idle["commHash"])
        for key, expected in ("CT_pastColls", (0, 8)), ("CT_currentColls", (1, 64)):
            found = [(op["opName"], op["opCount"], op["count"]) for op in stuck[key]]
            self.assertEqual(found, [("AllReduce", *expected)])
        self.assertEqual(
            {(op["opCount"], op["remoteRank"]) for op in stuck["PT_activeOps"]}, {(1, 1)}
        )
        self.assertEqual(idle["CT_currentColls"] + idle["CT_pendingColls"], [])
        (self.folder / "maps.json").write_text(output)
        self.assert_verdict("host_stall", [1], self.folder / "maps.json")

    def test_a_backend_with_its_own_answers(self):
        output = self.run_client(HANGAR_BACKEND=BUILD / "tests/lib/libdumping_backend.so")
        self.assertEqual(json.loads(output), [{"fromBackend": 0}, {"fromBackend": 1}])

    def test_without_the_recorder_it_is_an_invalid_usage(self):
        client = self.start(CLIENT)
        self.assertEqual((self.wait_for_end(client), client.errors), ([1], "result 5\n"))


class StalledJob(JobTest):
    def setUp(self):
        super().setUp()
        self.launch_faulty(4, 2, ["hang"])
        self.wait_for_stall()

    def test_proxytrace_lines_give_the_same_culprit(self):
        shown = self.hangar("show", "--format", "proxytrace", self.path_of(self.ranks[1]))
        lines = [LINE.fullmatch(line) for line in shown.output.splitlines()[1:]]
        self.assertTrue(all(lines), shown.output)
        self.assertEqual({line["rank"] for line in lines}, {"1"})
        self.assertEqual({line["op"] for line in lines if line["status"] != "DONE"}, {"3"})
        log = self.folder / "job.log"
        log.write_text(self.hangar("show", "--format", "proxytrace", self.dump_folder).output)
        self.assert_verdict("host_stall", [2], log)
        self.assertEqual(self.hangar("show", "--format", "xml", self.dump_folder).status, 2)

    def test_flight_recorder_stands_in_for_a_lost_dump(self):
        job = FlightJob(4, start_ns=time.time_ns())
        job.collective()
        job.collective(0, "started", without=[2])
        others = [self.path_of(self.ranks[rank]) for rank in (0, 1, 3)]
        self.assert_verdict("missing", [2], *others)
        report = self.assert_verdict("host_stall", [2], *others, job.save(self.folder / "torch"))
        self.assertEqual(report["attempts"], 1)
        earlier = FlightJob(4)
        earlier.collective()
        report = self.assert_verdict("missing", [2], *others, earlier.save(self.folder / "torch"))
        self.assertEqual(report["attempts"], 2)
