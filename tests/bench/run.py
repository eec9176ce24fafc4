"""Runs the benchmarks, one after another, on an otherwise idle machine."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from figures import SKIPPED

HERE = Path(__file__).resolve().parent


def main() -> None:
    known = sorted(script.parent.name for script in HERE.glob("*/bench.py"))
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="With one name, further options go to that benchmark."
    )
    parser.add_argument("build", type=Path)
    parser.add_argument("--name", choices=known, action="append", help="default: all")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that they run")
    options, further = parser.parse_known_args()
    names = options.name or known
    if further and len(names) > 1:
        parser.error(f"choose one benchmark with --name to pass it {further[0]}")
    environment = os.environ | {
        "BUILD_DIR": str(options.build.resolve()),
        "PYTHONPATH": f"{HERE}:{HERE.parent / 'support'}",
    }
    statuses = {}
    for name in names:
        print(f"\n== {name}", flush=True)
        command = [sys.executable, HERE / name / "bench.py", options.build, *further]
        command += ["--quick"] * options.quick
        statuses[name] = subprocess.run(command, env=environment).returncode
    failed = [name for name, status in statuses.items() if status not in (0, SKIPPED)]
    skipped = [name for name, status in statuses.items() if status == SKIPPED]
    for word, listed in ("Skipped", skipped), ("Failed", failed):
        if listed:
            print(f"\n{word}: {', '.join(listed)}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
