"""Attempts in one folder stay apart even if each has evidence from ranks that the other lacks."""

from jobs import SCRIPTED_RANK
from launched import HEALTHY, LaunchedTest


class Attempts(LaunchedTest):
    def leave_dump(self, rank: int, **variables):
        """Of a rank that shares no communicator with any other."""
        process = self.start_rank(rank, 2, SCRIPTED_RANK, "version", "hang", **variables)
        self.wait_for_dump(process)

    def count_attempts(self, first: dict, second: dict) -> int:
        self.dump_folder = self.environment["HANGAR_DIR"] = self.folder / f"{len(self.processes)}"
        self.leave_dump(0, **first)
        self.leave_dump(1, **second)
        return self.analyze()["attempts"]

    def test_slurm(self):
        def task(rank, **others):
            own = {"RANK": None, "SLURM_PROCID": rank, "SLURM_NTASKS": 2}
            return own | {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0} | others

        for difference, attempts in (
            ({}, 1),
            ({"SLURM_JOB_ID": 8}, 2),
            ({"SLURM_STEP_ID": 1}, 2),
            ({"SLURM_RESTART_COUNT": 1}, 2),
        ):
            with self.subTest(difference):
                self.assertEqual(self.count_attempts(task(0), task(1, **difference)), attempts)

    def test_a_step_for_each_nodes_torchrun_is_one_attempt(self):
        steps = [{"SLURM_JOB_ID": 7, "SLURM_STEP_ID": step, "SLURM_PROCID": 0} for step in (0, 1)]
        self.assertEqual(self.count_attempts(*steps), 1)

    def test_restart_counts_compare_only_under_one_agent(self):
        first = {"LOCAL_RANK": 0, "TORCHELASTIC_RESTART_COUNT": 0}
        for local_rank, restarts, attempts in (1, 0, 1), (1, 1, 2), (0, 1, 1):
            with self.subTest(local_rank=local_rank, restarts=restarts):
                second = {"LOCAL_RANK": local_rank, "TORCHELASTIC_RESTART_COUNT": restarts}
                self.assertEqual(self.count_attempts(first, second), attempts)

    def test_halves_of_two_jobs_do_not_make_one(self):
        halves = []
        for rank in 0, 1:
            self.wait_for_success(*self.launch(2, HEALTHY))
            halves.append(self.path_of(self.ranks[rank]))
        self.assertEqual(self.analyze(*halves)["attempts"], 2)
