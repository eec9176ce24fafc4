"""The .deb: unpacked anywhere, and with consent installed on this system and removed again."""

import os
import shutil
import unittest
from pathlib import Path

from installs import STATIC, VERSION, InstallTest, needs_consent


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "dpkg-dev is not installed")
class Deb(InstallTest):
    def setUp(self):
        super().setUp()
        self.package = self.pack("DEB", f"hangar_{VERSION}_*.deb")

    def known_nccls(self) -> list[str]:
        return [line for line in self.tool("/sbin/ldconfig", "-p").splitlines() if "nccl" in line]

    def test_unpacked(self):
        depends = self.tool("dpkg-deb", "--field", self.package, "Depends")
        self.assertIn("libc6 (>=", depends)
        for name in STATIC | {"nccl"}:
            self.assertNotIn(name, depends)
        self.assert_open_to_all(self.tool("dpkg-deb", "--contents", self.package))
        self.tool("dpkg-deb", "--extract", self.package, "root")
        self.assert_works(self.folder / "root/usr")

    @needs_consent
    def test_installed_and_removed(self):
        if self.attempt("dpkg-query", "--status", "hangar").returncode == 0:
            self.skipTest("this system has a hangar package of its own")
        dpkg = ["dpkg"] if os.geteuid() == 0 else ["sudo", "--non-interactive", "dpkg"]
        nccls = self.known_nccls()
        try:
            self.tool(*dpkg, "--install", self.package)
            self.assertEqual(self.known_nccls(), nccls)
            self.assert_diagnoses_a_hang(Path("/usr"))
        finally:
            self.tool(*dpkg, "--purge", "hangar")
        self.assertEqual([*Path("/usr").glob("*/*hangar*")], [])
