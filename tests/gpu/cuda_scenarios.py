"""Faults of CUDA, graphs, configuration and other frameworks, for score.py --scenarios."""

import os
import threading
import time

import harness
import torch
import torch.distributed as dist
from harness import armed, main, scenario
from scenarios import LARGE, load_next_batch, ones, warm_up

harness.SCENARIOS.clear()


def join(**variables: str) -> None:
    os.environ.update(variables)
    torch.cuda.set_device(0)
    dist.init_process_group("nccl", device_id=torch.device("cuda:0"))


def capture(body) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    time.sleep(0.5)  # PyTorch's watchdog must retire earlier work before a capture
    with torch.cuda.graph(graph):
        body()
    return graph


def post_early_then(rank: int, blocking_call) -> None:
    """Rank 1 starts the second collective early, which is harmless until CUDA waits for it."""
    first, second = dist.new_group([0, 1, 2]), dist.new_group([0, 1, 2])
    x, y = warm_up(first, second), ones()
    dist.all_reduce(y, group=second, async_op=True).wait()
    spare = ones(LARGE * 8)
    torch.cuda.synchronize()
    del spare
    armed()
    if rank == 1:
        dist.all_reduce(y, group=second, async_op=True)
        time.sleep(0.3)
        blocking_call(x)
    dist.all_reduce(x, group=first)
    torch.cuda.synchronize()
    if rank != 1:
        dist.all_reduce(y, group=second)


@scenario("cuda_blocked", [1], ranks=3)
def free_behind_collective(rank: int) -> None:
    post_early_then(rank, lambda x: torch.cuda.empty_cache())


@scenario("cuda_blocked", [1], ranks=3)
def module_load_behind_collective(rank: int) -> None:
    post_early_then(rank, lambda x: x.erfinv_())


@scenario("config_skew", [2], ranks=3, init="none")
def protocol_skew(rank: int) -> None:
    join(NCCL_PROTO="Simple" if rank == 2 else "LL")
    x = ones(LARGE)
    armed()
    dist.all_reduce(x)
    torch.cuda.synchronize()


@scenario("config_skew", [0], ranks=3, init="none")
def algorithm_skew(rank: int) -> None:
    join(NCCL_ALGO="Tree" if rank == 0 else "Ring")
    x = ones(LARGE)
    armed()
    dist.all_reduce(x)
    torch.cuda.synchronize()


@scenario("teardown_stall", [1], ranks=3, init="none")
def graph_outlives_communicator(rank: int) -> None:
    join()
    x = warm_up()
    graph = capture(lambda: dist.all_reduce(x))
    graph.replay()
    torch.cuda.synchronize()
    if rank != 1:
        graph.reset()
    armed()
    dist.destroy_process_group()


@scenario("host_stall", [1], ranks=3, init="none")
def jax_stall(rank: int) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    address = f"127.0.0.1:{os.environ['MASTER_PORT']}"
    jax.distributed.initialize(address, 3, rank, [0], coordinator_bind_address=address)
    total = jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")
    for step in range(4):
        if step == 3:
            armed()
            if rank == 1:
                load_next_batch()
        assert float(total(jax.numpy.ones((1, 1024))).addressable_data(0).sum()) == 3 * 1024


@scenario("host_stall", [0], ranks=3, init="none")
def cupy_stall(rank: int) -> None:
    import cupy
    from cupy.cuda import nccl

    dist.init_process_group("gloo")
    shared = [nccl.get_unique_id()]
    dist.broadcast_object_list(shared)
    comm, x = nccl.NcclCommunicator(3, shared[0], rank), cupy.zeros(1024, "float32")
    for step in range(4):
        if step == 3:
            armed()
            if rank == 0:
                load_next_batch()
        comm.allReduce(x.data.ptr, x.data.ptr, x.size, nccl.NCCL_FLOAT32, nccl.NCCL_SUM, 0)
        cupy.cuda.Device().synchronize()


@scenario("host_stall", [2], ranks=3)
def stall_after_all_to_alls(rank: int) -> None:
    """NCCL's own kernel events report this all-reduce as finished."""
    x, into = warm_up(count=3072), ones(3072)
    for _ in range(8):
        dist.all_to_all_single(into, x)
    torch.cuda.synchronize()
    armed()
    if rank == 2:
        load_next_batch()
    dist.all_reduce(x)


@scenario("mismatch", [0, 2], ranks=3)
def all_to_all_splits_differ(rank: int) -> None:
    x = warm_up(count=3 * LARGE)
    dist.all_to_all_single(ones(3 * LARGE), x)
    expected = [2 * LARGE if (rank, peer) == (2, 0) else LARGE for peer in range(3)]
    armed()
    dist.all_to_all_single(ones(sum(expected)), x, expected, [LARGE] * 3)


@scenario("host_stall", [0], ranks=3)
def replays_mixed_with_calls(rank: int) -> None:
    x, y = warm_up(), ones(256)
    graph = capture(lambda: (dist.all_reduce(x), dist.broadcast(y, 1)))
    for step in range(4):
        graph.replay()
        if step == 3:
            torch.cuda.synchronize()
            armed()
            if rank == 0:
                load_next_batch()
        dist.all_reduce(y)
        torch.cuda.synchronize()


@scenario("gpu_stall", [2], ranks=3)
def kernel_spins_inside_graph(rank: int) -> None:
    torch.cuda._sleep(1)
    x = warm_up()

    def step() -> None:
        dist.all_reduce(x)
        torch.cuda._sleep(200 * 10**9 if rank == 2 else 1)
        dist.all_reduce(x)

    graph = capture(step)
    armed()
    graph.replay()
    torch.cuda.synchronize()


@scenario("mismatch", [1], ranks=3)
def different_graphs(rank: int) -> None:
    small, large = warm_up(), warm_up(count=LARGE)
    graphs = [capture(lambda x=x: dist.all_reduce(x)) for x in (small, large)]
    for graph in graphs:
        graph.replay()
    torch.cuda.synchronize()
    armed()
    graphs[rank != 1].replay()
    torch.cuda.synchronize()
    load_next_batch()


@scenario("mismatch", [2], ranks=3)
def skipped_look_alike(rank: int) -> None:
    x = warm_up()
    armed()
    for step in range(4):
        dist.all_reduce(x)
        if (rank, step) != (2, 1):
            dist.all_reduce(x)
        dist.all_reduce(x)
    torch.cuda.synchronize()
    load_next_batch()


@scenario("host_stall", [2], init="lazy")
def lazy_pipeline_stall(rank: int) -> None:
    """Each neighbouring pair has a communicator of its own, in which its ranks are 0 and 1."""
    x = ones()
    for step in range(3):
        if step == 2:
            armed()
            if rank == 2:
                load_next_batch()
        if rank > 0:
            dist.recv(x, rank - 1)
        if rank < 3:
            dist.send(x, rank + 1)
            dist.recv(x, rank + 1)
        if rank > 0:
            dist.send(x, rank - 1)
        torch.cuda.synchronize()


@scenario("init_stall", [0], ranks=3, init="lazy")
def first_rank_never_starts(rank: int) -> None:
    """The others wait for its unique id, and so none has entered an NCCL call."""
    x = ones()
    armed()
    if rank == 0:
        load_next_batch()
    dist.all_reduce(x)


@scenario("host_stall", [1], ranks=2)
def stall_with_receive_posted(rank: int) -> None:
    """It looks like a deadlock, but rank 1's thread is not waiting for its receive."""
    there, back = dist.new_group([0, 1]), dist.new_group([0, 1])
    x, y = warm_up(there, back), ones()
    for step in range(3):
        if step == 2:
            armed()
        if rank == 0:
            dist.recv(x, 1, group=back)
            torch.cuda.synchronize()
            dist.send(x, 1, group=there)
        elif step == 0:
            dist.send(x, 0, group=back)
            dist.recv(y, 0, group=there)
        else:
            posted = dist.irecv(y, 0, group=there)
            if step == 2:
                load_next_batch()
            dist.send(x, 0, group=back)
            posted.wait()
        torch.cuda.synchronize()


@scenario("host_stall", [1], ranks=3, init="none")
def non_blocking_stall(rank: int) -> None:
    join(TORCH_NCCL_USE_COMM_NONBLOCKING="1")
    group = dist.new_group([0, 1, 2])
    x = warm_up(group)
    armed()
    if rank == 1:
        load_next_batch()
    dist.all_reduce(x, group=group)
    torch.cuda.synchronize()


@scenario("host_stall", [2], ranks=3)
def one_of_two_threads_stalls(rank: int) -> None:
    groups = [dist.new_group([0, 1, 2]) for _ in range(2)]
    warm_up(*groups)
    work = [(group, ones(), torch.cuda.Stream()) for group in groups]
    torch.cuda.synchronize()

    def loop(index: int) -> None:
        group, x, stream = work[index]
        with torch.cuda.stream(stream):
            for step in range(4):
                if (rank, index, step) == (2, 1, 3):
                    load_next_batch()
                dist.all_reduce(x, group=group)
                stream.synchronize()

    threads = [threading.Thread(target=loop, args=(index,)) for index in range(2)]
    armed()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main()
