"""Files that PyTorch 2.11 and NCCL 2.28.9 wrote during faults with known answers."""

from incidents import RECORDED, EvidenceTest

FLIGHT_RECORDER = {
    "silent_dtype_mismatch": ("mismatch", [0]),
    "skipped_collective": ("mismatch", [1]),
    "stuck_compute_kernel": ("gpu_stall", [1]),
    "dataloader_stall": ("host_stall", [2]),
    "straggler": ("host_stall", [2]),
    "frozen": ("missing", [2]),
    "count_mismatch": ("mismatch", [3]),
    "cross_communicator_order": ("deadlock", [3]),
    "wrong_group": ("mismatch", [3]),
    "uneven_data": ("host_stall", [3]),
    "killed": ("missing", [3]),
    "mesh_cascade": ("host_stall", [5]),
    "eager_p2p_serialized": ("deadlock", [0, 1]),
    "healthy": ("healthy", []),
    "graph_replay": ("healthy", []),
    "never_joins": ("healthy", []),
    "link_black_hole": ("network_stall", []),
}
RAS = {
    "ctypes_caller": ("host_stall", [3]),
    "killed": ("dead", [3]),
    "uneven_data": ("dead", [3]),
    "dataloader_stall": ("host_stall", [2]),
    "straggler": ("host_stall", [2]),
    "skipped_collective": ("host_stall", [1]),
    "link_black_hole": ("inconclusive", []),
    "stuck_compute_kernel": ("inconclusive", []),
    "eager_p2p_serialized": ("inconclusive", []),
    "graph_replay": ("inconclusive", []),
    "never_joins": ("inconclusive", []),
}


class RecordedFaults(EvidenceTest):
    def test_flight_recorder_alone(self):
        for fault, answer in FLIGHT_RECORDER.items():
            for form in "pickle", "json":
                with self.subTest(fault=fault, form=form):
                    report = self.assert_verdict(*answer, RECORDED / fault / form)
                    self.assert_notes(report, "cannot show CUDA graph replays")

    def test_ras_alone(self):
        for fault, answer in RAS.items():
            for name in "ras.json", "ras.txt":
                with self.subTest(fault=fault, name=name):
                    report = self.assert_verdict(*answer, RECORDED / fault / name)
                    self.assert_notes(report, "RAS only counts")

    def test_ras_json_joins_communicators_by_process(self):
        self.assert_verdict("host_stall", [5], RECORDED / "mesh_cascade/ras.json")
        self.assert_verdict("deadlock", [3], RECORDED / "cross_communicator_order/ras.json")

    def test_ras_text_does_not_pass_a_subgroups_rank_off_as_global(self):
        report = self.assert_verdict("inconclusive", [], RECORDED / "mesh_cascade/ras.txt")
        self.assert_notes(report, r"process 5923 on 127\.0\.0\.1 is behind")

    def test_ras_does_not_blame_those_behind_a_single_rank(self):
        self.assert_verdict("deadlock", [2, 3], RECORDED / "wrong_group/ras.json")

    def test_a_tie_left_by_a_lost_dump_goes_against_the_rank_on_the_wrong_group(self):
        files = [RECORDED / f"wrong_group/json/rank_{rank}.json" for rank in (1, 2, 3)]
        self.assert_verdict("mismatch", [3], *files)

    def test_all_kinds_together_are_one_job(self):
        for fault, (_, culprits) in FLIGHT_RECORDER.items():
            with self.subTest(fault=fault):
                report = self.analyze(RECORDED / fault)
                self.assertEqual((report["culprits"], report["attempts"]), (culprits, 1))

    def test_ras_tells_what_became_of_a_rank_with_no_dump(self):
        report = self.assert_verdict("dead", [3], RECORDED / "killed")
        self.assertIn("pid 5440", report["findings"][0]["evidence"][0])

    def test_ras_stands_in_for_a_lost_dump(self):
        fault = RECORDED / "dataloader_stall"
        dumps = [fault / f"json/rank_{rank}.json" for rank in (0, 1, 3)]
        self.assert_verdict("missing", [2], *dumps)
        self.assert_verdict("host_stall", [2], *dumps, fault / "ras.json")

    def test_ras_clears_a_victim_whose_dump_is_lost(self):
        fault = RECORDED / "link_black_hole"
        dumps = [fault / f"json/rank_{rank}.json" for rank in (0, 1, 2)]
        self.assert_verdict("network_stall", [], *dumps, fault / "ras.json")

    def test_a_pickle_gives_the_call_site_outside_pytorch(self):
        report = self.analyze(RECORDED / "dataloader_stall/pickle")
        evidence = "\n".join(report["findings"][0]["evidence"])
        self.assertRegex(evidence, r"scenarios\.py:\d+ in dataloader_stall")

    def test_separate_jobs_are_separate_attempts(self):
        both = RECORDED / "mesh_cascade/pickle", RECORDED / "stuck_compute_kernel/pickle"
        self.assert_verdict("gpu_stall", [1], *both, "--attempt", 1)
        self.assert_verdict("host_stall", [5], *both, "--attempt", 2)
