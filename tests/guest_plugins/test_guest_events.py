"""A job's own profiler plugin gets behind Hangar what it gets alone, and changes no record."""

import re

from jobs import NEVER, PRELOAD, PROGRAMS, JobTest
from journals import (
    ALL,
    COLL,
    COLL_API,
    CONTROL,
    COPY_ENGINE,
    GROUP,
    GROUP_API,
    KERNEL,
    NET,
    P2P,
    PHASE,
    PROXY_OP,
    STEP,
    journal,
    masks,
    records,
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
