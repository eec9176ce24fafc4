"""A cluster of namespaces. Nothing in it reaches the machine's network, or outlives its test."""

import os
import shutil
import subprocess
from pathlib import Path

from launched import LaunchedTest

SEARCH_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
OWN_NAMESPACES = ["--net", "--uts", "--mount-proc", "--pid", "--fork", "--kill-child"]
INTERFACE = "fabric"


class ClusterTest(LaunchedTest):
    """The head is where the user types. Each node has its own name, address, pids and rings."""

    tools: tuple[str, ...] = ()

    def setUp(self):
        for tool in "ip", "unshare", "nsenter", "hostname", *self.tools:
            if not shutil.which(tool, path=SEARCH_PATH):
                self.skipTest(f"{tool} is not installed")
        if subprocess.run(["unshare", *OWN_NAMESPACES, "true"], capture_output=True).returncode:
            self.skipTest("making namespaces needs root")
        super().setUp()
        self.environment |= {"PATH": SEARCH_PATH, "NCCL_SOCKET_IFNAME": INTERFACE}
        self.ring_folder.mkdir()
        self.dump_folder.mkdir()
        self.holders: dict[str, int] = {}
        self._hold("head")
        self._configure(self.on_head(), f"ip link add {INTERFACE} type bridge", self._address())

    def _hold(self, name: str):
        life = f"hostname {name}; ip link set lo up; touch {name}.up; while sleep 1; do :; done"
        self.holders[name] = self.start("unshare", *OWN_NAMESPACES, "sh", "-c", life).pid
        self.wait_for_mark(f"{name}.up")

    def _address(self) -> str:
        address = f"192.0.2.{len(self.holders)}/24"
        return f"ip address add {address} dev {INTERFACE}; ip link set {INTERFACE} up"

    def _configure(self, entry: list, *commands: str):
        self.wait_for_success(self.start(*entry, "sh", "-ec", "\n".join(commands)))

    def add_node(self, name: str, own_dumps: Path | None = None):
        """With `own_dumps`, that is what the node has in place of the shared dump folder."""
        self._hold(name)
        self._configure(
            self.on_head(),
            f"ip link add {name} type veth peer name {INTERFACE} netns {self.holders[name]}",
            f"ip link set {name} master {INTERFACE} up",
        )
        commands = [self._address(), f"mount -t tmpfs rings {self.ring_folder}"]
        if own_dumps:
            own_dumps.mkdir(parents=True)
            commands.append(f"mount --bind {own_dumps} {self.dump_folder}")
        self._configure(self.on_node(name), *commands)

    def on_head(self) -> list[str]:
        return ["nsenter", f"--target={self.holders['head']}", "--net", "--uts"]

    def on_node(self, name: str) -> list[str]:
        holder = self.holders[name]
        pids = f"--pid=/proc/{holder}/ns/pid_for_children"
        return ["nsenter", f"--target={holder}", "--net", "--uts", "--mount", "--wd", pids]

    def programs_on(self, name: str) -> list[str]:
        """The names of the processes that live there."""
        names = []
        for stat in Path(f"/proc/{self.holders[name]}/root/proc").glob("[0-9]*/stat"):
            try:
                program, _, rest = stat.read_text().partition("(")[2].rpartition(") ")
            except OSError:
                continue
            names += [program] if rest[0] != "Z" else []
        return names

    def wait_until_no_rank_is_left(self):
        def none_left():
            return all("scripted_rank" not in self.programs_on(name) for name in self.holders)

        self.wait_until(none_left, "the ranks to end")
