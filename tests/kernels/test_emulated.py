"""The reference backend's GPU path, with its kernels run on CPU threads."""

import unittest

import suites

DRIVER = suites.BUILD / "tests/lib/emulated_gpu"


@unittest.skipUnless(DRIVER.exists(), "the emulated GPU needs a C++ compiler")
class Emulated(unittest.TestCase):
    environment = {"LD_LIBRARY_PATH": str(DRIVER), "CUDA_VISIBLE_DEVICES": "0,1"}
    many_types = "some_types"


class Results(Emulated, suites.Results):
    pass


class Routes(Emulated, suites.Routes):
    def test_two_devices_of_one_process_map_each_other(self):
        self.assertEqual(self.routes("4d"), [(3, 0)] * 4)

    def test_a_pair_that_cannot_map_falls_back_on_the_proxy(self):
        routes = self.routes("node1=EMULATED_GPU_NO_IPC=1 1,2,1")
        self.assertEqual(routes, [(1, 2)] * 4)

    def test_a_domain_is_a_clique_of_a_fabric(self):
        cliques = "EMULATED_GPU_NO_IPC=1 EMULATED_GPU_CLIQUE=1 node1=EMULATED_GPU_CLIQUE=2"
        self.assertEqual(self.routes(f"{cliques} 2,1,1d"), [(2, 1), (2, 1), (0, 3), (2, 1)])


class Ordering(Emulated, suites.Ordering):
    pass


class Faults(Emulated, suites.Faults):
    def test_a_buffer_on_another_device_is_refused(self):
        self.assert_pass("2d wrong_device")


class Endings(Emulated, suites.Endings):
    pass


class Recorded(Emulated, suites.Recorded):
    pass
