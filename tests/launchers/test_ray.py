"""The Ray example on a cluster of one node. HANGAR_TEST_RAY names a `ray` off the path."""

import os
import shutil
from pathlib import Path

from jobs import HANGAR
from launched import ENDED_HANG, verdicts
from nodes import ClusterTest

RAY = os.environ.get("HANGAR_TEST_RAY", "ray")
EXAMPLE = Path(__file__).parents[2] / "examples/ray_job.py"


class Ray(ClusterTest):
    tools = (RAY,)

    def test_the_driver_tells_of_its_workers_hang(self):
        # The head's namespace is left with only loopback, which Ray then cannot look beyond.
        self.wait_for_success(self.start(*self.on_head(), "ip", "link", "delete", "fabric"))
        self.environment |= {
            "NCCL_SOCKET_IFNAME": "lo",
            "RAY_USAGE_STATS_ENABLED": 0,
            "HOME": self.folder,
            "RAY_ADDRESS": "127.0.0.1:6379",
        }
        self.wait_for_success(
            self.start(*self.on_node("head"), RAY, "get-auth-token", "--generate")
        )
        options = "--head --block --node-ip-address 127.0.0.1 --num-cpus 3 --disable-usage-stats"
        options += " --include-dashboard false --object-store-memory 80000000"
        cluster = self.start(*self.on_node("head"), RAY, "start", *options.split())
        self.wait_until(lambda: "Ray runtime started" in cluster.output, "Ray")
        python = Path(shutil.which(RAY)).with_name("python")
        run = [HANGAR, "run", "--backend", "reference", "--timeout", "10s", "--kill-after", "1s"]
        job = self.start(*self.on_node("head"), *run, python, EXAMPLE)
        self.assertEqual(self.wait_for_end(job), [ENDED_HANG], job.errors)
        self.assertEqual(verdicts(job), ["host_stall"], job.errors)
        self.assertRegex(job.errors, r"(?s)rank 1 never issued AllReduce #6.*in load_next_batch")
