"""Finds the installed builds of one Python version."""

import os
import shutil
import subprocess
from pathlib import Path

DESCRIBE = """
import ctypes, os, sys, sysconfig
suffix = "t" if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
print("%d.%d%s" % (*sys.version_info[:2], suffix), os.path.realpath(sys.executable))
"""


def find(version: str) -> list[str]:
    """Looks on PATH, in pyenv and in HANGAR_TEST_PYTHONS. "3.14t" is the free-threaded 3.14."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = [folder for folder in os.get_exec_path() if Path(folder) != pyenv / "shims"]
    candidates = [
        *(shutil.which(f"python{version}", path=folder) for folder in folders),
        *map(str, pyenv.glob(f"versions/*/bin/python{version}")),
        *os.environ.get("HANGAR_TEST_PYTHONS", "").split(":"),
    ]
    found = set()
    for candidate in {path for path in candidates if path and os.access(path, os.X_OK)}:
        answer = subprocess.run([candidate, "-c", DESCRIBE], capture_output=True, text=True)
        its_version, _, executable = answer.stdout.strip().partition(" ")
        if its_version == version:
            found.add(executable)
    return sorted(found)
