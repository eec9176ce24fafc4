"""A folder that fails, a bad setting or an unknown NCCL costs one warning, and nothing else."""

import errno
import os
import shutil
import signal

from formats import rows
from harm import MS_RDONLY, WORK, HarmTest, needs_plain_build
from jobs import BUILD, PATIENCE_S, repeat

# So many that a job which waited 3 s in each abort, or 10 s in each dump, would outlast the test.
ABORTS = [step for i in range(PATIENCE_S // 2) for step in ("abort", f"init id=again{i}")]
DUMPS = PATIENCE_S // 5


class RingFolder(HarmTest):
    def assert_recorded_in_memory(self, cause):
        self.launch(2, ["init", *repeat(2000, "all_reduce count=0"), *WORK[1:]])
        self.assert_one_warning(f"{cause}.*in memory")
        self.assertEqual(self.rings(), [])
        self.assertEqual(self.assert_verdict("healthy", [])["ranks_with_evidence"], 2)

    def test_full(self):
        self.mount_full(self.ring_folder)
        self.assert_recorded_in_memory("no room")

    def test_nearly_full_is_left_to_the_job(self):
        self.mount("tmpfs", self.ring_folder, "size=8m")
        self.assert_recorded_in_memory("no room")

    def test_a_containers_64_mib_hold_eight_rings(self):
        self.mount("tmpfs", self.ring_folder, "size=64m")
        self.launch(8, lambda rank: ["version", f"mark name=ready{rank}", "hang"])
        for rank in range(8):
            self.wait_for_mark(f"ready{rank}")
        self.assertEqual(len(self.rings()), 8)

    def test_out_of_inodes(self):
        self.mount("tmpfs", self.ring_folder, "nr_inodes=2")
        self.assert_recorded_in_memory("No space left")

    def test_read_only(self):
        self.mount("tmpfs", self.ring_folder, "size=64m", MS_RDONLY)
        self.assert_recorded_in_memory("Read-only")

    def test_a_stall_is_diagnosed_without_it(self):
        self.mount_full(self.ring_folder)
        self.launch_faulty(3, 1, ["hang"], HANGAR_TIMEOUT=0.5)
        self.assert_says(self.assert_stall("host_stall", [1]), "load_next_batch")

    def test_filled_once_the_job_runs(self):
        self.mount("tmpfs", self.ring_folder, "size=16m")
        work = repeat(20000, "all_reduce")
        rank = self.launch_one("init", "mark name=ready", "await name=go", *work, "dump")
        self.wait_for_mark("ready")
        with self.assertRaisesRegex(OSError, "No space"):
            (self.ring_folder / "filler").write_bytes(bytes(16 << 20))
        self.mark("go")
        self.wait_for_success()
        self.assertEqual((rank.errors, rows(self.dump_of(rank))[-1]["seq"]), ("", 20000))


class RingFile(HarmTest):
    def launch_waiting(self, *first):
        def script(rank):
            return [*first, "init", f"mark name=ready{rank}", "await name=go", *WORK[1:], "destroy"]

        self.launch(2, script)
        self.wait_for_mark("ready0")
        self.wait_for_mark("ready1")

    def test_removed(self):
        self.launch_waiting()
        shutil.rmtree(self.ring_folder)
        self.mark("go")
        self.wait_for_success()
        self.assertEqual([rank.output + rank.errors for rank in self.ranks], ["3\n"] * 2)
        self.assertEqual(self.assert_verdict("healthy", [])["ranks_with_evidence"], 2)

    def truncate_and_go(self, size):
        for ring in self.rings():
            os.truncate(ring, size)
        self.mark("go")

    def test_truncated(self):
        self.launch_waiting()
        self.truncate_and_go(0)
        self.assert_one_warning("truncated")

    def test_truncated_behind_its_header(self):
        self.launch_waiting()
        self.truncate_and_go(16 << 10)
        self.assert_one_warning("truncated")

    @needs_plain_build
    def test_truncated_under_a_job_with_a_handler_of_its_own(self):
        self.launch_waiting("version", f"handle signal={signal.SIGBUS:d}")
        self.truncate_and_go(0)
        self.assert_one_warning("truncated", "replaced the default\n3\n")

    def test_truncated_while_many_threads_record(self):
        for attempt in range(5):
            rank = self.launch_one(f"record_in_threads until=go{attempt}")
            self.wait_for_mark("recording")
            for ring in self.rings():
                os.truncate(ring, 0)
            self.wait_until(lambda rank=rank: rank.errors or rank.status is not None, "a warning")
            self.mark(f"go{attempt}")
            self.wait_for_success()
            self.assertRegex(rank.errors, r"\Ahangar: .*truncated.*\n\Z")
            (self.folder / "recording").unlink()


class DumpFolder(HarmTest):
    def assert_evidence_is_kept(self, cause):
        """Each rank tries a requested, an abort and an exit dump."""
        self.launch(2, [*WORK, f"raise signal={signal.SIGUSR2:d}", "abort"])
        self.assert_one_warning(f"{cause}.*hangar dump")
        self.assert_rings_can_be_dumped()

    def assert_rings_can_be_dumped(self):
        elsewhere = self.folder / "elsewhere"
        self.assertEqual(self.hangar("dump", "--dir", elsewhere).status, 0)
        self.assertEqual(self.assert_verdict("healthy", [], elsewhere)["ranks_with_evidence"], 2)

    def test_full(self):
        self.mount_full(self.dump_folder)
        self.assert_evidence_is_kept("No space left")
        self.assertEqual(os.listdir(self.dump_folder), ["filler"])

    def test_read_only(self):
        self.mount("tmpfs", self.dump_folder, "size=1m", MS_RDONLY)
        self.assert_evidence_is_kept("Read-only")

    def test_missing_and_impossible(self):
        self.environment["HANGAR_DIR"] = "/proc/absent/dumps"
        self.assert_evidence_is_kept("cannot create /proc/absent")

    def test_removed_once_the_job_runs(self):
        rank = self.launch_one("init", "dump", "await name=go")
        self.wait_for_dump(rank, "request")
        shutil.rmtree(self.dump_folder)
        self.mark("go")
        self.wait_for_success()
        self.assertEqual((rank.errors, self.dump_of(rank)["trigger"]), ("", "exit"))

    def test_a_dump_that_does_not_fit_leaves_the_earlier_one(self):
        self.mount("tmpfs", self.dump_folder, "size=64k")
        rank = self.launch_one("init", "dump", "await name=go", "all_reduce", "dump")
        earlier = self.wait_for_dump(rank, "request")
        with self.assertRaisesRegex(OSError, "No space"):
            (self.dump_folder / "filler").write_bytes(bytes(64 << 10))
        self.mark("go")
        self.wait_for_success()
        self.assertEqual(rank.output.splitlines()[-1], f"{errno.EIO} ")
        self.assertEqual((self.dump_of(rank, "request"), self.hidden_files()), (earlier, []))

    def test_hanging_from_the_start(self):
        self.mount_hanging(self.dump_folder)
        self.launch(2, [*WORK, *ABORTS, "abort"], HANGAR_TIMEOUT="100ms")
        self.assert_one_warning("does not answer.*hangar dump")
        self.assertEqual(len(self.rings()), 2)

    def test_hanging_once_the_job_runs(self):
        self.keep_mounts_private()
        self.ignore_leaks()

        def script(rank):
            last = [*ABORTS, "abort", *repeat(DUMPS, "dump")]
            return ["init", f"mark name=ready{rank}", "await name=go", *WORK[1:], *last]

        self.launch(2, script)
        self.wait_for_mark("ready0")
        self.wait_for_mark("ready1")
        self.mount_hanging(self.dump_folder)
        self.mark("go")
        self.assert_one_warning("does not answer.*hangar dump", "3\n" + f"{errno.EIO} \n" * DUMPS)
        self.assert_rings_can_be_dumped()


class Settings(HarmTest):
    def test_each_bad_value(self):
        bad = {"TIMEOUT": "-1", "PROXY": "2", "GRAPHS": "%n", "STACKS": "maybe", "CUPTI": "?"}
        bad |= {"SIGNAL": "KILL", "HISTORY": 1 << 40, "TIMEOTU": 5, "RUN_ID": "x" * 5000}
        for name, value in bad.items():
            with self.subTest(name):
                self.launch(2, WORK, **{f"HANGAR_{name}": value})
                self.assert_one_warning(f"HANGAR_{name}")

    def launch_as_version(self, code):
        backend = BUILD / "tests/lib/libother_version.so"
        self.launch(2, ["version", *WORK], HANGAR_BACKEND=backend, PRETENDED_VERSION=code)

    def test_an_unknown_nccl(self):
        for code, name in (2708, "2.7.8"), (29901, "2.99.1"), (30000, "3.0.0"), (0, "0.0.0"):
            with self.subTest(name):
                self.launch_as_version(code)
                self.assert_one_warning(f"NCCL {name} is not")
                self.assertEqual(rows(self.dump_of(self.ranks[0]))[-1]["op"], "AllReduce")

    def test_a_known_nccl(self):
        self.launch_as_version(23203)
        self.wait_for_success()
        self.assertEqual(self.ranks[0].errors, "")
