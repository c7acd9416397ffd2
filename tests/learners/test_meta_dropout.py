"""Meta-Dropout's gates leave a signal to learn from, and don't amplify outliers."""

import pytest
import torch
from torch.nn import functional as F

from metamod_core.learners.meta_dropout import Perturbed
from metamod_core.methods.recipes import RECIPES
from metamod_core.settings import Settings


@pytest.fixture(params=RECIPES)
def layers(request, make):
    method, _ = make(method="meta-dropout", recipe=request.param)
    return [layer for layer in method.modules() if isinstance(layer, Perturbed)]


def test_the_first_noise_leaves_most_of_a_layers_output(layers):
    for layer in layers:
        maps = torch.randn(4, layer.layer.in_channels, 8, 8)
        noisy = torch.func.functional_call(layer, {"draw": torch.tensor([0])}, maps)
        assert F.cosine_similarity(noisy.flatten(), layer(maps).flatten(), dim=0) > 0.98


def test_a_grown_twin_does_not_square_its_input(layers):
    for layer in layers:
        layer.twin.reset_parameters()
        maps = torch.randn(4, layer.layer.in_channels, 8, 8)
        assert layer(4 * maps).norm() / layer(maps).norm() < 4.5


def test_a_model_that_was_saved_without_these_settings_keeps_its_noise():
    saved = Settings(method="meta-dropout")
    assert (saved.gate_offset, saved.noise_draws) == (0, 8)


@pytest.mark.parametrize(("training", "passes"), [(True, 1), (False, 3)])
def test_only_testing_takes_several_draws(make, training, passes):
    method, _ = make(method="meta-dropout", backbone="mlp", noise_draws=3)
    learner, calls = method.train(training).learner, []
    method.encoder.backbone.register_forward_hook(lambda *_: calls.append(1))
    task = learner.task(method.encoder, torch.randn(3, 7), torch.eye(3))
    learner.inner_loss(learner.start(task), task, 0)
    assert len(calls) == passes
