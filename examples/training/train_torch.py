"""Data-parallel training under torchrun, which resumes from its last checkpoint in S3.

A step's batch depends only on the step and the rank, so a run that was interrupted ends with the
very same weights as one that was not. It uses CPUs and gloo, so that it runs in the sandbox.
"""

import argparse
import hashlib
import io
import os
import time

import boto3
import torch
from torch import distributed, nn

SAVE_EVERY = 10


class Checkpoint:
    def __init__(self, place: str) -> None:
        bucket, _, key = f"{place.removeprefix('s3://').rstrip('/')}/latest.pt".partition("/")
        self._s3, self._object = boto3.client("s3"), {"Bucket": bucket, "Key": key}

    def load(self) -> dict | None:
        try:
            return torch.load(io.BytesIO(self._s3.get_object(**self._object)["Body"].read()))
        except self._s3.exceptions.NoSuchKey:
            return None

    def save(self, state: dict) -> None:
        torch.save(state, content := io.BytesIO())
        self._s3.put_object(**self._object, Body=content.getvalue())


def train(steps: int, pause: float) -> None:
    distributed.init_process_group("gloo")
    rank, checkpoint = distributed.get_rank(), Checkpoint(os.environ["KUBESPOKE_CHECKPOINT"])
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    if state := checkpoint.load():
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
    parallel, done = nn.parallel.DistributedDataParallel(model), state["step"] if state else 0
    print(f"rank {rank} of {distributed.get_world_size()} starts at step {done}", flush=True)

    for step in range(done + 1, steps + 1):
        features = torch.randn(32, 4, generator=torch.Generator().manual_seed(1000 * step + rank))
        optimizer.zero_grad()
        nn.functional.mse_loss(parallel(features), features.sin().sum(1, keepdim=True)).backward()
        optimizer.step()
        if rank == 0 and step % SAVE_EVERY == 0:
            parts = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            checkpoint.save({"step": step, **parts})
            print(f"saved step {step}", flush=True)
        time.sleep(pause)

    weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
    print(f"result: SHA-256 {hashlib.sha256(repr(weights).encode()).hexdigest()[:16]}", flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument(
        "--pause", type=float, default=0, help="seconds a step, to leave time to meddle"
    )
    options = parser.parse_args()
    train(options.steps, options.pause)
