"""Which tunings of a step work here.

Whether a compiler, Triton or a GPU's bfloat16 works can't be told from version numbers. So each tuning is tried on
a copy of the run's own method, and is kept if it gives the plain float32 step's loss and gradients.
"""

import copy
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import torch
from torch import Tensor

from metamod_core.backbones.conv4 import FirstLayer
from metamod_core.backbones.pooling import MaxPool
from metamod_core.methods.method import Method
from metamod_core.tasks.batch import has_pixels
from metamod_core.tasks.sampler import TaskSampler
from metamod_core.training import devices
from metamod_core.training.ranks import ALONE, Ranks
from metamod_core.training.replay import EAGER_CALLS
from metamod_core.training.step import TrainingStep, Tuning

log = logging.getLogger(__name__)

STEPS_THAT_REPAY_COMPILING, STEPS_THAT_REPAY_COMPILED_POOLING = 5_000, 1_000
# Relative errors. bfloat16 keeps 8 bits, so max pooling often picks another pixel, and gradients turn a little.
HALF_TOLERANCES, FULL_TOLERANCES = (0.03, 0.45), (0.005, 0.1)  # of the loss, and of the gradient

Outcome = tuple[Tensor, Tensor]  # a loss and its gradient


def _half_obstacles(method: Method, sampler: TaskSampler, _: Ranks) -> dict[str, bool]:
    return {
        "this device lacks it": not devices.has_bfloat16(sampler.device),
        "it would round an inner loop's small steps away": method.adapts,
        "the network is too small to gain": not (has_pixels(method.encoder.backbone) or method.is_pretrained),
    }


def _fusing_obstacles(method: Method, sampler: TaskSampler, ranks: Ranks) -> dict[str, bool]:
    return {
        "the network is not Conv-4": not any(isinstance(layer, FirstLayer) for layer in method.modules()),
        "it needs bfloat16": any(_half_obstacles(method, sampler, ranks).values()),
        "Triton is not installed": not find_spec("triton"),
    }


def _compiling_obstacles(method: Method, sampler: TaskSampler, _: Ranks) -> dict[str, bool]:
    return {
        "they have no second derivatives": method.adapts,
        "the network is too small to gain": not has_pixels(method.encoder.backbone),
        "the run is too short to repay compiling": method.settings.steps < STEPS_THAT_REPAY_COMPILING,
        "Triton is not installed": not find_spec("triton"),
    }


def _pooling_obstacles(method: Method, sampler: TaskSampler, _: Ranks) -> dict[str, bool]:
    return {
        "it has no second derivatives": method.adapts,
        "the network has none": not any(isinstance(layer, MaxPool) for layer in method.modules()),
        "the run is too short to repay compiling": method.settings.steps < STEPS_THAT_REPAY_COMPILED_POOLING,
    }


def _replay_obstacles(method: Method, sampler: TaskSampler, ranks: Ranks) -> dict[str, bool]:
    return {
        "this learner waits for the host": not method.learner.replayable,
        "the examples stream from disk": sampler.stored.device != sampler.device,
        "the processes exchange gradients": ranks.count > 1,
    }


# By kind of device, the tunings that gain there. Each gives the reasons not to try it, and whether they hold.
OFFERED: dict[str, dict[Tuning, Callable[[Method, TaskSampler, Ranks], dict[str, bool]]]] = {
    "cuda": {
        Tuning.HALF: _half_obstacles,
        Tuning.FUSED: _fusing_obstacles,
        Tuning.COMPILED: _compiling_obstacles,
        Tuning.REPLAYED: _replay_obstacles,
    },
    "cpu": {Tuning.HALF: _half_obstacles, Tuning.POOLING: _pooling_obstacles},
}


@dataclass(frozen=True)
class Probe:
    tuning: Tuning
    ok: bool | None  # whether it agrees; None if it does not apply, or can't run here
    finding: str
    step: TrainingStep | None = None  # on a copy, warmed up, with this tuning and the working ones before it


def late_tunings(method: Method, sampler: TaskSampler, ranks: Ranks) -> set[Tuning]:
    """Those that take seconds to try and change no result, so that a run need not wait for them to start."""
    obstacles = OFFERED.get(sampler.device.type, {}).get(Tuning.POOLING)
    applies = method.settings.tuned and obstacles and not any(obstacles(method, sampler, ranks).values())
    return {Tuning.POOLING} if applies else set()


def working_tunings(
    method: Method,
    sampler: TaskSampler,
    ranks: Ranks = ALONE,
    announce: bool = True,
    among: Collection[Tuning] = tuple(Tuning),
    in_use: Collection[Tuning] = (),
) -> list[Tuning]:
    working, left_out = list(in_use), []
    for probe in probes(method, sampler, ranks, among, in_use) if method.settings.tuned else ():
        if probe.ok:
            working.append(probe.tuning)
        else:
            left_out.append(f" No {probe.tuning}: {probe.finding}.")
    if announce and ranks.leads:
        log.info("Steps use %s.%s", ", ".join(working) or "plain float32", "".join(left_out))
    return working


def probes(
    method: Method,
    sampler: TaskSampler,
    ranks: Ranks = ALONE,
    among: Collection[Tuning] = tuple(Tuning),
    in_use: Collection[Tuning] = (),
) -> Iterator[Probe]:
    """Each tuning in turn, on top of those that worked. The method and the random state are left as they were."""
    working, plain = list(in_use), None
    draw = devices.random_of(sampler.device).get_rng_state()  # the caller may draw numbers between two probes
    for tuning, obstacles in OFFERED.get(sampler.device.type, {}).items():
        if tuning not in among:
            continue
        if reasons := [reason for reason, holds in obstacles(method, sampler, ranks).items() if holds]:
            yield Probe(tuning, None, reasons[0])
            continue
        plain = plain or _outcome(TrainingStep(copy.deepcopy(method), sampler), draw)
        probe = _tried(method, sampler, [*working, tuning], draw, plain)
        working += [tuning] if probe.ok else []
        yield probe


def agreement(found: Outcome, expected: Outcome, tolerances: tuple[float, float]) -> tuple[bool, str]:
    errors = [float((one - other).norm() / (other.norm() + 1e-12)) for one, other in zip(found, expected, strict=True)]
    ok = all(error <= tolerance for error, tolerance in zip(errors, tolerances, strict=True))
    return ok, "the loss differs by {:.2%}, and the gradient by {:.1%}".format(*errors)


def outcome_of(method: Method, loss: Tensor) -> Outcome:
    gradients = [weight.grad.flatten() for weight in method.parameters() if weight.grad is not None]
    return loss.detach().cpu().clone(), torch.cat(gradients).cpu()


def _tried(method: Method, sampler: TaskSampler, tunings: Sequence[Tuning], draw: Tensor, plain: Outcome) -> Probe:
    try:
        step = TrainingStep(copy.deepcopy(method), sampler, tunings)
        found = _outcome(step, draw)
    except Exception as error:  # the errors of compilers, drivers and kernels share no base class
        return Probe(tunings[-1], None, devices.first_line(error))
    tolerances = HALF_TOLERANCES if Tuning.HALF in tunings else FULL_TOLERANCES
    return Probe(tunings[-1], *agreement(found, plain, tolerances), step)


def _outcome(step: TrainingStep, draw: Tensor) -> Outcome:
    """That of the tasks which the random state `draw` gives. The learning rate is still 0, so no weight moves."""
    state, start = step.random.get_rng_state(), copy.deepcopy(step.method.state_dict())
    try:
        for _ in range(EAGER_CALLS + 1 if Tuning.REPLAYED in step.tunings else 0):
            step.run()
        step.method.load_state_dict(start)  # warming up moved the running statistics
        step.totals.zero_()
        step.random.set_rng_state(draw)
        step.run()
    finally:
        step.random.set_rng_state(state)
    return outcome_of(step.method, step.totals[0])
