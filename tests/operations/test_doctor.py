"""`hangar doctor` on real programs, Python environments and folders, fit and unfit."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path

import formats
from jobs import BUILD, HANGAR, PRELOAD, PROGRAMS, REFERENCE, SCRIPTED_RANK, JobTest
from jsonschema import Draft202012Validator

SCHEMA = Draft202012Validator(json.loads((formats.SCHEMAS / "doctor.schema.json").read_text()))
MARKING = PROGRAMS / "marking_program"
STATIC = PROGRAMS / "marking_program_static"
SPY = BUILD / "tests/lib/libnccl-profiler-spy5.so"
NOBODY = 65534
HAS_NVIDIAS = ctypes.util.find_library("nccl")

TORCH = """
import ctypes
library = {library!r} and ctypes.CDLL({library!r})
def is_available(): return True
def is_nccl_available(): return bool(library)
"""


class DoctorTest(JobTest):
    command = (HANGAR,)

    def doctor(self, *arguments, **variables) -> dict:
        process = self.start(*self.command, "doctor", "--json", "--no-gpu", *arguments, **variables)
        self.wait_for_end(process)
        self.assertIn(process.status, (0, 1), process.errors)
        self.report = json.loads(process.output)
        SCHEMA.validate(self.report)
        self.assertEqual(process.status, int(self.report["result"] == "problem"))
        for check in self.report["checks"]:
            if check["result"] in ("warning", "problem"):
                self.assertTrue(check["remedy"])
        self.assertFalse((self.folder / "ran").exists(), "the command was run")
        self.assertEqual([*self.folder.glob("hangar-doctor-*"), *self.folder.rglob(".trial*")], [])
        return self.report

    def assert_check(self, subject: str, result: str, pattern: str = "."):
        checks = [
            c for c in self.report["checks"] if (c["subject"], c["result"]) == (subject, result)
        ]
        self.assertTrue(checks, json.dumps(self.report, indent=1))
        self.assertRegex("\n".join(f"{c['text']} {c.get('remedy')}" for c in checks), pattern)

    def assert_attaches(self, library: Path):
        self.assertEqual(self.report.get("nccl", {}).get("path"), str(library), self.report)
        self.assert_check("shim", "ok", "recorded a call")
        self.assert_check("plugin", "ok", "attached")

    def script(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.write_text(text)
        path.chmod(0o755)
        return path


class NativePrograms(DoctorTest):
    def test_a_program_that_links_nccl(self):
        report = self.doctor("--", SCRIPTED_RANK, "mark name=ran")
        self.assert_attaches(REFERENCE)
        self.assertGreater(report["nccl"]["version"], 22700)
        self.assertFalse(self.dump_folder.exists())
        self.assertEqual(self.rings(), [])
        text = self.hangar("doctor", SCRIPTED_RANK).output
        self.assertRegex(text, r"(?m)^ok +plugin +It attached")
        self.assertNotIn("\033", text)

    def test_not_even_its_constructors_run(self):
        self.doctor("--backend", "reference", MARKING)
        self.assert_attaches(REFERENCE)
        self.wait_for_success(self.start(MARKING))
        self.assertTrue((self.folder / "ran").exists())

    def test_the_program_is_found_behind_a_launcher(self):
        launcher = self.script("launcher", "#!/bin/sh\ntouch ran\n")
        report = self.doctor("--", launcher, "-J", "test", "-n", "4", SCRIPTED_RANK, "init")
        self.assertEqual(report["program"], str(SCRIPTED_RANK))
        self.assert_attaches(REFERENCE)
        self.doctor("--", launcher, "job.yaml")
        self.assert_check("program", "warning", "cannot be told without running it")

    def test_what_env_sets_is_heeded(self):
        self.doctor("--", "env", "NCCL_PROFILER_PLUGIN=none", SCRIPTED_RANK)
        self.assert_check("plugin", "warning", "is none")
        for arguments in ["-i"], ["-u", "LD_PRELOAD"], ["A=1", "LD_PRELOAD=libm.so.6"]:
            self.doctor("--", "env", *arguments, SCRIPTED_RANK)
            self.assert_check("shim", "problem", "takes Hangar out")

    def test_a_static_nccl(self):
        program = PROGRAMS / "scripted_rank_static"
        report = self.doctor(program, "mark name=ran")
        self.assertEqual((report["nccl"]["path"], report["nccl"]["static"]), (str(program), True))
        self.assert_check("shim", "warning", "bypass")
        self.assert_check("plugin", "untried")
        self.doctor(program, NCCL_PROFILER_PLUGIN="none")
        self.assert_check("plugin", "problem", "nothing is recorded")

    def test_an_nccl_without_our_plugin_interface(self):
        old = self.folder / "libnccl.so.2"
        old.write_bytes(REFERENCE.read_bytes().replace(b"ncclProfiler_v", b"ncclProfiler_x"))
        self.doctor("--backend", old, SCRIPTED_RANK)
        self.assert_check("shim", "ok")
        self.assert_check("plugin", "warning", "Use NCCL 2.27")

    def test_an_nccl_that_is_missing(self):
        program = self.script("job", "")
        program.write_bytes(SCRIPTED_RANK.read_bytes().replace(b"libnccl.so.2", b"libnccl.so.9"))
        self.doctor(program)
        self.assert_check("nccl", "problem", "libnccl.so.9: cannot open")

    @unittest.skipUnless(STATIC.exists(), "this system has no static libc")
    def test_a_static_program(self):
        self.doctor(STATIC)
        self.assert_check("shim", "problem", "linked statically")

    def test_programs_that_cannot_start_here(self):
        program, whole = self.script("job", ""), MARKING.read_bytes()
        program.write_bytes(whole[:18] + b"\x15\0" + whole[20:])
        self.doctor(program)
        self.assert_check("shim", "problem", "another kind of machine")
        program.write_bytes(whole[:100])
        self.doctor(program)
        self.assert_check("program", "problem", "cannot be read")
        self.doctor("no-such-program")
        self.assert_check("program", "problem", "not a program")

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a program to another user")
    def test_a_setuid_program(self):
        program = Path(shutil.copy(shutil.which("printenv"), self.folder))
        os.chown(program, NOBODY, NOBODY)
        program.chmod(0o4755)
        really = self.hangar("run", program, "LD_PRELOAD")
        if really.output:
            self.skipTest("setuid has no effect here")
        self.doctor(program)
        self.assert_check("shim", "problem", "is setuid")

    def test_a_preloaded_nccl_that_comes_first(self):
        self.doctor(SCRIPTED_RANK, LD_PRELOAD=f"{REFERENCE}:{PRELOAD}")
        self.assert_check("shim", "warning", f"go to {REFERENCE} first")
        self.doctor(SCRIPTED_RANK, LD_PRELOAD=REFERENCE)
        self.assert_attaches(REFERENCE)

    def test_another_profiler_plugin(self):
        self.doctor(SCRIPTED_RANK, NCCL_PROFILER_PLUGIN=SPY)
        self.assert_check("plugin", "ok", f"attached.*{SPY}")
        self.doctor(SCRIPTED_RANK, NCCL_PROFILER_PLUGIN=self.folder / "absent.so")
        self.assert_check("plugin", "ok")
        self.assertEqual(self.report["result"], "warning")
        self.assertRegex(json.dumps(self.report), "absent.so: cannot open")

    def test_what_run_would_refuse(self):
        self.doctor("--backend", "refrence", SCRIPTED_RANK)
        self.assert_check("shim", "problem", "the backend is 'refrence'")
        self.command = (shutil.copy(HANGAR, self.folder),)
        self.doctor(SCRIPTED_RANK)
        self.assert_check("shim", "problem", "libhangar.so is missing")

    @unittest.skipUnless(HAS_NVIDIAS, "NVIDIA's NCCL is not installed")
    def test_nvidias_nccl_without_a_gpu(self):
        version = ctypes.c_int()
        ctypes.CDLL(HAS_NVIDIAS).ncclGetVersion(ctypes.byref(version))
        report = self.doctor(MARKING, LD_LIBRARY_PATH=os.environ.get("LD_LIBRARY_PATH"))
        self.assertEqual(report["nccl"]["version"], version.value)
        self.assert_check("nccl", "ok", "by name")
        self.assert_check("shim", "ok", "recorded a call")
        self.assert_check("plugin", "untried" if version.value >= 22700 else "warning")


class PythonPrograms(DoctorTest):
    def setUp(self):
        super().setUp()
        prefix = self.folder / "environment"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
        [self.site] = prefix.glob("lib/python*/site-packages")
        self.python = prefix / "bin/python3"
        self.wheels_nccl = self.site / "nvidia/nccl/lib/libnccl.so.2"
        self.wheels_nccl.parent.mkdir(parents=True)
        shutil.copy(REFERENCE, self.wheels_nccl)
        self.train = self.script("train.py", "open('ran', 'w')\n")

    def install(self, package: str, module: str = "__init__", text: str = ""):
        (self.site / package).mkdir(exist_ok=True)
        (self.site / package / "__init__.py").touch()
        (self.site / package / f"{module}.py").write_text(text)

    def install_torch(self, library: Path | str):
        self.install("torch", "distributed", TORCH.format(library=str(library)))

    def test_the_copy_that_the_framework_loads(self):
        self.install_torch(self.wheels_nccl)
        (self.folder / "ctypes.py").write_text("open('ran', 'w')\n")
        path = f"{self.python.parent}:{os.defpath}"
        for command in (
            [self.python, self.train],
            [self.script("torchrun", f"#!{self.python}\nopen('ran', 'w')\n"), self.train],
            [self.script("accelerate", "#!/usr/bin/env python3\nopen('ran', 'w')\n")],
            ["nice", "python3", "-m", "train"],
            [],
        ):
            with self.subTest(command):
                report = self.doctor("--", *command, PATH=path)
                self.assertEqual(report["program"], str(self.python))
                self.assert_attaches(self.wheels_nccl)
                self.assert_check("nccl", "ok", "for torch")

    def test_a_framework_without_nccl_and_another_that_has_it(self):
        self.install_torch("")
        self.doctor(self.python, self.train)
        self.assert_check("nccl", "problem", "torch was built without NCCL")
        self.install("jax")
        self.doctor(self.python, self.train)
        self.assert_attaches(self.wheels_nccl)

    def test_an_old_nccl_inside_the_framework(self):
        library = BUILD / "tests/lib/libold_static_nccl.so"
        self.install_torch(library)
        report = self.doctor(self.python, self.train)
        self.assertEqual(report["nccl"], {"path": str(library), "version": 22105, "static": True})
        self.assert_check("plugin", "problem", "nothing is recorded")

    def test_no_nccl_at_all(self):
        (self.folder / "libnccl.so.2").touch()  # the loader gives up at it, whatever is installed
        self.doctor(self.python, self.train, LD_LIBRARY_PATH=self.folder)
        self.assert_check("nccl", "problem", "None is loaded")
        self.assertNotIn("nccl", self.report)

    def test_a_wrapper_that_drops_the_preload(self):
        self.install_torch(self.wheels_nccl)
        self.doctor(
            self.script("python", f'#!/bin/sh\nunset LD_PRELOAD\nexec {self.python} "$@"\n')
        )
        self.assert_check("shim", "problem", "was not loaded")

    def test_a_framework_that_fails_or_hangs(self):
        self.install("torch", text="raise ImportError('libcudnn.so.9 is \\033[2Jmissing')")
        self.doctor(self.python)
        self.assert_check("program", "problem", r"ImportError: libcudnn.so.9 is \?\[2Jmissing")
        self.install("torch", text="import signal; open('importing', 'w'); signal.pause()")
        self.doctor("--wait", "200ms", self.python)
        self.assert_check("program", "problem", "--wait")

        (self.folder / "importing").unlink(missing_ok=True)
        process = self.start(HANGAR, "doctor", self.python)
        self.wait_for_mark("importing")
        process.send(signal.SIGINT)
        self.assertEqual(self.wait_for_end(process), [-signal.SIGINT])
        self.assertEqual(list(self.folder.glob("hangar-doctor-*")), [])

    def test_the_gpus_are_left_to_a_running_job(self):
        self.install(
            "torch", text="import os; raise SystemExit(repr(os.getenv('CUDA_VISIBLE_DEVICES')))"
        )
        self.assertIn("'3'", self.hangar("doctor", self.python, CUDA_VISIBLE_DEVICES=3).output)
        self.launch(1, ["init", "mark name=ready", "hang"])
        self.wait_for_mark("ready")
        self.assertIn("''", self.hangar("doctor", self.python, CUDA_VISIBLE_DEVICES=3).output)


class Surroundings(DoctorTest):
    def on_tmpfs(self, folder: Path, options: str):
        """Later doctors run in a mount namespace of their own, with a tmpfs at `folder`."""
        folder.mkdir(exist_ok=True)
        mount = f'mount -t tmpfs -o {options} tmpfs "{folder}" && exec "$@"'
        unshare = "unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"
        if not shutil.which("unshare") or self.wait_for_end(self.start(*unshare, "true")) != [0]:
            self.skipTest("no tmpfs can be mounted here")
        self.command = (*unshare, HANGAR)

    def test_every_bad_setting_is_named(self):
        self.doctor(SCRIPTED_RANK, HANGAR_TIMEOUT="soon", HANGAR_HISTORI=64, HANGAR_COLOUR=1)
        self.assert_check("settings", "problem", "HANGAR_TIMEOUT is 'soon'")
        self.assert_check("settings", "problem", "Did you mean HANGAR_HISTORY")
        self.assert_check("settings", "warning", "HANGAR_COLOUR is not a setting")
        self.assert_attaches(REFERENCE)

    def test_room_for_rings(self):
        for size, result, pattern in (
            ("1g", "ok", "on tmpfs, with 1024 MiB free"),
            ("1m", "problem", "no room.*--shm-size"),
            ("1g,ro", "problem", "Read-only"),
        ):
            self.on_tmpfs(self.ring_folder, f"size={size}")
            self.doctor(SCRIPTED_RANK)
            self.assert_check("rings", result, pattern)

    @unittest.skipIf(Path("/dev/nvidiactl").exists(), "the ranks are counted by the GPUs")
    def test_it_warns_exactly_where_one_of_eight_ranks_would_go_unrecorded(self):
        self.launch(1, ["init", "mark name=ready", "hang"])
        self.wait_for_mark("ready")
        size = self.rings()[0].stat().st_size
        # With a dump folder each, none clears its forerunner's ring away.
        job = """
            for rank in 0 1 2 3 4 5 6 7; do
                HANGAR_DIR=dumps$rank RANK=$rank LD_PRELOAD="$0" "$1" version "raise signal=9"
            done
            ls "$HANGAR_RING_DIR"/*/*.ring | wc -l
        """
        outcomes = set()
        for rings in 8.5, 10.5, 11.5:
            self.on_tmpfs(self.ring_folder, f"size={int(rings * size)}")
            process = self.start(*self.command[:-1], "sh", "-c", job, PRELOAD, SCRIPTED_RANK)
            self.wait_for_success(process)
            all_recorded = int(process.output) == 8
            outcomes.add(all_recorded)
            self.doctor(SCRIPTED_RANK)
            self.assert_check("rings", *(["ok"] if all_recorded else ["warning", "for 8 ranks"]))
        self.assertEqual(outcomes, {True, False})

    def test_a_ring_folder_that_others_can_write_to(self):
        own = self.ring_folder / f"hangar-{os.geteuid()}"
        own.mkdir(parents=True)
        own.chmod(0o777)
        self.doctor(SCRIPTED_RANK)
        self.assert_check("rings", "problem", "not a private folder")

    def test_rings_that_were_left_behind(self):
        [rank] = self.launch(1, ["init", "mark name=ready", "hang"])
        self.wait_for_mark("ready")
        rank.reap()
        self.doctor(SCRIPTED_RANK)
        self.assert_check("rings", "warning", "1 ring of dead processes.*hangar dump")
        self.assertEqual(len(self.rings()), 1)

    def test_dump_folders(self):
        (self.folder / "file").touch()
        self.doctor("--dir", "file/dumps", SCRIPTED_RANK)
        self.assert_check("dumps", "problem", "Not a directory")
        for options, result, pattern in (
            ("size=1g", "warning", "lost with a reboot"),
            ("size=1m", "warning", "too little"),
            ("ro", "problem", "Read-only"),
        ):
            self.on_tmpfs(self.dump_folder, options)
            self.doctor("--dir", self.dump_folder / "not/yet", SCRIPTED_RANK)
            self.assert_check("dumps", result, pattern)

    def test_folders_on_a_local_disk(self):
        kind = subprocess.check_output(["stat", "-f", "-c", "%T", self.folder], text=True).strip()
        if kind not in ("ext2/ext3", "xfs", "btrfs"):
            self.skipTest(f"the scratch folder is on {kind}")
        self.doctor(SCRIPTED_RANK)
        self.assert_check("rings", "warning", "disk")
        self.assert_check("dumps", "ok", "local to this node")
        self.doctor(SCRIPTED_RANK, SLURM_JOB_NUM_NODES=4)
        self.assert_check("dumps", "warning", "the job has several")
