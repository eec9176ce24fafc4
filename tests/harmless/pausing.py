"""A job of two ranks whose pauses the test ends."""

import time

from harm import UNRULY_RANK, DumpCounter, HarmTest

TIMEOUT_S = 0.5
ROUNDS = 200  # more than any test uses
PAUSE_S = 1.5  # pauses like this excuse one of twice the length


class PauseTest(HarmTest):
    """The test ends each pause, by a mark that every rank or only one of them waits for."""

    def node(self, name: str) -> list[str]:
        """The start of a command that runs with this host name and boot id."""
        (self.folder / name).write_text(f"boot-of-{name}\n")
        setup = 'hostname "$0" && mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'
        return [*self.unshare("--uts", "--mount"), "sh", "-c", setup, name]

    def launch_nodes(self, hosts=("", ""), folders=("dumps", "dumps")):
        self.environment["HANGAR_TIMEOUT"] = TIMEOUT_S
        self.dumps = DumpCounter(self, self.dump_folder)
        self.round, self.ranks = 0, []
        for rank, (host, folder) in enumerate(zip(hosts, folders, strict=True)):
            steps = ["init"]
            for number in range(ROUNDS):
                steps += ["all_reduce", f"mark name=idle{number}.{rank}"]
                steps += [f"await name=go{number}.{rank}"]
            node = self.node(host) if host else []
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
        self.assertGreater(self.pause(PAUSE_S)[rank], 0)
        for _ in range(15):
            self.resume()
            if self.pause(PAUSE_S)[rank] == 0:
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
        self.assertLess(idle_s, 2 * PAUSE_S, "it sat out its whole excuse")
        self.assert_stall("host_stall", [culprit])
