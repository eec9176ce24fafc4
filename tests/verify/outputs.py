"""Only a call with an output is compared."""


def outputs_of_every_operation(size: int) -> list[int]:
    """How many calls of the step of that name give each rank one."""
    collectives = ["AllReduce"] * 7 + ["Reduce"] * 7 + ["ReduceScatter"] * 7
    collectives += ["Broadcast", "AllGather", "AlltoAll", "Gather", "Scatter"]
    types = 12
    outputs = [types] * size  # one receive for each
    for number, op in enumerate(collectives * types, start=1):
        for rank in [number % size] if op in ("Reduce", "Gather") else range(size):
            outputs[rank] += 1
    return outputs
