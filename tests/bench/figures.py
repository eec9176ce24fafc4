"""How every benchmark states its figures."""

import statistics
from collections.abc import Sequence

SKIPPED = 77  # the exit status of one that cannot run here


def spread(samples: Sequence[float], unit: str = "", digits: int = 1) -> str:
    """The median, then the range."""
    median, low, high = statistics.median(samples), min(samples), max(samples)
    return f"{median:.{digits}f}{unit and ' '}{unit} ({low:.{digits}f} to {high:.{digits}f})"


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """The first row holds the headings."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"\n{title}")
    for row in rows:
        print("  " + "   ".join(map(str.ljust, row, widths)).rstrip(), flush=True)
