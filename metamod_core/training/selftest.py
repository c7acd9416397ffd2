"""Every tuned path that this machine offers, checked against the plain one and timed."""

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from metamod_core.data.catalog.builtin import textures
from metamod_core.data.inputs import ImageInput
from metamod_core.encoders.folder import DEFAULT_SHIPPED, ENCODER, shipped_models
from metamod_core.encoders.runtime import open_session, why_not_cuda
from metamod_core.methods.method import Method
from metamod_core.methods.recipes import settings_from
from metamod_core.tasks.sampler import TaskSampler
from metamod_core.training import devices
from metamod_core.training.probing import FULL_TOLERANCES, STEPS_THAT_REPAY_COMPILING, agreement, outcome_of, probes
from metamod_core.training.step import TrainingStep

FAMILIES = ("hvtm", "r2d2", "maml", "metancov-metasgd")  # prototypes, a solver, an inner loop, and one through a flow
SECONDS_PER_TIMING = 1.0
EMBEDDING_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool | None  # None for a path that is not used here
    ms: float | None  # per step, or per batch of images
    finding: str


def checks(device: torch.device) -> Iterator[Check]:
    devices.tune_for(device)
    images = textures().sample(16)
    pixels = torch.from_numpy(ImageInput(84).load_all(images.sources))
    for name in FAMILIES:
        torch.manual_seed(0)
        settings = settings_from({"method": name, "steps": STEPS_THAT_REPAY_COMPILING}, images)
        method = Method(settings, len(images.classes)).to(device)
        sampler = method.sampler(pixels.to(device), images.subjects.values())
        plain = TrainingStep(copy.deepcopy(method), sampler)
        ok, finding = _against_the_cpu(method, sampler)
        yield Check(f"{name}, float32", ok, _milliseconds(plain.run, device), finding)
        for probe in probes(method, sampler):
            ms = _milliseconds(probe.step.run, device) if probe.step else None
            yield Check(f"{name}, {probe.tuning}", probe.ok, ms, probe.finding)
    yield _runtime_against_torch(pixels[::8])
    if reason := why_not_cuda():
        yield Check("ONNX Runtime, CUDAExecutionProvider", None, None, reason)


def _against_the_cpu(method: Method, sampler: TaskSampler) -> tuple[bool, str]:
    """A GPU has kernels of its own, and adapts to all tasks in one batch."""
    tasks, outcomes = sampler.sample(), []
    for device in (sampler.device, torch.device("cpu")):
        moved = copy.deepcopy(method).to(device)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # an inner loop magnifies TF32's rounding
            loss = moved.learner(tasks.mapped(partial(torch.Tensor.to, device=device)), moved.encoder)[0].mean()
            loss.backward()
        outcomes.append(outcome_of(moved, loss))
    ok, finding = agreement(outcomes[0], outcomes[1], FULL_TOLERANCES)
    return ok, "the reference" if sampler.device.type == "cpu" else f"from the CPU's, {finding}"


def _runtime_against_torch(pixels: torch.Tensor) -> Check:
    folder = shipped_models()[DEFAULT_SHIPPED]
    session = open_session(folder / ENCODER)
    embed = partial(session.run, None, {session.get_inputs()[0].name: pixels.numpy()})
    difference = float(np.abs(embed()[0] - Method.load(folder).encoder.embed(pixels).numpy()).max())
    return Check(
        f"ONNX Runtime, {session.get_providers()[0]}",
        difference <= EMBEDDING_TOLERANCE,
        _milliseconds(embed, torch.device("cpu")),
        f"{len(pixels)} embeddings differ from torch's by {difference:.0e}",
    )


def _milliseconds(work: Callable[[], object], device: torch.device) -> float:
    def timed(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        torch.ones(1, device=device).item()  # waits for the device
        return (time.perf_counter() - start) / count

    work()
    return round(1000 * timed(max(1, int(SECONDS_PER_TIMING / timed(1)))), 2)
