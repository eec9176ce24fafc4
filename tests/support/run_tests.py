"""Runs one unittest file for CTest. If every test in it was skipped, so is the file."""

import sys
import unittest
from pathlib import Path

EXIT_SKIPPED = 77


def main() -> int:
    path = Path(sys.argv[1]).resolve()
    sys.path.insert(0, str(path.parent))
    arguments = [str(path), "-v", *sys.argv[2:]]
    result = unittest.main(module=path.stem, argv=arguments, exit=False).result
    if not result.wasSuccessful():
        return 1
    if result.skipped and len(result.skipped) >= result.testsRun:
        return EXIT_SKIPPED
    return 0 if result.testsRun else 1


if __name__ == "__main__":
    sys.exit(main())
