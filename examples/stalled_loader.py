"""Data-parallel training in which one rank's data loader hangs. Needs a GPU per rank.

hangar run --timeout 10s -- torchrun --nproc-per-node 2 examples/stalled_loader.py
"""

import os
import time

import torch
import torch.distributed as dist


def load_next_batch(step: int) -> torch.Tensor:
    if step == 5 and dist.get_rank() == 1:
        time.sleep(3600)
    return torch.randn(32, 128, device="cuda")


def main() -> None:
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(128, 1).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(10):
        loss = model(load_next_batch(step)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"rank {dist.get_rank()} step {step} loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
