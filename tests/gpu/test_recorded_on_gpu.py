"""Dumps of format version 1 from the scenarios beside this file, so that CI checks what a GPU did.

They come from one H100 with NCCL 2.28.9 and PyTorch 2.11. Only folder names were changed.
From an H200 come `verified_*`, the jobs of ../verify/torch_job.py, and `refused_by_the_reference`,
which is `silent_dtype_mismatch` on the reference backend.
An answer with an `origin` says where its dumps come from instead. Its `may_blame` lists ranks that
may be named beside the culprits, and `says` has phrases of the text report.
"""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import formats

FIXTURES = Path(__file__).parent / "fixtures"
HANGAR = Path(os.environ["BUILD_DIR"]) / "bin/hangar"
# Each scenario's own answer, as `python3 scenarios.py` and its siblings print it.
ANSWERS = json.loads((FIXTURES / "answers.json").read_text())
STAGES = ("post", "recv", "send", "done")


def analyze(name):
    output = subprocess.run([HANGAR, "analyze", "--json", FIXTURES / name], capture_output=True)
    return json.loads(output.stdout)


def text_report(name):
    output = subprocess.run([HANGAR, "analyze", FIXTURES / name], capture_output=True, text=True)
    return " ".join(output.stdout.split())


def dump_of(name, rank):
    (path,) = (FIXTURES / name).glob(f"rank{rank}-*[0-9a-f].json.zst")
    return json.loads(formats.decompress(path.read_bytes()))


def transfers(dump, is_send):
    """Each transfer's peer, and how many steps reached each stage."""
    return [
        (proxy["peer"], [proxy.get(stage, 0) for stage in STAGES])
        for proxy in dump["proxy"]
        if proxy.get("is_send", False) == is_send
    ]


def evidence(name):
    finding = analyze(name)["findings"][0]
    return "\n".join([finding["summary"], *finding["evidence"], finding["action"]])


class RecordedOnGpu(unittest.TestCase):
    def test_every_fault_keeps_its_verdict(self):
        self.assertEqual({path.name for path in FIXTURES.glob("*/") if path.is_dir()}, set(ANSWERS))
        for name, answer in ANSWERS.items():
            with self.subTest(name):
                report = analyze(name)
                formats.validate_report(report)
                self.assertIn(report["verdict"], answer["kinds"])
                blamed = set(report["culprits"]) - set(answer.get("may_blame", []))
                self.assertEqual(sorted(blamed), answer["culprits"])
                for phrase in answer.get("says", []):
                    self.assertIn(phrase, text_report(name))

    def test_a_dead_peer_links_report_tells_each_ranks_state_and_no_warning_from_init(self):
        report = text_report("peer_link_cut_under_ll")
        self.assertRegex(report, r"rank 2 [^:]*GPU 0 has finished its part rank 3 ")
        self.assertRegex(report, r"rank 3 [^:]*GPU 0 is in the operation")
        self.assertIn("victims ranks 0,1", report)
        self.assertIn("GDRCopy", dump_of("peer_link_cut_under_ll", 3)["hardware"]["warning"])
        self.assertNotIn("GDRCopy", report)

    def test_a_dead_peer_link_is_named_without_a_third_ranks_dump(self):
        for name in "cut", "cut_in_a_broadcast", "cut_in_a_tree":
            with self.subTest(name), tempfile.TemporaryDirectory() as folder:
                for rank in range(3):
                    dump = dump_of(f"peer_link_{name}", rank)
                    Path(folder, f"{rank}.json").write_text(json.dumps(dump))
                report = analyze(folder)
                self.assertEqual((report["verdict"], report["culprits"]), ("network_stall", [1, 2]))

    def test_dumps_that_a_tool_has_laid_out_anew_still_read(self):
        with tempfile.TemporaryDirectory() as folder:
            for rank in range(4):
                text = json.dumps(dump_of("dataloader_stall", rank), indent=2, sort_keys=rank % 2)
                Path(folder, f"{rank}.json").write_text(text)
            self.assertEqual(analyze(folder), analyze("dataloader_stall"))

    def test_every_dump_fits_the_schema(self):
        paths = sorted(FIXTURES.glob("*/*"))
        self.assertEqual({path.parent.name for path in paths}, set(ANSWERS))
        for path in paths:
            with self.subTest(f"{path.parent.name}/{path.name}"):
                formats.validate_dump(json.loads(formats.decompress(path.read_bytes())))

    def test_transfers_stop_one_step_further_for_each_rank_after_the_absent_one(self):
        self.assertEqual(dump_of("dataloader_stall", 2)["proxy"], [])
        for received, rank in enumerate((3, 0, 1)):
            dump = dump_of("dataloader_stall", rank)
            (stuck,) = dump["pending"]
            self.assertEqual((stuck["op"], stuck["state"]), ("AllReduce", "started"))
            self.assertEqual((stuck["algorithm"], stuck["protocol"]), ("Ring", "LL"))
            self.assertEqual(transfers(dump, False), [((rank - 1) % 4, [6, *[received] * 3])])
            self.assertEqual(transfers(dump, True), [((rank + 1) % 4, [6, *[received + 1] * 3])])

    def test_a_dead_link_has_steps_sent_and_none_received(self):
        sent = transfers(dump_of("link_black_hole", 1), True)
        received = transfers(dump_of("link_black_hole", 2), False)
        self.assertEqual([peer for peer, _ in sent + received], [2, 2, 1, 1])
        for _, (_, _, handed_over, done) in sent:
            self.assertGreater(handed_over, done)
        for _, (posted, arrived, _, _) in received:
            self.assertGreater(posted, 0)
            self.assertEqual(arrived, 0)
        links = analyze("link_black_hole")["findings"][0]["links"]
        found = [
            (link["sender"], link["receiver"], link["channel"], link["step"]) for link in links
        ]
        self.assertEqual(found, [(1, 2, 0, 1), (1, 2, 1, 1)])

    def test_a_stalled_gpu_has_enqueued_what_its_peers_have_started(self):
        states = [dump_of("stuck_compute_kernel", rank)["pending"][0]["state"] for rank in range(4)]
        self.assertEqual(states, ["started", "enqueued", "started", "started"])

    def test_a_wrong_result_keeps_its_operation_and_element(self):
        (wrong,) = analyze("verified_flipped_bit")["findings"][0]["wrong_results"]
        found = [wrong[field] for field in ("rank", "op", "seq", "element", "elements")]
        self.assertEqual(found, [1, "AllReduce", 2, 99999, 1])

    def test_reports_say_where_and_why(self):
        for name, pattern in {
            "dataloader_stall": r"scenarios.py:37 in load_next_batch",
            "graph_replay": r"in a CUDA graph replay, captured at scenarios.py:\d+",
            "stuck_compute_kernel": r"kernel: .*spin_kernel",
            "eager_p2p_serialized": r"queued behind Send(.|\n)*Batch them.*another group",
            "wrong_group": r"wrong group: rank 3 used \{0-3\} for the call .* on \{2,3\}",
            "skipped_look_alike": r"rank 2 skipped AllReduce #8",
            "free_behind_collective": r"in cudaFree",
            "module_load_behind_collective": r"in cuModuleLoad(.|\n)*CUDA_MODULE_LOADING",
            "protocol_skew": r"rank 2: Ring/Simple",
            "busy_child_process": r"its child python3 \(pid \d+\) is busy",
            "segmentation_fault": r"died of SIGSEGV",
            "verified_flipped_bit": r"torch_job.py:\d+ in three_reductions",
        }.items():
            with self.subTest(name):
                self.assertRegex(evidence(name), pattern)
