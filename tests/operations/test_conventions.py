"""Help, the man page, completion and suggestions, for every command that the overview lists."""

import re
import shutil
import subprocess
import unittest

from jobs import HANGAR, JobTest


class ConventionTest(JobTest):
    def setUp(self):
        super().setUp()
        self.overview = self.hangar("--help").output
        listed = self.overview.partition("Commands:\n")[2].partition("\n\n")[0]
        self.commands = [line.split()[0] for line in listed.splitlines()]
        self.assertIn("analyze", self.commands)

    def options_of(self, command: str) -> dict[str, str]:
        """Each option, with its value's placeholder."""
        listed = self.hangar(command, "--help").output.partition("Options:\n")[2]
        return dict(re.findall(r"^  (--[\w-]+)[ \[]([A-Z]*)", listed.partition("\n\n")[0], re.M))


class Help(ConventionTest):
    def test_every_command_has_examples_that_use_its_own_options(self):
        for name in self.commands:
            with self.subTest(name):
                text = self.hangar(name, "--help").output
                self.assertEqual(self.hangar("help", name).output, text)
                examples = re.findall(rf"hangar {name}\b(.*)", text.partition("Examples:\n")[2])
                self.assertTrue(examples)
                for example in examples:
                    own = re.split(r" -- |\||'", example)[0]
                    used = set(re.findall(r"--[\w-]+", own))
                    self.assertLessEqual(used, self.options_of(name).keys())

    def test_every_command_tells_the_version(self):
        for name in self.commands:
            self.assertEqual(self.hangar(name, "--version").output, self.hangar("--version").output)

    def test_output_that_is_lost_is_an_error(self):
        for argument in "--help", "--version", "manual", "completion":
            process = self.start("sh", "-c", '"$0" "$1" >/dev/full', HANGAR, argument)
            self.assertEqual(self.wait_for_end(process), [2])
            self.assertIn("No space left", process.errors)

    def test_slips_draw_suggestions(self):
        for arguments, advice in (
            (["analyse"], "Did you mean 'analyze'?"),
            (["comp"], "Did you mean 'completion'?"),
            (["help", "sohw"], "Did you mean 'show'?"),
            (["--verison"], "Did you mean --version?"),
            (["--json", "analyze"], "A command comes before its options"),
            (["run", "--time", "5", "true"], "Did you mean --timeout?"),
            (["run", "--directory=x", "true"], "Did you mean --dir?"),
            (["run", "--hlep"], "Did you mean --help?"),
            (["analyze", "-json"], "Did you mean --json?"),
            (["dump", "--attempt", "1"], "`hangar analyze` has one"),
        ):
            with self.subTest(arguments):
                process = self.hangar(*arguments)
                self.assertEqual(process.status, 2)
                self.assertIn(advice, process.errors)
        self.assertNotIn("Did you mean", self.hangar("frobnicate").errors)

    def test_every_time_is_a_duration(self):
        timed = [
            (name, option)
            for name in self.commands
            for option, placeholder in self.options_of(name).items()
            if placeholder == "TIME"
        ]
        self.assertIn(("run", "--timeout"), timed)
        for name, option in timed:
            operands = ["true"] if name == "run" else []
            with self.subTest(name=name, option=option):
                refused = self.hangar(name, option, "soon", *operands)
                self.assertEqual(refused.status, 2)
                self.assertIn("90s or 5m", refused.errors)
                if name != "status":  # which would go on for good
                    self.assertNotEqual(self.hangar(name, option, "5m", *operands).status, 2)


@unittest.skipUnless(shutil.which("mandoc"), "mandoc is not installed")
class Manual(ConventionTest):
    def mandoc(self, *options) -> str:
        source = self.hangar("manual").output
        result = subprocess.run(["mandoc", *options], input=source, text=True, capture_output=True)
        return re.sub(".\b", "", result.stdout + result.stderr)

    def test_it_is_well_formed(self):
        complaints = self.mandoc("-T", "lint", "-W", "warning").splitlines()
        # A date would make two builds of one source differ.
        self.assertEqual([line for line in complaints if "missing date" not in line], [])

    def test_it_has_every_option_and_setting(self):
        page = self.mandoc("-T", "ascii", "-O", "width=200")
        sections = dict(re.findall(r"^   hangar (\w+)\n(.*?)(?=^ {0,3}\S)", page, re.M | re.S))
        self.assertEqual(list(sections), self.commands)
        for name, section in sections.items():
            for option in self.options_of(name).keys() - {"--help"}:
                self.assertRegex(section, rf"\n +{option}\b")
        for setting in re.findall(r"^  (HANGAR_\w+)", self.overview, re.M):
            self.assertRegex(page.partition("\nENVIRONMENT\n")[2], rf"(?m)^ +{setting}\b")


class Completion(ConventionTest):
    def complete(self, *words) -> list[str]:
        script = """
            set -u
            source <("$0" completion)
            COMP_WORDS=(hangar "$@") COMP_CWORD=$#
            _hangar
            printf '%s\n' "${COMPREPLY[@]}"
        """
        process = self.start("bash", "-c", script, HANGAR, *words)
        self.wait_for_success(process)
        self.assertEqual(process.errors, "")
        return sorted(filter(None, process.output.splitlines()))

    def test_commands_and_options(self):
        self.assertEqual(self.complete(""), sorted([*self.commands, "--help", "--version"]))
        self.assertEqual(self.complete("an"), ["analyze"])
        self.assertEqual(self.complete("help", "an"), ["analyze"])
        for name in self.commands:
            self.assertEqual(self.complete(name, "--"), sorted(self.options_of(name)))

    def test_values_and_operands(self):
        (self.folder / "my folder").mkdir()
        (self.folder / "my file").touch()
        self.assertEqual(self.complete("run", "--dir", "my"), ["my folder"])
        self.assertEqual(self.complete("run", "--dir", "=", "my"), ["my folder"])
        self.assertIn("my folder", self.complete("run", "--dir", "="))
        self.assertEqual(self.complete("analyze", "--json", "my"), ["my file", "my folder"])
        self.assertEqual(self.complete("run", "--timeout", ""), [])
        self.assertEqual(self.complete("completion", ""), ["bash"])
        self.assertEqual(self.complete("nonsense", ""), [])

    def test_the_job_gets_programs_and_then_files(self):
        (self.folder / "train.py").touch()
        self.assertIn("bash", self.complete("run", "--timeout", "5m", "--", "bas"))
        self.assertEqual(self.complete("run", "--", "python3", "tra"), ["train.py"])
        self.assertEqual(self.complete("run", "python3", "--d"), [])
