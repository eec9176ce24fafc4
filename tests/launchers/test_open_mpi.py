"""Real Open MPI over two nodes. HANGAR_TEST_MPIRUN names an mpirun that is not on the path."""

import json
import os
import shlex
from pathlib import Path

from jobs import BUILD, HANGAR, NEVER, PRELOAD, REFERENCE
from launched import ENDED_HANG, HEALTHY, hang_of, verdicts
from nodes import SEARCH_PATH, ClusterTest

MPIRUN = os.environ.get("HANGAR_TEST_MPIRUN", "mpirun")
NODES = "node1", "node2"


class OpenMpi(ClusterTest):
    tools = (MPIRUN,)

    def mpirun(self, *arguments, hosts="node1:2,node2:2", shared=True) -> list:
        """Its agent starts a login on a node as ssh does, with none of the caller's variables."""
        for name in NODES:
            self.add_node(name, None if shared else self.folder / "gathered" / name)
        login = f"env -i PATH={shlex.quote(SEARCH_PATH)} HOME={self.folder} TMPDIR={self.folder}"
        agent = self.program(
            'while [ "${1#-}" != "$1" ]; do shift; done',
            "node=$1; shift",
            "case $node in",
            *(f'{n}) exec {shlex.join(self.on_node(n))} {login} sh -c "$*";;' for n in NODES),
            "esac",
        )
        options = f"--allow-run-as-root --bind-to none --mca plm_rsh_agent {agent} --host {hosts}"
        options += " --mca plm_rsh_no_tree_spawn 1 -n 4"
        return [MPIRUN, *options.split(), *arguments]

    def on_the_head(self, *command, **variables):
        return self.start(*self.on_head(), *command, **variables)

    def hosts_by_rank(self, folder=None) -> list[str]:
        hosts = {dump["process"]["rank"]: dump["process"]["host"] for dump in self.dumps(folder)}
        return [hosts[rank] for rank in sorted(hosts)]

    def test_outside_with_every_rank_on_another_node(self):
        mpirun = self.mpirun(self.rank_program(4, hang_of(2)))
        job = self.on_the_head(HANGAR, "run", "--kill-after", "1s", "--", *mpirun)
        self.assertEqual(self.wait_for_end(job), [ENDED_HANG], job.errors)
        self.assertEqual(verdicts(job), ["host_stall"], job.errors)
        self.assertRegex(job.errors, r"(?s)rank 2 never issued AllReduce #4.*node2")
        self.wait_until_no_rank_is_left()
        self.assertEqual(self.hosts_by_rank(), ["node1", "node1", "node2", "node2"])
        self.assert_verdict("host_stall", [2])

    def test_outside_a_script_with_some_ranks_at_home(self):
        mpirun = self.mpirun(self.rank_program(4, hang_of(3)), hosts="head:2,node1:1,node2:1")
        job = self.on_the_head(HANGAR, "run", self.program("exec " + shlex.join(map(str, mpirun))))
        self.wait_for_verdict("host_stall", job)
        self.assertEqual(self.hosts_by_rank(), ["head", "head", "node1", "node2"])
        self.stop(job)
        self.assertEqual(verdicts(job), ["host_stall"], job.errors)
        self.assert_verdict("host_stall", [3])

    def test_the_users_ways_to_pass_variables_still_work(self):
        show = self.program('echo "$OWN $LD_PRELOAD $HANGAR_DIR"')
        mpirun = self.mpirun()
        for way, preload in (
            (["-x", "OWN"], PRELOAD),
            (["--mca", "mca_base_env_list", "OWN"], PRELOAD),
            (["-x", "OWN", "-x", f"LD_PRELOAD={REFERENCE}"], f"{PRELOAD}:{REFERENCE}"),
        ):
            with self.subTest(way):
                job = self.on_the_head(HANGAR, "run", "--", *mpirun, *way, show, OWN="kept")
                self.wait_for_success(job)
                self.assertEqual(job.output, f"kept {preload} {self.dump_folder}\n" * 4)

    def test_a_folder_with_a_space_in_its_name(self):
        mpirun, odd = self.mpirun(), self.folder / "odd name"
        command = [HANGAR, "run", "--dir", odd, "--", *mpirun]
        job = self.on_the_head(*command, "true")
        self.wait_for_success(job)
        self.assertIn("add `-x HANGAR_DIR`", job.errors)
        job = self.on_the_head(*command, "-x", "HANGAR_DIR", "printenv", "HANGAR_DIR")
        self.wait_for_success(job)
        self.assertEqual(job.output, f"{odd}\n" * 4)
        self.assertNotIn("hangar:", job.errors)

    def test_the_reference_backend_stands_in_for_nccl_on_other_nodes(self):
        source = self.folder / "version.c"
        source.write_text("int ncclGetVersion(int *), v; int main() { return ncclGetVersion(&v); }")
        self.wait_for_success(self.start("cc", source, f"-L{BUILD}/lib/hangar", "-lnccl"))
        mpirun = self.mpirun(self.folder / "a.out")
        self.wait_for_success(self.on_the_head(HANGAR, "run", "--backend", "reference", *mpirun))
        libraries = [Path(dump["process"]["library"]).name for dump in self.dumps()]
        self.assertEqual(libraries, [REFERENCE.resolve().name] * 4)

    def exported(self, *names: str) -> list[str]:
        usual = ["HANGAR_DIR", "HANGAR_TIMEOUT", "HANGAR_RING_DIR"]
        return [word for name in [*usual, *names] for word in ("-x", name)]

    def test_inside_one_speaks_and_all_end(self):
        options = ["--on-hang", "cat >> reports", "--kill-after", "1s"]
        rank = [HANGAR, "run", *options, self.rank_program(4, hang_of(1))]
        job = self.on_the_head(*self.mpirun(*self.exported(), *rank))
        self.assertEqual(self.wait_for_end(job), [ENDED_HANG], job.errors)
        self.assertEqual(verdicts(job), ["host_stall"], job.errors)
        self.assertEqual([json.loads(line)["culprits"] for line in self.lines_of("reports")], [[1]])
        self.wait_until_no_rank_is_left()
        self.assert_verdict("host_stall", [1])

    def test_inside_a_healthy_job_is_left_alone(self):
        rank = [HANGAR, "run", self.rank_program(4, lambda _: HEALTHY)]
        job = self.on_the_head(*self.mpirun(*self.exported(), *rank), HANGAR_TIMEOUT=NEVER)
        self.wait_for_success(job)
        self.assertEqual(verdicts(job), [])
        self.assertEqual(self.assert_verdict("healthy", [])["ranks_with_evidence"], 4)

    def test_a_bare_preload(self):
        exported = self.exported(f"LD_PRELOAD={PRELOAD}")
        job = self.on_the_head(*self.mpirun(*exported, self.rank_program(4, hang_of(0))))

        def all_stalled():
            return [dump["trigger"] for dump in self.dumps()] == ["watchdog"] * 4

        self.wait_until(lambda: all_stalled() and self.analyze()["culprits"] == [0], "the dumps")
        self.stop(job)
        self.assert_verdict("host_stall", [0])

    def test_without_a_shared_folder_nobody_is_blamed_until_the_folders_meet(self):
        rank = [HANGAR, "run", self.rank_program(4, hang_of(3))]
        job = self.on_the_head(*self.mpirun(*self.exported(), *rank, shared=False))
        self.wait_until(lambda: len(verdicts(job)) == 2, "each node's verdict")
        self.assertEqual(sorted(verdicts(job)), ["host_stall", "inconclusive"], job.errors)
        self.assertEqual(self.dumps(), [])
        self.assert_verdict("inconclusive", [], self.folder / "gathered/node1")
        report = self.assert_verdict("host_stall", [3], self.folder / "gathered")
        self.assertEqual((report["ranks_with_evidence"], report["attempts"]), (4, 1))
        self.stop(job)
