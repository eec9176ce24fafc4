"""Ranks that hold back their dumps in a pause never keep a waiting peer from its verdict."""

import time

from pausing import TIMEOUT_S, PauseTest


class Peers(PauseTest):
    def test_a_waiting_peer_ends_the_excuse(self):
        self.launch_nodes()
        self.assert_idle_culprit_dumps_for_its_peer(1)

    def test_a_waiting_peer_on_another_node_ends_it(self):
        self.launch_nodes(hosts=("node0", "node1"))
        self.assert_idle_culprit_dumps_for_its_peer(0)

    def test_nodes_with_folders_of_their_own_never_hold_back(self):
        self.launch_nodes(hosts=("node0", "node1"), folders=("dumps", "other"))
        # As an earlier job leaves it, whose nodes did share this folder.
        (self.dump_folder / ".waiting").write_text(f"{(time.time() - 60) * 1e6:.0f} *")
        for _ in range(7):
            self.assertGreater(self.pause(2.5 * TIMEOUT_S)[0], 0)
            self.resume()
