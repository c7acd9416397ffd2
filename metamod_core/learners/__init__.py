"""Learners: how a task's support set classifies its queries, and the loss that follows."""

from metamod_core.learners.base import Learner
from metamod_core.learners.protonet import ProtoNet

LEARNERS: dict[str, type[Learner]] = {"protonet": ProtoNet}
