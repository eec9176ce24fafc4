"""Faults with known answers. `python scenarios.py NAME` runs one; no NAME prints the answers."""

import ctypes
import os
import signal
import socket
import struct
import time

import torch
import torch.distributed as dist
from harness import armed, main, scenario

LARGE = 1 << 22  # elements
HUGE = 1 << 26  # more than NCCL and TCP can buffer, so a send needs its receiver


def ones(count: int = 1024, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.ones(count, dtype=dtype, device="cuda")


def warm_up(*groups: dist.ProcessGroup, count: int = 1024) -> torch.Tensor:
    x = ones(count)
    for group in (None, *groups):
        for _ in range(3):
            dist.all_reduce(x, group=group)
        torch.cuda.synchronize()
    return x


def my_group(rank: int, layout: list[list[int]]) -> dist.ProcessGroup:
    groups = [dist.new_group(members) for members in layout]
    return next(g for g, members in zip(groups, layout, strict=True) if rank in members)


def load_next_batch() -> None:
    time.sleep(3600)


def ddp_steps(steps: int, pause_s: float) -> None:
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256).cuda())
    for step in range(steps):
        if step == 2:
            armed()
        time.sleep(pause_s)
        model(torch.randn(8, 256, device="cuda")).sum().backward()
        torch.cuda.synchronize()


@scenario("healthy", [])
def healthy(rank: int) -> None:
    ddp_steps(12, 0)


@scenario("straggler", [2])
def straggler(rank: int) -> None:
    ddp_steps(10_000, 0.8 if rank == 2 else 0)


@scenario("host_stall", [2])
def dataloader_stall(rank: int) -> None:
    x = warm_up()
    armed()
    if rank == 2:
        load_next_batch()
    dist.all_reduce(x)


@scenario("mismatch", [1])
def skipped_collective(rank: int) -> None:
    x, gathered = warm_up(count=LARGE), ones(4096)
    dist.all_gather_into_tensor(gathered, x[:1024])
    armed()
    if rank != 1:
        dist.all_reduce(x)
    dist.all_gather_into_tensor(gathered, x[:1024])


@scenario("mismatch", [3])
def count_mismatch(rank: int) -> None:
    x = warm_up(count=LARGE)
    armed()
    dist.all_reduce(x[: LARGE // 64] if rank == 3 else x)


@scenario("mismatch", [0])
def silent_dtype_mismatch(rank: int) -> None:
    """Same bytes, other type: nothing hangs and the sums are garbage."""
    x, y = warm_up(), ones(dtype=torch.bfloat16 if rank == 0 else torch.float16)
    armed()
    dist.all_reduce(y)
    dist.all_reduce(x)


@scenario("deadlock", [3])
def cross_communicator_order(rank: int) -> None:
    a, b = dist.new_group([0, 1, 2, 3]), dist.new_group([0, 1, 2, 3])
    x = warm_up(a, b)
    armed()
    for group in (b, a) if rank == 3 else (a, b):
        dist.all_reduce(x, group=group)
        torch.cuda.synchronize()


@scenario("deadlock", [0, 1], ranks=2)
def eager_p2p_serialized(rank: int) -> None:
    """With eager init, unbatched p2p shares one stream: each recv queues behind its send."""
    warm_up()
    out, into = ones(HUGE), ones(HUGE)
    peer = 1 - rank
    batch = [dist.P2POp(dist.isend, out, peer), dist.P2POp(dist.irecv, into, peer)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    torch.cuda.synchronize()
    armed()
    for work in (dist.isend(out, peer), dist.irecv(into, peer)):
        work.wait()


@scenario("dead", [3])
def killed(rank: int) -> None:
    x = warm_up()
    armed()
    if rank == 3:
        time.sleep(1)
        os.kill(os.getpid(), signal.SIGKILL)
    dist.all_reduce(x)


@scenario("frozen", [2])
def frozen(rank: int) -> None:
    x = warm_up()
    armed()
    if rank == 2:
        os.kill(os.getpid(), signal.SIGSTOP)
    dist.all_reduce(x)


@scenario("exited", [3])
def uneven_data(rank: int) -> None:
    x = warm_up()
    armed()
    for _ in range(2 if rank == 3 else 3):
        dist.all_reduce(x)


@scenario("gpu_stall", [1])
def stuck_compute_kernel(rank: int) -> None:
    torch.cuda._sleep(1)
    x = warm_up()
    armed()
    if rank == 1:
        torch.cuda._sleep(200 * 10**9)
    dist.all_reduce(x)


def drop_inbound_bulk_traffic() -> None:
    """Puts a drop-all filter on those of this process's sockets that have received bulk data."""
    so_attach_filter, bytes_received_at = 26, 128
    drop = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
    for fd in os.listdir("/proc/self/fd"):
        try:
            if not os.readlink(f"/proc/self/fd/{fd}").startswith("socket:"):
                continue
            with socket.socket(fileno=os.dup(int(fd))) as own:
                info = own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
                if struct.unpack_from("Q", info, bytes_received_at)[0] > LARGE:
                    program = struct.pack("HP", 1, ctypes.addressof(drop))
                    own.setsockopt(socket.SOL_SOCKET, so_attach_filter, program)
        except OSError:
            continue  # closed meanwhile, or not TCP


@scenario("network_stall", [1, 2])
def link_black_hole(rank: int) -> None:
    """The ring's link from rank 1 to rank 2 loses every packet."""
    x = warm_up(count=LARGE)
    if rank == 2:
        drop_inbound_bulk_traffic()
    armed()
    dist.all_reduce(x)


@scenario("host_stall", [5], ranks=8)
def mesh_cascade(rank: int) -> None:
    """CP4 x TP2: one stalled rank blocks the other seven through three communicators."""
    tp = my_group(rank, [[0, 1], [2, 3], [4, 5], [6, 7]])
    cp = my_group(rank, [[0, 2, 4, 6], [1, 3, 5, 7]])
    x, y = warm_up(tp, cp), ones()
    for step in range(3):
        if step == 1:
            armed()
            if rank == 5:
                load_next_batch()
        dist.all_reduce(x, group=tp)
        torch.cuda.synchronize()
        dist.all_to_all_single(y, x, group=cp)
        torch.cuda.synchronize()


@scenario("deadlock|mismatch", [3])
def wrong_group(rank: int) -> None:
    """Rank 3 aims its subgroup's collective at the world group."""
    pair = my_group(rank, [[0, 1], [2, 3]])
    x = warm_up(pair)
    armed()
    dist.all_reduce(x, group=None if rank == 3 else pair)
    torch.cuda.synchronize()
    dist.barrier()


@scenario("init_stall", [2], init="lazy")
def never_joins(rank: int) -> None:
    x, late = warm_up(), dist.new_group([0, 1, 2, 3])
    armed()
    if rank == 2:
        load_next_batch()
    dist.all_reduce(x, group=late)


@scenario("host_stall", [1])
def graph_replay(rank: int) -> None:
    """The stuck collective is a CUDA graph replay, which makes no NCCL call."""
    x, graph = warm_up(), torch.cuda.CUDAGraph()
    time.sleep(0.5)  # PyTorch's watchdog must retire the warm-up before capture
    with torch.cuda.graph(graph):
        dist.all_reduce(x)
    for step in range(5):
        if step == 4:
            armed()
            if rank == 1:
                load_next_batch()
        graph.replay()
        torch.cuda.synchronize()


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


@scenario("host_stall", [3], init="none")
def ctypes_caller(rank: int) -> None:
    """Reaches NCCL by dlopen and dlsym, as inference servers do."""
    dist.init_process_group("gloo")
    nccl, unique, comm, x = ctypes.CDLL("libnccl.so.2"), UniqueId(), ctypes.c_void_p(), ones()
    if rank == 0:
        assert nccl.ncclGetUniqueId(ctypes.byref(unique)) == 0
    shared = [bytes(unique)]
    dist.broadcast_object_list(shared)
    unique = UniqueId.from_buffer_copy(shared[0])
    assert nccl.ncclCommInitRank(ctypes.byref(comm), 4, unique, rank) == 0
    data, count, float32, add = ctypes.c_void_p(x.data_ptr()), ctypes.c_size_t(1024), 7, 0
    for step in range(4):
        if step == 3:
            armed()
            if rank == 3:
                load_next_batch()
        assert nccl.ncclAllReduce(data, data, count, float32, add, comm, None) == 0
        torch.cuda.synchronize()


if __name__ == "__main__":
    main()
