"""Dead links in peer memory, for score.py --scenarios. They need NCCL 2.32.3."""

from collections.abc import Callable

import harness
import torch
import torch.distributed as dist
from cuda_scenarios import capture, join
from harness import armed, main, scenario
from kernel_scenarios import FOR_GOOD
from peer_memory import copy, cut_link_to
from scenarios import LARGE, ones, warm_up

harness.SCENARIOS.clear()


def cut_under(rank: int, sender: int, receiver: int, operation: Callable[[], object]) -> None:
    for _ in range(2):
        operation()
    torch.cuda.synchronize()
    if rank == sender:
        cut_link_to(receiver)
    armed()
    operation()
    torch.cuda.synchronize()


def all_reduce_of(count: int) -> Callable[[], object]:
    x = ones(count)
    return lambda: dist.all_reduce(x)


def all_to_all_of(count: int) -> Callable[[], object]:
    x, into = ones(count * dist.get_world_size()), ones(count * dist.get_world_size())
    return lambda: dist.all_to_all_single(into, x)


@scenario("network_stall", [1, 2], per_node=4, init="none")
def ring_under_ll128(rank: int) -> None:
    join(NCCL_PROTO="LL128", NCCL_ALGO="Ring")
    cut_under(rank, 1, 2, all_reduce_of(LARGE))


@scenario("network_stall", [0, 3], per_node=4)
def ring_of_one_element(rank: int) -> None:
    cut_under(rank, 3, 0, all_reduce_of(1))


@scenario("network_stall", [3, 4], ranks=6, per_node=3, init="none")
def ring_among_nodes(rank: int) -> None:
    join(NCCL_ALGO="Ring")
    cut_under(rank, 3, 4, all_reduce_of(4 * LARGE))


@scenario("network_stall", [1, 2], per_node=4, init="none")
def tree_going_up(rank: int) -> None:
    join(NCCL_ALGO="Tree", NCCL_PROTO="Simple")
    cut_under(rank, 2, 1, all_reduce_of(16 * LARGE))


@scenario("network_stall", [2, 3], per_node=4, init="none")
def tree_going_down(rank: int) -> None:
    join(NCCL_ALGO="Tree", NCCL_PROTO="LL")
    cut_under(rank, 2, 3, all_reduce_of(4096))
    all_reduce_of(4096)()  # ranks that finish and exit leave no counters
    torch.cuda.synchronize()


@scenario("network_stall", [1, 2], per_node=4)
def broadcast(rank: int) -> None:
    x = ones(16 * LARGE)
    cut_under(rank, 1, 2, lambda: dist.broadcast(x, 0))


@scenario("network_stall", [0, 2], ranks=3, per_node=3)
def send(rank: int) -> None:
    x = warm_up(count=16 * LARGE)
    steps = [lambda: dist.send(x, 2), dist.get_rank, lambda: dist.recv(x, 0)]
    cut_under(rank, 0, 2, steps[rank])


@scenario("network_stall", [1, 3], per_node=4)
def large_all_to_all(rank: int) -> None:
    cut_under(rank, 3, 1, all_to_all_of(8 * LARGE))


@scenario("network_stall", [0, 2], per_node=4)
def small_all_to_all(rank: int) -> None:
    cut_under(rank, 0, 2, all_to_all_of(16))


@scenario("network_stall", [0, 1], ranks=3, per_node=3)
def ring_in_a_replay_before_a_copy(rank: int) -> None:
    x = warm_up(count=LARGE).add_(1)
    graph = capture(lambda: [dist.all_reduce(x.add_(1)) for _ in range(3)])
    cut_under(rank, 0, 1, lambda: (graph.replay(), x[0].item()))


@scenario("network_stall", [1, 2], ranks=3, per_node=3)
def ring_before_a_pageable_download(rank: int) -> None:
    x = warm_up(count=LARGE)
    cut_under(rank, 1, 2, lambda: (dist.all_reduce(x), x[:8].tolist()))


@scenario("network_stall", [0, 2], ranks=3, per_node=3)
def ring_before_a_pageable_upload(rank: int) -> None:
    x, batch = warm_up(count=LARGE), torch.empty(3 << 20, dtype=torch.uint8)
    cut_under(rank, 2, 0, lambda: (dist.all_reduce(x), batch.cuda()))


@scenario("network_stall", [0, 1], ranks=3, per_node=3)
def ring_before_a_synchronous_copy(rank: int) -> None:
    x, pinned = warm_up(count=LARGE), torch.zeros(1).pin_memory()
    cut_under(rank, 0, 1, lambda: (dist.all_reduce(x), copy(pinned.data_ptr(), x.data_ptr(), 4)))


@scenario("gpu_stall", [2], per_node=4, says=["spin_kernel"])
def kernel_in_a_replay_is_no_dead_link(rank: int) -> None:
    torch.cuda._sleep(1)
    x = warm_up()

    def step() -> None:
        dist.all_reduce(x)
        torch.cuda._sleep(FOR_GOOD if rank == 2 else 1)
        dist.all_reduce(x)

    graph = capture(step)
    armed()
    graph.replay()


if __name__ == "__main__":
    main()
