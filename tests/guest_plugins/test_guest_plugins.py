"""A job's own profiler plugin gets behind Hangar what it gets alone, and changes no record."""

import os
import re
import shutil
import signal

from formats import rows
from jobs import BUILD, NEVER, PRELOAD, PROGRAMS, SCRIPTED_RANK, JobTest

LIBRARIES = BUILD / "tests/lib"
GROUP, COLL, P2P, PROXY_OP, STEP, CONTROL, KERNEL, NET, GROUP_API, COLL_API, P2P_API, LAUNCH = (
    1 << bit for bit in range(12)
)
COPY_ENGINE, PHASE = 1 << 12, 1 << 15
ALL = 0xFFFF


def journal(version: int):
    return LIBRARIES / f"libnccl-profiler-journal{version}.so"


def masks(*values: int) -> str:
    return " ".join(map(str, values))


def records(dump: dict) -> tuple:
    """Whatever does not differ from run to run."""
    fields = ("id", "op", "count", "type", "peer", "algorithm", "protocol", "channels", "outcome")
    stages = ("op", "comm", "peer", "channel", "create", "post", "recv", "send", "done")
    own = dump["process"]["pid"]
    transfers = dump["proxy"] + rows(dump, "proxy_history")
    return (
        [[op.get(field) for field in fields] for op in rows(dump)],
        sorted(str([t.get("pid") == own, *map(t.get, stages)]) for t in transfers),
    )


class EveryEvent(JobTest):
    """With a stand-in for NCCL that has one thread, so that order counts too."""

    def setUp(self):
        super().setUp()
        self.unchained = {}

    def play(self, library, scenario, guest=None, preload=PRELOAD, **variables):
        variables = {"JOURNAL_MASKS": ALL, "HANGAR_TIMEOUT": NEVER} | variables
        variables |= {"HANGAR_STACKS": 0}
        variables |= {"LD_PRELOAD": preload, "NCCL_PROFILER_PLUGIN": guest and journal(guest)}
        source = self.start(PROGRAMS / "event_source", library, scenario, **variables)
        self.wait_for_success(source)
        return source

    def compare(self, library, scenario, guest, **variables) -> str:
        alone = self.play(library, scenario, guest, preload=None, **variables)
        chained = self.play(library, scenario, guest, **variables)
        self.assertEqual(chained.output.splitlines(), alone.output.splitlines())
        self.assertEqual(chained.errors, "")
        own = {name: value for name, value in variables.items() if name.startswith("HANGAR_")}
        key = str((library, scenario, own))
        if key not in self.unchained:
            self.unchained[key] = records(self.dump_of(self.play(library, scenario, **own)))
        self.dump = self.dump_of(chained)
        self.assertEqual(records(self.dump), self.unchained[key])
        return chained.output

    def test_each_pair_of_versions(self):
        for library in range(4, 8):
            for guest in range(4, library + 1):
                with self.subTest(library=library, guest=guest):
                    log = self.compare(library, "group", guest)
                    self.assertIn("start NetPlugin 65537", log)
                    self.assertEqual("start CollApi" in log, guest >= 5)
                    self.assertEqual(f"start Type{COPY_ENGINE}" in log, guest >= 6)
                    self.assertEqual(f"start Type{PHASE}" in log and "tag 77" in log, guest == 7)

    def test_each_bit_of_the_mask(self):
        for library, guest in (4, 4), (5, 4), (7, 7):
            for mask in 0, *(1 << bit for bit in range(13)), KERNEL | PHASE:
                with self.subTest(library=library, guest=guest, mask=mask):
                    self.compare(library, "group", guest, JOURNAL_MASKS=mask)

    def test_types_for_which_it_has_no_handle(self):
        for library, guest in (4, 4), (7, 7):
            for ignored in ALL, GROUP, COLL, PROXY_OP, STEP, KERNEL, NET, GROUP_API, COLL_API:
                with self.subTest(library=library, ignored=ignored):
                    self.compare(library, "group", guest, JOURNAL_IGNORES=ignored)

    def test_one_handle_for_everything(self):
        self.compare(5, "group", 5, JOURNAL_HANDLES="same")

    def test_proxy_events_that_only_the_guest_wants(self):
        self.assertIn("start ProxyStep", self.compare(5, "group", 5, HANGAR_PROXY=0))

    def test_a_mask_that_changes(self):
        for sequence in (
            masks(0, ALL, 0, 0, ALL, 0, ALL, COLL, KERNEL, GROUP, STEP),
            masks(CONTROL, P2P, STEP, GROUP_API, NET, 0, P2P, GROUP, ALL, COLL_API),
        ):
            with self.subTest(sequence):
                self.assertIn("start P2p", self.compare(5, "masks", 5, JOURNAL_MASKS=sequence))

    def test_handles_that_outlast_many_others(self):
        log = self.compare(5, "long", 5, JOURNAL_MASKS=masks(ALL, 0, ALL, 0), HANGAR_HISTORY=256)
        self.assertEqual(len(re.findall(r"^start Coll 5 AllReduce 100 .*< CollApi", log, re.M)), 2)

    def test_pxn(self):
        for library, guest in (4, 4), (5, 4), (5, 5):
            with self.subTest(library=library, guest=guest):
                log = self.compare(library, "pxn", guest)
                self.assertRegex(log, r"start ProxyOp 0 .* of foreign 0xf00d\w+ < foreign 0xf00d")
                own = self.dump["process"]["pid"]
                self.assertEqual([t["op"] for t in self.dump["proxy"] if t["pid"] != own], [3])
        self.assertIn("< none", self.compare(5, "pxn", 5, JOURNAL_IGNORES=COLL))
        self.assertNotIn("ProxyOp", self.compare(5, "pxn", 5, JOURNAL_MASKS=COLL))

    def test_versions_before_4_get_the_part_that_they_have(self):
        def reduced(log: str, version: int) -> list[str]:
            log = re.sub(r"\[tensor.*?\]", "", log).replace("state 9 with 512", "state 9 with 0")
            if version == 1:
                numbers = {"AllReduce": 4, "Send": 6, "ncclBfloat16": 9, "ncclInt32": 2}
                for name, number in (numbers | {"NVLS_TREE": 5, "LL128": 1}).items():
                    log = log.replace(name, f"#{number}")
            lacking = r"state (19|2\d)" + ("|.*(KernelCh|NetPlugin)" if version < 3 else "")
            return [line for line in log.splitlines() if not re.match(lacking, line)]

        for library in 4, 7:
            newer = self.play(library, "group", 4, preload=None).output
            for guest in 1, 2, 3:
                with self.subTest(library=library, guest=guest):
                    log = self.play(library, "group", guest).output.splitlines()
                    log = [line for line in log if line != "stop none"]
                    self.assertEqual(log, reduced(newer, guest))

    def test_hangar_gives_way_where_it_knows_no_interface(self):
        old = self.play(3, "load", 2)
        self.assertEqual((old.output, old.errors), ("journal 2\n", ""))
        new = self.play(8, "load", 8)
        self.assertEqual(new.output, "journal 8\n")
        self.assertRegex(new.errors, r"\Ahangar: cannot run beside .*journal \(interface 8\).*\n\Z")
        self.assertEqual(self.play(8, "load", 7).output, "journal behind Hangar 7\n")

    def test_with_no_guest_nccl_gets_hangars_own_table(self):
        for library, expected in (
            (3, "nothing 0"),
            (4, "Hangar 4"),
            (5, "Hangar 5"),
            (7, "Hangar 6"),
        ):
            source = self.play(library, "load")
            self.assertEqual((source.output, source.errors), (expected + "\n", ""))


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
