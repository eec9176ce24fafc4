"""A PyTorch rank. It trains with DDP and FSDP, then reduces awkward values, and replays a graph."""

import datetime
import os
import sys
import time

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp


def train(net: torch.nn.Module) -> None:
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
    for _ in range(3):
        optimizer.zero_grad()
        net(torch.randn(8, 256, device="cuda")).square().mean().backward()
        optimizer.step()


def model() -> torch.nn.Module:
    return torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(2))).cuda()


def everything(rank: int) -> None:
    from torch.distributed.fsdp import fully_shard

    # Beside a second communicator, messages would be skipped.
    values = torch.randn(10000, device="cuda") * torch.logspace(-8, 5, 10000, device="cuda")
    exchange = (dist.isend, values), (dist.irecv, torch.empty_like(values))
    for work in dist.batch_isend_irecv([dist.P2POp(*end, 1 - rank) for end in exchange]):
        work.wait()

    train(torch.nn.parallel.DistributedDataParallel(model()))
    torch.cuda.synchronize()  # so would calls that overlap those of another
    train(fully_shard(model()))
    torch.cuda.synchronize()

    pair = dist.new_group([0, 1])
    for dtype in torch.float16, torch.bfloat16:
        for op in ReduceOp.SUM, ReduceOp.AVG, ReduceOp.MAX:
            dist.all_reduce(values.to(dtype), op, group=pair)
    torch.cuda.synchronize()
    dist.all_reduce(values.clone(), dist._make_nccl_premul_sum(0.25 + rank))
    dist.all_to_all_single(torch.empty_like(values), values)

    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    time.sleep(0.5)  # PyTorch's watchdog must retire its work before capture
    with torch.cuda.graph(graph):
        dist.all_reduce(values)
    for _ in range(2):
        graph.replay()
        dist.all_reduce(values)
    torch.cuda.synchronize()
    graph.reset()


def three_reductions(rank: int) -> None:
    for _ in range(3):
        dist.all_reduce(torch.randn(100000, device="cuda", dtype=torch.bfloat16).abs() + rank)


if __name__ == "__main__":
    torch.cuda.set_device(0)
    dist.init_process_group(
        "nccl",
        init_method=f"file://{os.getcwd()}/store",
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
        device_id=torch.device("cuda:0"),
        timeout=datetime.timedelta(seconds=60),
    )
    torch.manual_seed(dist.get_rank())
    globals()[sys.argv[1]](dist.get_rank())
    dist.destroy_process_group()
