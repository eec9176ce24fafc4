"""What the tests of chained plugins share."""

from formats import rows
from jobs import BUILD

LIBRARIES = BUILD / "tests/lib"
GROUP, COLL, P2P, PROXY_OP, STEP, CONTROL, KERNEL, NET, GROUP_API, COLL_API, P2P_API, LAUNCH = (
    1 << bit for bit in range(12)
)
COPY_ENGINE, PHASE = 1 << 12, 1 << 15
ALL = 0xFFFF


def journal(version: int):
    return LIBRARIES / f"libnccl-profiler-journal{version}.so"


def masks(*values: int) -> str:
    return " ".join(map(str, values))


def records(dump: dict) -> tuple:
    """Whatever does not differ from run to run."""
    fields = ("id", "op", "count", "type", "peer", "algorithm", "protocol", "channels", "outcome")
    stages = ("op", "comm", "peer", "channel", "create", "post", "recv", "send", "done")
    own = dump["process"]["pid"]
    transfers = dump["proxy"] + rows(dump, "proxy_history")
    return (
        [[op.get(field) for field in fields] for op in rows(dump)],
        sorted(str([t.get("pid") == own, *map(t.get, stages)]) for t in transfers),
    )
