"""`cmake --install` and the tarball, each moved after it was unpacked."""

from installs import CACHE, VERSION, InstallTest
from jobs import BUILD


class Moved(InstallTest):
    def install(self):
        self.tool(CACHE["CMAKE_COMMAND"], "--install", BUILD, "--prefix", self.folder / "first")
        return (self.folder / "first").rename(self.folder / "moved")

    def test_an_install_tree(self):
        self.assert_works(self.install())

    def test_the_tarball(self):
        tarball = self.pack("TGZ", f"hangar-{VERSION}-linux-*.tar.gz")
        self.assert_open_to_all(self.tool("tar", "-xvvf", tarball))
        unpacked = self.folder / tarball.name.removesuffix(".tar.gz")
        self.assert_works(unpacked.rename(self.folder / "moved"))

    def test_a_link_to_the_command_finds_the_libraries(self):
        prefix = self.install()
        (self.folder / "link").symlink_to(prefix / "bin/hangar")
        process = self.start(self.folder / "link", "run", "printenv", "LD_PRELOAD")
        self.wait_for_success(process)
        self.assertEqual(process.output, f"{prefix}/lib/libhangar.so\n")
