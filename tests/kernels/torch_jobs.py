"""Trains a small transformer. Each rank writes its losses to the folder that RESULTS names."""

import json
import os
from pathlib import Path

import torch
from harness import armed, main, scenario
from torch import nn

STEPS, WORDS, WIDTH = 12, 50, 128


def model() -> nn.Sequential:
    torch.manual_seed(0)
    blocks = [nn.TransformerEncoderLayer(WIDTH, 4, 512, 0.0, batch_first=True) for _ in range(2)]
    return nn.Sequential(nn.Embedding(WORDS, WIDTH), *blocks, nn.Linear(WIDTH, WORDS)).cuda()


def train(rank: int, net: nn.Module) -> None:
    optimizer, losses = torch.optim.SGD(net.parameters(), lr=0.2), []
    # Each rank has its own words, so that its losses depend on the others' gradients.
    generator = torch.Generator().manual_seed(rank)
    for _ in range(STEPS):
        words = torch.randint(WORDS, (8, 16), generator=generator).cuda()
        loss = nn.functional.cross_entropy(net(words).flatten(0, 1), (words.flatten() + 1) % WORDS)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    Path(os.environ["RESULTS"], str(rank)).write_text(json.dumps(losses))
    armed()


# Sums of two are the same in any order, so these have three ranks.
@scenario("healthy", [], ranks=3)
def ddp(rank: int) -> None:
    train(rank, nn.parallel.DistributedDataParallel(model()))


@scenario("healthy", [], ranks=3)
def fsdp(rank: int) -> None:
    from torch.distributed.fsdp import fully_shard

    net = model()
    for module in (*net, net):
        fully_shard(module)
    train(rank, net)


if __name__ == "__main__":
    main()
