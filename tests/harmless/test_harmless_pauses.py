"""Regular pauses stop costing dumps, and only those."""

import time

from pausing import PAUSE_S, TIMEOUT_S, PauseTest


class Pauses(PauseTest):
    def test_a_pause_far_longer_than_usual_is_dumped(self):
        self.launch_nodes()
        self.pause_until_excused(0)
        self.round += 1
        dump = self.alarm_of(0)
        self.assertTrue(dump["inspection"]["threads"])

    def test_a_job_that_is_killed_in_an_excused_pause_leaves_its_stacks(self):
        self.launch_nodes()
        self.pause_until_excused(0)
        self.pause(TIMEOUT_S)
        for rank in self.ranks:
            rank.reap()
        self.assertEqual(self.hangar("dump").status, 0)
        dump = self.dump_of(self.ranks[0])
        self.assertGreater(dump["inspected_us"], dump["process"]["progress_us"])

    def test_the_outdated_dump_of_an_excused_rank_brings_it_no_blame(self):
        self.launch_nodes()
        self.pause_until_excused(0)
        self.resume()
        self.pause(2 * TIMEOUT_S)
        self.assertEqual(self.hangar("dump", self.ranks[1].pid).status, 0)
        self.assert_verdict("healthy", [])

    def test_pauses_that_have_stopped_coming_are_forgotten(self):
        self.launch_nodes()
        self.pause_until_excused(0)
        began = time.monotonic()
        while time.monotonic() - began < 5 * PAUSE_S:
            self.resume()
            self.pause(TIMEOUT_S / 5)
        self.round += 1
        dump = self.alarm_of(0)
        self.assertLess(dump["time_us"] - dump["process"]["progress_us"], 2e6 * PAUSE_S)
