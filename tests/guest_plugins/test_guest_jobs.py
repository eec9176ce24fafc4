"""Each way to name a profiler plugin, and to fail to, in real jobs."""

import os
import shutil
import signal

from jobs import NEVER, PRELOAD, PROGRAMS, SCRIPTED_RANK, JobTest
from journals import ALL, COLL, LIBRARIES, STEP, journal, masks, records


class RealJobs(JobTest):
    """On the reference backend."""

    def run_job(self, steps=("all_reduce count=300000",), program=SCRIPTED_RANK, **variables):
        def script(rank):
            pair = [f"send peer={1 - rank}", f"recv peer={1 - rank}"]
            return ["init", *steps, "group_start", *pair, "group_end", "destroy"]

        variables = {"JOURNAL_MASKS": ALL, "HANGAR_TIMEOUT": NEVER} | variables
        self.launch(2, script, program=program, **variables)
        self.wait_for_success()
        return [sorted(rank.output.splitlines()) for rank in self.ranks]

    def records(self):
        return [records(self.dump_of(rank)) for rank in self.ranks]

    def assert_chained(self, version=5, **variables):
        shared = {name: variables[name] for name in ("steps", "JOURNAL_MASKS") if name in variables}
        alone = self.run_job(LD_PRELOAD=None, NCCL_PROFILER_PLUGIN=journal(version), **shared)
        self.assertTrue(any("start ProxyStep" in line for line in alone[0]))
        self.assertEqual(self.run_job(**variables), alone)
        self.assertEqual([rank.errors for rank in self.ranks], ["", ""])
        self.assertEqual(self.dump_of(self.ranks[0])["process"]["plugin_version"], 5)
        return self.records()

    def assert_unchained(self, warning: str = "", **variables):
        self.run_job()
        usual = self.records()
        self.assertEqual(self.run_job(**variables), [[], []])
        self.assertEqual(self.records(), usual)
        for rank in self.ranks:
            self.assertRegex(rank.errors, rf"\Ahangar: .*{warning}.*\n\Z" if warning else r"\A\Z")

    def install(self, name: str, library=None):
        (self.folder / "lib").mkdir(exist_ok=True)
        return shutil.copy(library or journal(5), self.folder / "lib" / name)

    def test_by_path(self):
        self.run_job()
        usual = self.records()
        self.assertTrue(usual[0][1], "there are transfers")
        for version in 4, 5:
            found = self.assert_chained(version, NCCL_PROFILER_PLUGIN=journal(version))
            self.assertEqual(found, usual)

    def test_by_name(self):
        for name in "journal5", journal(5).name:
            self.assert_chained(NCCL_PROFILER_PLUGIN=name, LD_LIBRARY_PATH=LIBRARIES)

    def test_the_default(self):
        folder = self.install("libnccl-profiler.so").parent
        for unset in None, "":
            self.assert_chained(NCCL_PROFILER_PLUGIN=unset, LD_LIBRARY_PATH=folder)

    def test_static_plugin_before_or_after_hangar(self):
        for preload in f"{journal(5)} {PRELOAD}", f"{PRELOAD} {journal(5)}":
            self.assert_chained(NCCL_PROFILER_PLUGIN="STATIC_PLUGIN", LD_PRELOAD=preload)

    def test_from_nccls_configuration_file(self):
        conf = self.folder / "nccl.conf"
        conf.write_text(f"#NCCL_PROFILER_PLUGIN=none\nNCCL_PROFILER_PLUGIN={journal(5)}\n")
        self.assert_chained(NCCL_CONF_FILE=conf)

    def test_in_the_net_plugin_that_nccl_has_loaded(self):
        for file, name in ("libnccl-net.so", None), ("libnccl-net-fabric.so", "absent,fabric"):
            folder = self.install(file).parent
            variables = {"LD_LIBRARY_PATH": folder, "NCCL_NET_PLUGIN": name}
            self.assert_unchained(**variables)
            self.assert_chained(LD_PRELOAD=f"{PRELOAD} {file}", **variables)

    def test_a_statically_linked_nccl(self):
        static = PROGRAMS / "scripted_rank_static"
        self.assert_chained(program=static, NCCL_PROFILER_PLUGIN=journal(5))

    def test_child_processes_inherit_it(self):
        shown = self.start("env", "env", LD_PRELOAD=PRELOAD, NCCL_PROFILER_PLUGIN="journal5")
        self.wait_for_success(shown)
        self.assertIn("NCCL_PROFILER_PLUGIN=journal5", shown.output.splitlines())
        parent = self.folder / "parent"
        parent.write_text(f'#!/bin/sh\nexec {SCRIPTED_RANK} "$@"\n')
        os.chmod(parent, 0o755)
        self.assert_chained(program=parent, NCCL_PROFILER_PLUGIN=journal(5))
        folder = self.install("libnccl-profiler.so").parent
        self.assert_chained(program=parent, LD_LIBRARY_PATH=folder)

    def test_a_new_mask_holds_from_the_next_call(self):
        change = f"raise signal={signal.SIGUSR1.value}"
        steps = ["all_reduce count=1", change, "all_reduce count=2", change, "all_reduce count=3"]
        sequence = masks(0, STEP, COLL)
        guest = {"NCCL_PROFILER_PLUGIN": journal(5), "HANGAR_PROXY": 0}
        self.assert_chained(steps=steps, JOURNAL_MASKS=sequence, **guest)

    def test_none_is_respected(self):
        folder = self.install("libnccl-profiler.so").parent
        self.assertEqual(
            self.run_job(NCCL_PROFILER_PLUGIN="None", LD_LIBRARY_PATH=folder), [[], []]
        )
        self.assertFalse(self.dump_of(self.ranks[0])["process"].get("plugin_version"))

    def test_hangar_is_not_its_own_guest(self):
        copy = self.install("libnccl-profiler-copy.so", PRELOAD)
        link = self.folder / "lib/libnccl-profiler.so"
        link.symlink_to(PRELOAD)
        for name in PRELOAD, copy, link, "STATIC_PLUGIN", None:
            self.assert_unchained(NCCL_PROFILER_PLUGIN=name, LD_LIBRARY_PATH=link.parent)

    def test_one_that_cannot_be_loaded_costs_one_warning(self):
        self.assert_unchained("absent.*No such file", NCCL_PROFILER_PLUGIN="absent")
        broken = self.install("libnccl-profiler.so", __file__)
        self.assert_unchained("invalid ELF", NCCL_PROFILER_PLUGIN=broken)
        self.assert_unchained("invalid ELF", LD_LIBRARY_PATH=broken.parent)
        self.assert_unchained("no interface", NCCL_PROFILER_PLUGIN=journal(7))

    def test_one_that_fails_to_start_costs_one_warning(self):
        guest = {"NCCL_PROFILER_PLUGIN": journal(5), "JOURNAL_FAILS": 1}
        self.assert_unchained("journal failed to start, with error 2", **guest)
        self.run_job(steps=["split", "all_reduce comm=1"], **guest)
        self.assertEqual(self.ranks[0].errors.count("\n"), 1)

    def test_it_runs_on_when_hangar_cannot_record(self):
        alone = self.run_job(LD_PRELOAD=None, NCCL_PROFILER_PLUGIN=journal(5))
        guest = {"NCCL_PROFILER_PLUGIN": journal(5), "HANGAR_RING_DIR": "/dev/null/rings"}
        self.assertEqual(self.run_job(**guest), alone)

    def test_a_stall_is_diagnosed_beside_it(self):
        found = []
        for guest in None, journal(5):
            shutil.rmtree(self.dump_folder, ignore_errors=True)
            self.launch_faulty(2, 1, [], NCCL_PROFILER_PLUGIN=guest, JOURNAL_MASKS=ALL)
            self.assert_stall("host_stall", [1])
            found.append(self.records())
            for rank in self.ranks:
                rank.reap()
            shutil.rmtree(self.ring_folder)
        self.assertTrue(found[0][0][1], "the waiting rank has open transfers")
        self.assertEqual(found[1], found[0])
