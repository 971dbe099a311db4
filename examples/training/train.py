"""Data-parallel linear regression over MPI, which resumes from its last checkpoint.

A step's batch depends only on the step and the rank, so a run that was interrupted ends with the
very same weights as one that was not.
"""

import argparse
import hashlib
import json
import os
import random
import time
import traceback
from array import array
from pathlib import Path

import boto3
from mpi4py import MPI

TRUTH = [3.0, -1.5, 0.5, 2.0]
BATCH, RATE, NOISE = 32, 0.02, 0.1
SAVE_EVERY = 10


class Checkpoint:
    """One file, in S3 or on a shared filesystem. A reader never sees half of it."""

    def __init__(self, place: str) -> None:
        self._file = Path(place, "latest.json")
        self._s3 = boto3.client("s3") if place.startswith("s3://") else None
        bucket, _, key = f"{place.removeprefix('s3://').rstrip('/')}/latest.json".partition("/")
        self._object = {"Bucket": bucket, "Key": key}

    def load(self) -> dict | None:
        if not self._s3:
            return json.loads(self._file.read_text()) if self._file.exists() else None
        try:
            return json.load(self._s3.get_object(**self._object)["Body"])
        except self._s3.exceptions.NoSuchKey:
            return None

    def save(self, state: dict) -> None:
        if self._s3:
            self._s3.put_object(**self._object, Body=json.dumps(state))
        else:
            (draft := self._file.with_suffix(".draft")).write_text(json.dumps(state))
            draft.replace(self._file)


def gradient(weights: list[float], step: int, rank: int) -> array:
    data, total = random.Random(f"{step}/{rank}"), array("d", [0] * len(weights))
    for _ in range(BATCH):
        features = [data.gauss(0, 1) for _ in weights]
        error = sum((w - t) * x for w, t, x in zip(weights, TRUTH, features, strict=True))
        error += data.gauss(0, NOISE)
        for index, feature in enumerate(features):
            total[index] += 2 * error * feature / BATCH
    return total


def train(steps: int, pause: float) -> None:
    world = MPI.COMM_WORLD
    checkpoint = Checkpoint(os.environ["KUBESPOKE_CHECKPOINT"]) if world.rank == 0 else None
    state = world.bcast(checkpoint and checkpoint.load()) or {"step": 0, "weights": [0.0] * 4}
    hosts = world.gather(MPI.Get_processor_name())
    if checkpoint:
        print(f"{world.size} ranks on {', '.join(hosts)} start at step {state['step']}", flush=True)

    weights = state["weights"]
    for step in range(state["step"] + 1, steps + 1):
        summed = gradient(weights, step, world.rank)
        world.Allreduce(MPI.IN_PLACE, summed)
        weights = [w - RATE * g / world.size for w, g in zip(weights, summed, strict=True)]
        if checkpoint and step % SAVE_EVERY == 0:
            checkpoint.save({"step": step, "weights": weights})
            print(f"saved step {step}", flush=True)
        time.sleep(pause)

    if checkpoint:
        digest = hashlib.sha256(array("d", weights).tobytes()).hexdigest()[:16]
        print(f"result: weights {[round(w, 3) for w in weights]}, SHA-256 {digest}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument(
        "--pause", type=float, default=0, help="seconds a step, to leave time to meddle"
    )
    options = parser.parse_args()
    MPI.COMM_WORLD.Set_errhandler(MPI.ERRORS_ARE_FATAL)
    try:
        train(options.steps, options.pause)
    except Exception:
        traceback.print_exc()
        MPI.COMM_WORLD.Abort(1)  # or this rank and the others would wait for each other for ever
