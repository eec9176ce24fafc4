"""Text from dumps and file names stays text, in everything that Hangar prints or writes."""

import json
import unicodedata

from evidence import FIXTURES, PageTest, PictureTest

MARK = "EVIL"
CONTROLS = (
    "\033[2J\033]0;title\007",
    "\r\nHANG forged\t\b\x7f",
    "\x9b31m\x85",
    "\u202eright\u2066\u200f\u2028\u061c\ufeff\U000e0041",
    "\udcff\udcc0\udcaf\udced\udca0\udc80\udce2\udc82",  # bytes that are not UTF-8
)
MARKUP = (
    "</script><script>alert(1)</script>",
    "</pre></title><img src=x onerror=alert(1)>",
    "<!--<script> \"'\\ &lt; %s%n",
)
FREE_TEXT = {"host", "name", "file", "function", "module", "wchan", "library", "NCCL_HOSTID"}


def poison(text: str):
    def visit(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list):
                visit(item)
            elif key in FREE_TEXT:
                value[key] = MARK + text

    def change(_, dump):
        for communicator in dump["communicators"]:
            communicator["name"] = ""
        visit(dump)
        dump.get("inspection", {})["notes"] = [MARK + text]

    return change


def strings_in(value) -> str:
    if isinstance(value, dict | list):
        return " ".join(map(strings_in, value.values() if isinstance(value, dict) else value))
    return str(value)


class Printed(PictureTest):
    def assert_tame(self, text: str):
        self.assertIn(MARK, text)
        kinds = "Cc", "Cf", "Cs", "Zl", "Zp"
        self.assertEqual({c for c in text if unicodedata.category(c) in kinds} - {"\n"}, set())
        self.assertNotRegex(text, r"\nHANG forged")

    def test_text_in_dumps(self):
        for name in "dataloader_stall", "link_black_hole", "stuck_compute_kernel":
            for text in CONTROLS + MARKUP:
                with self.subTest(name, text=ascii(text)):
                    job = self.copy(FIXTURES / name, poison(text))
                    self.assert_tame(self.analyze(job).stdout)
                    self.assert_tame(self.analyze(job, "--html", "-").stdout)
                    self.assert_tame(strings_in(self.report(job)))
                    self.assert_tame(
                        strings_in(json.loads(self.analyze(job, "--trace", "-").stdout))
                    )
                    self.assert_tame(self.hangar("show", job).stdout)
                    self.assert_tame(self.hangar("show", job, "--format", "proxytrace").stdout)
                    hosts = self.analyze(job, "--bad-hosts")
                    self.assertEqual(hosts.stdout, "")
                    self.assert_tame(MARK + hosts.stderr)

    def test_file_names(self):
        for text in CONTROLS:
            with self.subTest(ascii(text)):
                job = self.copy(FIXTURES / "killed")
                damaged = job / f"{MARK}{text}.json.zst"
                damaged.write_text("damaged")
                self.assert_tame(self.analyze(job).stdout)
                self.assert_tame(strings_in(self.report(job)))
                self.assert_tame(self.hangar("analyze", damaged).stderr)
                self.assert_tame(self.hangar("show", damaged).stderr)
                self.assert_tame(self.hangar("analyze", job, "--html", damaged / "page").stderr)

    def test_other_alphabets_are_left_alone(self):
        job = self.copy(FIXTURES / "dataloader_stall", poison("é節点שלום"))
        self.assertIn(MARK + "é節点שלום", self.analyze(job).stdout)

    def test_long_text_is_wrapped_and_cut_between_characters(self):
        job = self.copy(FIXTURES / "dataloader_stall", poison("節" * 5000))
        text = self.analyze(job).stdout
        self.assert_tame(text)
        self.assertLessEqual(max(len(line.encode()) for line in text.splitlines()), 100)
        self.assertLessEqual(text.count("\n"), 50)
        self.assert_tame(self.hangar("show", job).stdout)


class Rendered(PageTest):
    def test_markup_is_shown_and_never_obeyed(self):
        for name in "dataloader_stall", "link_black_hole", "skipped_look_alike":
            for text in MARKUP:
                with self.subTest(name, text=text):
                    self.show(self.copy(FIXTURES / name, poison(text)), width=360)
                    self.assertEqual(len(self.browser.each("script, img", "0")), 2)
                    for place in ".host", ".site", "#stacks":
                        self.assertIn(MARK + text, self.texts(place)[0])
