#!/usr/bin/env python3
"""Fails if a test that CI has the tools for was skipped, as a whole or in part.

Usage: check_skips.py BUILD_DIR JUNIT_FILE FOLDER...   (folders of tests/)
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree


def folders_of_tests(build: Path) -> dict[str, str]:
    listing = subprocess.check_output(["ctest", "--test-dir", build, "--show-only=json-v1"])
    folders = {}
    for test in json.loads(listing)["tests"]:
        properties = {item["name"]: item["value"] for item in test["properties"]}
        folders[test["name"]] = Path(properties["WORKING_DIRECTORY"]).name
    return folders


def skips(case: ElementTree.Element | None) -> list[str]:
    if case is None:
        return ["it was not run"]
    # As unittest and cmocka print them.
    parts = re.findall(
        r"^.*\.\.\. skipped .*|^\[ +SKIPPED \] \D.*", case.findtext("system-out", ""), re.M
    )
    return parts or (["it was skipped"] if case.get("status") in ("notrun", "disabled") else [])


def main() -> int:
    build, results, *required = sys.argv[1:]
    folders = folders_of_tests(Path(build))
    cases = {case.get("name"): case for case in ElementTree.parse(results).iter("testcase")}
    faults = [
        f"tests/{folder}: it has no test" for folder in required if folder not in folders.values()
    ]
    for name, folder in folders.items():
        if folder in required:
            faults += [f"tests/{folder}, {name}: {skip}" for skip in skips(cases.get(name))]
    for fault in faults:
        print(f"CI must run {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
