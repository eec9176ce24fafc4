#!/usr/bin/env python3
"""Fails if a test that CI has the tools for was skipped, as a whole or in part."""

import argparse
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


def is_excused(skip: str, excuses: tuple[str, ...]) -> bool:
    quoted_reason = skip.partition("... skipped ")[2]
    return quoted_reason[1:].startswith(excuses)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("results", help="CTest's JUnit file")
    parser.add_argument("folders", nargs="+", help="of tests/")
    parser.add_argument("--without", nargs="+", default=[], help="programs that CI does not have")
    parser.add_argument("--excuse", nargs="+", default=[], help="how an accepted reason begins")
    arguments = parser.parse_args()
    required = arguments.folders
    excuses = (*arguments.excuse, *(f"{program} is not installed" for program in arguments.without))
    folders = folders_of_tests(arguments.build)
    cases = {
        case.get("name"): case for case in ElementTree.parse(arguments.results).iter("testcase")
    }
    faults = [
        f"tests/{folder}: it has no test" for folder in required if folder not in folders.values()
    ]
    for name, folder in folders.items():
        if folder in required:
            unexcused = [skip for skip in skips(cases.get(name)) if not is_excused(skip, excuses)]
            faults += [f"tests/{folder}, {name}: {skip}" for skip in unexcused]
    for fault in faults:
        print(f"CI must run {fault}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
