"""Times PyTorch's calls on request: one line in, one line of microseconds out."""

import functools
import pickle
import sys
import time

import torch
import torch.distributed as dist

CALLS = 100
LAYERS, WIDTH, TOKENS = 52, 4096, 4096
DEVICE = torch.device("cuda", 0)


def exchanged(tensor):
    """A send and a receive to self, in one real NCCL kernel."""
    received = torch.empty_like(tensor)
    dist.all_to_all([received], [tensor])
    return received


class Exchange(torch.autograd.Function):
    @staticmethod
    def forward(context, activations):
        return exchanged(activations.contiguous())

    @staticmethod
    def backward(context, gradients):
        return exchanged(gradients.contiguous())


@functools.cache
def training_step():
    """On zeros. Other data puts the GPU at its power limit, where its clock wanders by more than
    what is measured. They make the step shorter, and so what is added to it a larger share."""
    kind = {"device": DEVICE, "dtype": torch.bfloat16}
    layers = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH, **kind) for _ in range(LAYERS))
    optimizer = torch.optim.SGD(layers.parameters(), lr=1e-6)
    for parameter in layers.parameters():
        torch.nn.init.zeros_(parameter)
    batch = torch.zeros(TOKENS, WIDTH, **kind)

    def step():
        activations = batch
        for layer in layers:
            activations = activations + torch.tanh(Exchange.apply(layer(activations)))
        activations.float().square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def time_step():
    step = training_step()
    step()  # another process has had the GPU and the caches
    torch.cuda.synchronize()
    began = time.perf_counter()
    step()
    queued = time.perf_counter()
    torch.cuda.synchronize()
    return (time.perf_counter() - began) * 1e6, (queued - began) * 1e6


def time_calls():
    sent, received = ([row] for row in torch.ones(2, 256, device=DEVICE))
    for _ in "warm", "timed":
        began = time.perf_counter()
        for _ in range(CALLS):
            dist.all_to_all(received, sent)
        elapsed = time.perf_counter() - began
        torch.cuda.synchronize()
    return elapsed / CALLS * 1e6


def flight_recorder_entries():
    return len(pickle.loads(torch._C._distributed_c10d._dump_nccl_trace()).get("entries", []))


def main():
    torch.cuda.set_device(DEVICE)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=DEVICE)
    for _ in range(11):  # fills Flight Recorder's buffer, so that it is in its steady state
        time_calls()
    print(flight_recorder_entries(), flush=True)
    for request in sys.stdin:
        print(*time_step() if request == "step\n" else [time_calls()], flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
