"""A method is a learner plus task generators, on any backbone."""

from pathlib import Path

from torch import Tensor, nn

from metamod_core.backbones.encoder import Encoder, load_weights
from metamod_core.errors import InputError, choose
from metamod_core.learners import LEARNERS
from metamod_core.learners.base import LearnerOptions
from metamod_core.models.folder import WEIGHTS, ModelConfig
from metamod_core.tasks.batch import Tasks
from metamod_core.tasks.modulation import ModulationOptions, Modulator
from metamod_core.tasks.registry import GENERATORS
from metamod_core.training.settings import Settings

METHODS = {
    **{name: learner.description for name, learner in LEARNERS.items()},
    **{name: entry.description for name, entry in GENERATORS.items()},
}


class Method(nn.Module):
    """`settings.method` joins names with "+", as in "mlti+hvtm". The learner is ProtoNet unless one is named."""

    def __init__(self, settings: Settings, n_classes: int) -> None:
        super().__init__()
        names = settings.method.split("+")
        for name in names:
            choose("method", name, METHODS)
        self.settings = settings
        self.encoder = Encoder(settings.backbone, settings.readout)
        learner = LEARNERS[next((name for name in names if name in LEARNERS), "protonet")]
        self.learner = learner(self.encoder, LearnerOptions(n_classes, settings.class_weight, settings.take_turns))
        options = ModulationOptions(settings.layers, settings.strength, settings.kl_weight)
        channels = self.encoder.backbone.channels
        self.generators = nn.ModuleDict(
            {name: GENERATORS[name].build(channels, options) for name in names if name in GENERATORS}
        )
        if len(self.modulators) > 1:
            raise InputError(f"The method {settings.method} has more than one modulator. Keep one.")

    @classmethod
    def load(cls, folder: Path) -> "Method":
        config = ModelConfig.read(folder)
        method = cls(Settings(**config.training), len(config.classes["train"]))
        load_weights(method, folder / WEIGHTS)
        return method.eval().requires_grad_(False)

    @property
    def modulators(self) -> list[Modulator]:
        return [generator for generator in self.generators.values() if isinstance(generator, Modulator)]

    def forward(self, tasks: Tasks) -> tuple[Tensor, Tensor]:
        """Equations 19-21: loss on the generated tasks + β · KL + λ · loss on the original tasks.

        Also returns the accuracy on the generated tasks.
        """
        if not self.generators:
            return self.learner(tasks, self.encoder)
        generated = tasks.repeated(self.settings.samples)
        for generator in self.generators.values():
            generated = generator(generated, self.encoder.backbone)
        loss, accuracy = self.learner(generated, self.encoder)
        if self.settings.original_weight:
            loss = loss + self.settings.original_weight * self.learner(tasks, self.encoder)[0]
        return loss + generated.penalty, accuracy
