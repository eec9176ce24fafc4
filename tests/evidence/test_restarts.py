"""Other tools' evidence of two runs of a job, in one log or folder."""

import itertools
import json
import os
import re

from incidents import (
    RECORDED,
    SECOND_NS,
    START_NS,
    EvidenceTest,
    FlightJob,
    comm_dump,
    heading,
    proxy_line,
    record,
    ring_lines,
)

DONE = (16, 16, 16, 16)
# What a log says of a process, given its rank, its run's first pid and its lines.
LABELS = {
    "nothing": lambda rank, pid, lines: lines,
    "pids": lambda rank, pid, lines: heading(rank, pid) + lines,
    "a container's pids": lambda rank, pid, lines: heading(rank) + lines,
    "ranks": lambda rank, pid, lines: re.sub(r"(?m)^c", f"[rank{rank}]: c", lines),
    "both": lambda rank, pid, lines: f"[rank{rank}]: {heading(rank, pid)}{lines}",
}


def run_log(label, pid, broken_sender=None, ranks=range(4), size=4, **options):
    lines = {rank: ring_lines(rank, size, broken_sender, **options) for rank in ranks}
    return "".join(LABELS[label](rank, pid, own) for rank, own in lines.items())


class Logs(EvidenceTest):
    def check_runs(self, path, *verdicts):
        self.assertEqual(self.assert_verdict(*verdicts[-1], path)["attempts"], len(verdicts))
        for number, verdict in enumerate(verdicts[:-1], 1):
            self.assert_verdict(*verdict, path, "--attempt", number)

    def test_each_run_has_its_own_link(self):
        # With NCCL_COMM_ID the hash comes again.
        for label, new_hash, new_op, backwards in itertools.product(
            LABELS, (1, 2), (3, 7), (False, True)
        ):
            with self.subTest(label=label, hash=new_hash, op=new_op, backwards=backwards):
                runs = [
                    run_log(label, 500, 0, hash=1, polled_for=600),
                    run_log(label, 700, 2, hash=new_hash, op=new_op, second=620),
                ]
                log = self.write("job.log", "".join(runs[:: -1 if backwards else 1]))
                self.check_runs(log, ("network_stall", [0, 1]), ("network_stall", [2, 3]))

    def test_a_run_that_got_further_and_stopped_before_any_step(self):
        for label, new_hash in itertools.product(LABELS, (1, 2)):
            with self.subTest(label=label, hash=new_hash):
                options = {"op": 90, "steps": (16, 8, 0, 0), "hash": new_hash, "second": 900}
                log = run_log(label, 500, 0, hash=1)
                for rank in 0, 1, 2:
                    lines = proxy_line(rank, rank + 1, "S", **options)
                    lines += proxy_line(rank, (rank - 1) % 4, "R", **options)
                    log += LABELS[label](rank, 700, lines)
                told_apart = new_hash == 2 or label in ("pids", "both")
                report = self.analyze(self.write("job.log", log))
                self.assertEqual(report["culprits"], [3] if told_apart else [])

    def test_a_log_left_by_a_rank_that_then_wrote_nothing(self):
        for label, new_hash in itertools.product(LABELS, (1, 2)):
            with self.subTest(label=label, hash=new_hash):
                done = proxy_line(2, 3, "S", 89, DONE, hash=1)
                self.write("2.log", run_log(label, 500, 2, [2], hash=1, op=90) + done)
                for rank in 0, 1, 3:
                    log = run_log(label, 700, None, [rank], hash=new_hash, second=900)
                    self.write(f"{rank}.log", log)
                self.assert_verdict("missing", [2])

    def test_a_restart_with_fewer_ranks(self):
        for label in LABELS:
            with self.subTest(label):
                log = run_log(label, 500, 6, range(8), 8, hash=1)
                log += run_log(label, 700, 1, hash=2, second=900)
                report = self.assert_verdict("network_stall", [1, 2], self.write("job.log", log))
                self.assertEqual(report["ranks"], 4)

    def test_runs_of_which_different_nodes_logged(self):
        log = ""
        for first, second in (0, 0), (8, 7200):
            sent = proxy_line(0, 1, "S", steps=(16, 12, 9, 4), hash=first, second=second)
            awaited = proxy_line(1, 0, "R", hash=first, second=second)
            log += f"[rank{first}]: {sent}[rank{first + 1}]: {awaited}"
        log = self.write("job.log", log)
        self.check_runs(log, ("network_stall", [0, 1]), ("network_stall", [8, 9]))

    def test_one_run_stays_whole(self):
        """It has a communicator that was idle for an hour, and a host whose clock is off."""
        for label in "pids", "ranks", "both":
            with self.subTest(label):
                log = ""
                for rank in range(4):
                    second = 7200 * (rank == 1)
                    idle = proxy_line(rank, rank ^ 1, "S", steps=DONE, hash=1, second=second)
                    stuck = ring_lines(rank, 4, 1, hash=2, second=second + 3600)
                    log += LABELS[label](rank, 500, idle) + LABELS[label](rank, 500, stuck)
                self.check_runs(self.write("job.log", log), ("network_stall", [1, 2]))

    def test_a_log_of_a_later_run_gives_flight_recorder_no_link(self):
        job = FlightJob(4)
        job.collective(0, "started")
        job.save(self.folder)
        self.write("job.log", run_log("both", 700, 1, second=900))
        self.check_runs(self.folder, ("network_stall", []), ("network_stall", [1, 2]))

    def test_flight_recorder_gets_the_link_of_its_own_run(self):
        job = FlightJob(4, start_ns=START_NS + 900 * SECOND_NS)
        job.collective(0, "started")
        job.save(self.folder)
        runs = run_log("both", 500, 0, hash=1), run_log("both", 700, 2, hash=2, second=900)
        self.write("job.log", "".join(runs))
        self.check_runs(self.folder, ("network_stall", [0, 1]), ("network_stall", [2, 3]))

    def test_a_scrap_of_the_same_run_does_not_hide_better_evidence(self):
        job = FlightJob(16)
        job.collective()
        job.now_ns += 900 * SECOND_NS
        job.collective(0, "started", without=[9])
        job.save(self.folder)
        self.write("job.log", proxy_line(0, 1, "S", second=901))
        self.assert_verdict("host_stall", [9])


def stalled_map(rank, behind, second, past=5, **options):
    current = rank != behind and record(past, second=second)
    return comm_dump(rank, past=past, current=current, second=second, **options)


class Maps(EvidenceTest):
    def test_maps_that_were_appended_or_kept_in_folders(self):
        for comm, past in itertools.product(("abc", "def"), (2, 9)):
            with self.subTest(comm=comm, past=past):
                for rank in range(4):
                    old = json.dumps(stalled_map(rank, 1, 0))
                    new = json.dumps(stalled_map(rank, 3, 900, past, comm=comm))
                    self.write(f"appended/rank_{rank}.json", f"{old}\n{new}\n")
                    self.write(f"kept/9/rank_{rank}.json", old)
                    self.write(f"kept/10/rank_{rank}.json", new)
                for name in "appended", "kept":
                    self.assert_verdict("host_stall", [3], self.folder / name)

    def test_a_map_left_by_a_rank_that_then_wrote_nothing(self):
        for comm in "abc", "def":
            self.write("rank_2.json", json.dumps(stalled_map(2, None, 0, past=9)))
            for rank in 0, 1, 3:
                self.write(f"rank_{rank}.json", json.dumps(stalled_map(rank, 2, 900, comm=comm)))
            self.assert_verdict("missing", [2])

    def test_one_process_that_went_on_with_another_communicator(self):
        for rank in range(4):
            pair = stalled_map(rank % 2, 1 if rank >= 2 else None, 900, size=2, comm=f"{rank // 2}")
            world = stalled_map(rank, 3, 0)
            self.write(f"rank_{rank}.json", json.dumps({"pair": pair, "world": world}))
        report = self.analyze()
        self.assertEqual(report["attempts"], 1)
        self.assertIn(3, report["culprits"])


class FlightRecorder(EvidenceTest):
    def test_a_file_left_from_a_run_that_ended_less_than_a_timeout_before(self):
        for finished in 4, 9:  # by one more than the new run, or by many
            with self.subTest(finished):
                old, new = FlightJob(4), FlightJob(4, start_ns=START_NS + 120 * SECOND_NS)
                for job, count in (old, finished), (new, 3):
                    for _ in range(count):
                        job.collective()
                    job.collective(0, "started", without=[2] if job is new else [])
                old.save(self.folder)
                self.assert_verdict("missing", [2], new.save(self.folder, without=[2]))

    def test_a_rank_that_lags_on_a_clock_that_is_ahead_is_no_new_run(self):
        for seconds in 15, 7200:
            with self.subTest(seconds):
                job = FlightJob(4)
                for _ in range(10):
                    job.collective()
                job.collective(0, "completed", without=[0])
                job.collective(0, "started", only=[0])
                job.collective(0, "started", without=[2])
                for entry in job.entries[0]:
                    for key in entry:
                        if key.startswith("time_") and entry[key]:
                            entry[key] += seconds * SECOND_NS
                report = self.assert_verdict("host_stall", [2], job.save(self.folder))
                self.assertEqual(report["attempts"], 1)


class Ras(EvidenceTest):
    def json_report(self, name, fault, day):
        text = (RECORDED / fault / "ras.json").read_text()
        self.write(name, re.sub(r'"timestamp": "[^"]*"', f'"timestamp": "{day} 12:00:00"', text))

    def test_the_latest_run_counts_whatever_its_file_is_named(self):
        self.json_report("ras_9.json", "killed", "2024-03-01")
        self.json_report("ras_10.json", "dataloader_stall", "2024-03-02")
        self.assertEqual(self.assert_verdict("host_stall", [2])["attempts"], 2)
        self.assert_verdict("dead", [3], self.folder, "--attempt", 1)

    def test_text_of_another_run_than_the_json(self):
        self.json_report("ras.json", "killed", "2024-03-01")
        text = self.write("ras.txt", (RECORDED / "dataloader_stall/ras.txt").read_text())
        self.assertEqual(self.assert_verdict("host_stall", [2])["attempts"], 2)
        os.utime(text, (0, 86400))
        self.assert_verdict("dead", [3])
