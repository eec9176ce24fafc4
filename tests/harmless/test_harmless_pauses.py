"""Regular pauses stop costing dumps, but a hang in which a peer waits is dumped at once."""

import time

from harm import UNRULY_RANK, DumpCounter, HarmTest

TIMEOUT_S = 0.5
ROUNDS = 40  # more than any test uses
LONG_PAUSE_S = 2.0  # two of these excuse a pause of twice the length


class Pauses(HarmTest):
    """The test ends each pause, by a mark that every rank or only one of them waits for."""

    def launch_nodes(self, hosts=("", ""), folders=("dumps", "dumps")):
        self.environment["HANGAR_TIMEOUT"] = TIMEOUT_S
        self.dumps = DumpCounter(self, self.dump_folder)
        self.round, self.ranks = 0, []
        for rank, (host, folder) in enumerate(zip(hosts, folders, strict=True)):
            steps = ["init"]
            for number in range(ROUNDS):
                steps += ["all_reduce", f"mark name=idle{number}.{rank}"]
                steps += [f"await name=go{number}.{rank}"]
            node = (
                [*self.unshare("--uts"), "sh", "-c", 'hostname "$0" && exec "$@"', host]
                if host
                else []
            )
            own = {"HANGAR_DIR": self.folder / folder, "HANGAR_RING_DIR": self.ring_folder / host}
            self.ranks.append(self.start_rank(rank, 2, *node, UNRULY_RANK, *steps, **own))

    def pause(self, seconds: float) -> list[int]:
        """Lets all ranks pause, and gives the number of dumps that each wrote meanwhile."""
        before = list(map(self.dumps.of, self.ranks))
        for rank in range(2):
            self.wait_for_mark(f"idle{self.round}.{rank}")
        time.sleep(seconds)
        return [self.dumps.of(rank) - count for rank, count in zip(self.ranks, before, strict=True)]

    def resume(self, *ranks: int):
        for rank in ranks or range(2):
            self.mark(f"go{self.round}.{rank}")
        self.round += 1

    def pause_until_excused(self, rank: int):
        self.assertGreater(self.pause(LONG_PAUSE_S)[rank], 0)
        for length in [LONG_PAUSE_S] + [2 * TIMEOUT_S] * 15:
            self.resume()
            if self.pause(length)[rank] == 0:
                return
        self.fail("every pause was dumped")

    def alarm_of(self, rank: int) -> dict:
        def is_current(dump):
            return dump["communicators"][0]["collectives"] >= self.round

        def alarm():
            dump = self.dump_of(self.ranks[rank])
            return dump if dump and dump["trigger"] == "watchdog" and is_current(dump) else None

        return self.wait_until(alarm, "a watchdog dump")

    def assert_idle_culprit_dumps_for_its_peer(self, culprit: int):
        self.pause_until_excused(culprit)
        self.resume(1 - culprit)
        dump = self.alarm_of(culprit)
        idle_s = (dump["time_us"] - dump["process"]["progress_us"]) / 1e6
        self.assertLess(idle_s, 2 * LONG_PAUSE_S, "it sat out its whole excuse")
        self.assert_stall("host_stall", [culprit])

    def test_a_waiting_peer_ends_the_excuse(self):
        self.launch_nodes()
        self.assert_idle_culprit_dumps_for_its_peer(1)

    def test_a_waiting_peer_on_another_node_ends_it(self):
        self.launch_nodes(hosts=("node0", "node1"))
        self.assert_idle_culprit_dumps_for_its_peer(0)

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

    def test_nodes_with_folders_of_their_own_never_hold_back(self):
        self.launch_nodes(hosts=("node0", "node1"), folders=("dumps", "other"))
        for _ in range(7):
            self.assertGreater(self.pause(2.5 * TIMEOUT_S)[0], 0)
            self.resume()
