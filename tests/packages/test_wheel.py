"""The wheel, built from the source distribution as a package index's users would get it."""

import platform

from installs import SOURCE, VERSION, InstallTest, needs_consent


@needs_consent
class Wheel(InstallTest):
    def test_it_installs_diagnoses_and_uninstalls(self):
        prefix = self.new_environment()
        pip = prefix / "bin/pip"
        self.tool(pip, "install", "build")
        self.tool(prefix / "bin/python", "-m", "build", "--outdir", "dist", SOURCE)
        wheel = self.folder / f"dist/hangar_nccl-{VERSION}-py3-none-linux_{platform.machine()}.whl"
        before = self.files_under(prefix)
        self.tool(pip, "install", "--no-index", wheel)
        self.assert_works(prefix)
        self.tool(pip, "uninstall", "--yes", "hangar-nccl")
        self.assertEqual(self.files_under(prefix), before)

        place = self.folder / "place"
        self.tool(pip, "install", "--no-index", "--prefix", place, wheel)
        self.assert_complete(place)
        self.wait_for_success(self.start(place / "bin/hangar", "run", "true"))
