"""BOIL (Oh, Yoo, Kim and Yun, ICLR 2021): MAML whose inner loop adapts the body alone."""

from metamod_core.learners.maml import LEARNED_HEAD, Maml, defaults_with
from metamod_core.learners.task_network import HEAD

ONE_LONG_STEP = {"inner_steps": 1, "inner_rate": 0.5, "learned_head": True}


class Boil(Maml):
    description = "MAML that adapts only the body (Oh et al. 2021)"
    defaults = defaults_with(LEARNED_HEAD, ONE_LONG_STEP)
    needs_learned_head = True

    def adapts(self, name: str) -> bool:
        return name not in HEAD
