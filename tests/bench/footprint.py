"""What a running process uses, from /proc."""

from pathlib import Path


def recorder_cpu_s(pid: int) -> float:
    """The processor time of Hangar's own threads."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    ours = [thread for thread in threads if (thread / "comm").read_text().startswith("hangar-")]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in ours) / 1e9


def resident_mib(pid: int) -> float:
    """Counts the ring, and code that has been paged in."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Rss:")) / 1024
