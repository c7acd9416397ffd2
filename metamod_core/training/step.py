"""One training step: sample, generate, learn."""

from collections.abc import Callable, Collection
from enum import StrEnum
from typing import Any

import torch

from metamod_core.backbones.conv4 import FirstLayer
from metamod_core.backbones.pooling import MaxPool
from metamod_core.errors import choose
from metamod_core.methods.method import Method
from metamod_core.tasks.sampler import TaskSampler
from metamod_core.training.devices import random_of
from metamod_core.training.optimizers import OPTIMIZERS
from metamod_core.training.ranks import ALONE, Ranks
from metamod_core.training.replay import GraphReplay

WARM_UP_STEPS = 20
COMPILER = "inductor"
VARIANTS_PER_BLOCK = 8  # with and without modulation or gradients, and for a few numbers of tasks


class Tuning(StrEnum):
    """A way to take the same step sooner. training/probing.py finds those that work on a machine."""

    HALF = "bfloat16"
    FUSED = "fused first layer"
    COMPILED = "compiled blocks"
    POOLING = "compiled pooling"
    REPLAYED = "graph replay"


class TrainingStep:
    """Nothing in a step waits for the device; only `take_averages` does."""

    def __init__(
        self, method: Method, sampler: TaskSampler, tunings: Collection[Tuning] = (), ranks: Ranks = ALONE
    ) -> None:
        self.method, self.sampler, self.settings = method, sampler, method.settings
        self.device, self.tunings, self.ranks = sampler.device, tunings, ranks
        self.random = random_of(self.device)
        self.rate = torch.zeros((), device=self.device if self.device.type == "cuda" else "cpu")
        self.totals = torch.zeros(3, device=self.device)  # loss, accuracy, steps
        self.optimizers = choose("optimizer", self.settings.optimizer, OPTIMIZERS)(method, self.rate)
        self.run: Callable[[], None] = GraphReplay(self._run) if Tuning.REPLAYED in tunings else self._run
        if Tuning.COMPILED in tunings:
            _compile_blocks(method)
        self.tune_layers(tunings)

    def tune_layers(self, tunings: Collection[Tuning]) -> None:
        """This much can be done between steps."""
        for layer in self.method.modules():
            if isinstance(layer, MaxPool) and Tuning.POOLING in tunings:
                _allow_variants(VARIANTS_PER_BLOCK)
                layer.compile_kernels(COMPILER)
            if isinstance(layer, FirstLayer) and Tuning.FUSED in tunings:
                layer.is_fused = True

    def __call__(self, step: int) -> None:
        """`step` counts from 0."""
        share = min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / self.settings.steps) if self.settings.decay else 1
        drops = step // self.settings.drop_every if self.settings.drop_every else 0
        self.rate.fill_(self.settings.learning_rate * share * 0.1**drops)
        self.run()

    def take_averages(self) -> tuple[float, float]:
        """The mean loss and accuracy since the last call."""
        loss, accuracy, steps = self.totals.tolist()
        self.totals.zero_()
        return loss / steps, accuracy / steps

    def state_dict(self) -> dict[str, Any]:
        return {
            "method": self.method.state_dict(),
            "optimizers": [optimizer.state_dict()["state"] for optimizer in self.optimizers],
            "random": {self.device.type: self.random.get_rng_state()},
            "totals": self.totals,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.method.load_state_dict(state["method"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict({**optimizer.state_dict(), "state": saved})
            optimizer.param_groups[0]["lr"] = self.rate  # loading puts a copy in its place
        self.totals.copy_(state.get("totals", 0))
        if (random := state["random"].get(self.device.type)) is not None:
            self.random.set_rng_state(random)

    def _run(self) -> None:
        self.method.zero_grad()
        tasks = self.sampler.sample()
        with torch.autocast(self.device.type, torch.bfloat16, Tuning.HALF in self.tunings, cache_enabled=False):
            loss, accuracy = self.method(tasks, self.ranks.share)
        loss.backward()
        totals = torch.stack([loss.detach(), accuracy, torch.ones_like(accuracy)])
        self.ranks.average([totals, *(weight.grad for weight in self.method.parameters() if weight.grad is not None)])
        for optimizer in self.optimizers:
            optimizer.step()
        self.totals += totals


def _allow_variants(count: int) -> None:
    """Compiled code is shared by all the runs of a process, and so is dynamo's limit on its variants."""
    torch._dynamo.config.recompile_limit += count
    torch._dynamo.config.accumulated_recompile_limit += count


def _compile_blocks(method: Method) -> None:
    blocks = method.encoder.backbone.blocks
    _allow_variants(VARIANTS_PER_BLOCK * len(blocks))
    for block in blocks:
        block.compile(dynamic=False, fullgraph=True, backend=COMPILER)
