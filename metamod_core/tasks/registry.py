"""The task generators, by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from metamod_core.tasks.batch import TaskGenerator
from metamod_core.tasks.mlti import Mlti
from metamod_core.tasks.modulation import Hvtm, ModulationOptions, Mtm, Vtm


@dataclass(frozen=True)
class GeneratorEntry:
    description: str
    build: Callable[[Sequence[int], ModulationOptions], TaskGenerator]  # given each block's channel count


GENERATORS = {
    "mlti": GeneratorEntry("New classes cut and pasted from pairs (Yao et al. 2022)", lambda *_: Mlti()),
    "mtm": GeneratorEntry("Meta task modulation (Sun et al. 2023)", Mtm),
    "vtm": GeneratorEntry("Variational task modulation (Sun et al. 2023)", Vtm),
    "hvtm": GeneratorEntry("Hierarchical variational task modulation (Sun et al. 2023)", Hvtm),
}
