"""Files as people have them: renamed, packed, damaged, and among others."""

import gzip
import json
import os
import pickle
import shutil
import subprocess

from incidents import RECORDED, EvidenceTest, FlightJob

STALL = RECORDED / "dataloader_stall"


def as_pickle(rank):
    return (STALL / f"pickle/nccl_trace_rank_{rank}").read_bytes()


def as_json(rank):
    return (STALL / f"json/rank_{rank}.json").read_bytes()


class RunsCode:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


class EvidenceFiles(EvidenceTest):
    def check(self, label, name_of, content_of=as_pickle):
        for rank in range(4):
            self.write(f"{label}/{name_of(rank)}", content_of(rank))
        with self.subTest(label):
            report = self.assert_verdict("host_stall", [2], self.folder / label)
            self.assertEqual(report["ranks_with_evidence"], 4)

    def test_names(self):
        self.check("host first", lambda rank: f"gpu-node{3 - rank}_trace_{rank}")
        self.check("host last", lambda rank: f"trace_{rank}_node{rank // 2}.pkl")
        self.check("stated", lambda rank: f"Rank{rank}-local_rank{3 - rank}-pid{3 - rank}")
        self.check("dated", lambda rank: f"job1_{rank:05}_2024-01-02.pickle")
        self.check("nested", lambda rank: f"attempt_1/10.0.0.{rank // 2}/trace_{rank}")
        self.check("by folder", lambda rank: f"{rank}/trace.pkl")

    def test_groups_give_the_rank_where_names_have_local_ones(self):
        for rank in range(8):
            content = (RECORDED / f"mesh_cascade/pickle/nccl_trace_rank_{rank}").read_bytes()
            self.write(f"node{rank // 4}/trace_{rank % 4}", content)
        self.assert_verdict("host_stall", [5])

    def test_an_ambiguous_rank_is_not_guessed(self):
        for rank in range(4):
            self.write(f"w{rank}_n{3 - rank}", as_pickle(rank))
        self.assert_refused("w0_n3: its rank could be 0 or 3. Rename it to rank_N")

    def test_a_name_with_no_rank(self):
        self.assert_refused("gives no rank. Rename", self.write("all/trace.pkl", as_pickle(0)))

    def test_local_ranks_that_collide(self):
        for rank in range(4):
            self.write(f"node{rank // 2}/trace_{rank % 2}", as_pickle(rank))
        self.assert_refused("also seems to be rank 1. Rename")

    def test_encodings(self):
        def pretty(rank):
            return json.dumps(json.loads(as_json(rank)), indent=2).replace("\n", "\r\n")

        def halves(rank):
            return gzip.compress(as_json(rank)[:99]) + gzip.compress(as_json(rank)[99:])

        name = "trace_{}".format
        self.check("gzip", "trace_{}.gz".format, lambda rank: gzip.compress(as_pickle(rank)))
        self.check("two members", name, halves)
        self.check("bom", name, lambda rank: pretty(rank).encode("utf-8-sig"))
        self.check("utf-16", name, lambda rank: pretty(rank).encode("utf-16"))
        self.check("mixed", name, lambda rank: as_json(rank) if rank % 2 else as_pickle(rank))
        for protocol in range(2, pickle.HIGHEST_PROTOCOL + 1):
            again = [pickle.dumps(pickle.loads(as_pickle(rank)), protocol) for rank in range(4)]
            self.check(f"protocol {protocol}", name, again.__getitem__)

    def test_zstd(self):
        if not shutil.which("zstd"):
            self.skipTest("zstd is not installed")
        packed = [subprocess.check_output(["zstd", "-c"], input=as_pickle(r)) for r in range(4)]
        self.check("zstd", "trace_{}.zst".format, packed.__getitem__)

    def test_a_large_packed_dump(self):
        job = FlightJob(2)
        for step in range(2000):
            job.collective(sizes=(step, step))
        job.collective(0, "started", without=[0])
        for rank in range(2):
            self.write(f"trace_{rank}.gz", gzip.compress(pickle.dumps(job.dump(rank), 2)))
        self.assert_verdict("host_stall", [0])

    def test_unrelated_files_are_passed_over(self):
        self.write("train_1.log", "step 1\n[rank0]: {loss}\n")
        self.write("config_2.json", '{"rank": 2}')
        self.write("core_3", bytes(range(256)) * 9)
        self.write("model_0.pkl", pickle.dumps(RunsCode(self.folder / "ran")))
        self.write("empty", "")
        shutil.copytree(STALL / "pickle", self.folder / "dumps")
        self.assertNotIn("Not used", str(self.assert_verdict("host_stall", [2])["notes"]))

    def test_a_damaged_file_is_named_and_the_rest_is_used(self):
        damages = {
            "cut short": [as_pickle(0)[:1000], as_pickle(0)[:9], as_json(0)[:1000]],
            "it is empty": [b""],
            "gzip data is damaged": [b"\x1f\x8b" + as_pickle(0)],
            "JSON is damaged in line 1": [as_json(0).replace(b"true", b"maybe")],
        }
        for rank in 1, 2, 3:
            self.write(f"trace_{rank}", as_pickle(rank))
        for cause, contents in damages.items():
            for content in contents:
                with self.subTest(cause=cause, size=len(content)):
                    self.write("trace_0", content)
                    report = self.assert_verdict("host_stall", [2])
                    self.assert_notes(report, f"Not used: .*trace_0: .*{cause}")

    def test_a_pickle_that_would_run_code_is_refused_by_name(self):
        for protocol, opcode in (2, "GLOBAL"), (4, "STACK_GLOBAL"):
            dump = pickle.loads(as_pickle(0)) | {"extra": RunsCode(self.folder / "ran")}
            self.write("trace_0", pickle.dumps(dump, protocol))
            self.assert_refused(f"trace_0: its pickle has the opcode {opcode} ")
        self.assertFalse((self.folder / "ran").exists())

    def test_dumps_that_cannot_be_used_say_why(self):
        dump = json.loads(as_json(0))
        changes = {
            "version 3.0": {"version": "3.0"},
            "TORCH_FR_BUFFER_SIZE": {"entries": [], "pg_config": {}},
            "entry 1 has no collective_seq_id": {"entries": [{"record_id": 0, "seq_id": 1}]},
        }
        for cause, change in changes.items():
            self.assert_refused(cause, self.write("trace_0", json.dumps(dump | change)))
        self.assert_refused("several dumps", self.write("trace_0", json.dumps([dump, dump])))
