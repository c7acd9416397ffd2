"""The task generators besides the modulators, each against its definition."""

from dataclasses import replace

import pytest
import torch

from metamod_core.backbones.base import PIXEL_SPREAD
from metamod_core.backbones.norm import Norming
from metamod_core.errors import InputError
from metamod_core.tasks import ata, meta_maxup


def test_hidden_mlti_mixes_features_at_one_block(make):
    method, sampler = make(method="mlti-hidden", backbone="mlp", tasks=8)
    backbone, tasks = method.eval().encoder.backbone, method.generated(sampler.sample())
    assert (tasks.blend.weights > 0).sum(1).tolist() == [1] * 8
    assert tasks.blend.weights.any(0).all()
    found = tasks.feature_maps(backbone)[-1].unflatten(0, (8, -1))
    for task, (at_input, after_first) in enumerate(tasks.blend.weights):
        own, partners = (each[task].flatten(0, 1) for each in (tasks.inputs, tasks.blend.partners))
        hidden = backbone(own.lerp(partners, at_input)[None])[0].lerp(backbone(partners[None])[0], after_first)
        torch.testing.assert_close(found[task], backbone.blocks[1](hidden, Norming()))


def test_mlti_mixes_rows_after_the_first_block(make):
    method, sampler = make(method="mlti", backbone="mlp", tasks=8)
    assert method.generated(sampler.sample()).blend.weights.all(0).tolist() == [False, True]


def test_two_generators_that_mix_features_are_refused(make):
    method, sampler = make(method="metamix+mlti-hidden")
    with pytest.raises(InputError, match="Keep one"):
        method(sampler.sample())


def test_metamix_mixes_each_query_and_its_label_with_a_support_example(make):
    method, sampler = make(method="metamix", backbone="mlp", tasks=1)
    tasks = method.generated(sampler.sample())
    support, partners, share = tasks.inputs[0, :, 0], tasks.blend.partners[0], tasks.blend.weights.sum()
    assert method.adapts
    assert torch.equal(partners[:, 0], support)
    classes = (partners[:, :, None] == support).all(-1).float()
    torch.testing.assert_close(tasks.targets[0], (1 - share) * torch.eye(3)[:, None] + share * classes)


@pytest.mark.parametrize("backbone", ["conv4-32", "mlp"])
def test_meta_maxup_keeps_the_hardest_copy_of_each_task(backbone, make):
    method, sampler = make(method="meta-maxup", backbone=backbone, tasks=3)
    tasks = sampler.sample()

    def losses(some):
        return method.eval().learner(some, method.encoder)[0]

    torch.manual_seed(1)
    every = losses(meta_maxup.augmented(tasks.repeated(4), backbone != "mlp")).view(4, 3)
    torch.manual_seed(1)
    chosen = method.generated(tasks)
    torch.testing.assert_close(losses(chosen), every.amax(0))
    torch.testing.assert_close(chosen.targets.sum(-1), torch.ones(3, 3, 3))


def test_ata_climbs_the_loss(make):
    method, sampler = make(method="ata", backbone="mlp", tasks=1)
    tasks = sampler.sample()
    inputs, rate = tasks.inputs, method.eval().generators["ata"].step_size
    for _ in range(5):
        slope = torch.func.grad(lambda at: method.learner(replace(tasks, inputs=at), method.encoder)[0].sum())(inputs)
        inputs = inputs + rate * slope / slope.square().mean().sqrt()
    harder = method.generated(tasks)
    torch.testing.assert_close(harder.inputs, inputs)
    assert method.learner(harder, method.encoder)[0] > method.learner(tasks, method.encoder)[0]


def test_ata_moves_pixels_by_less_than_a_tenth_of_a_grey_level(make, monkeypatch):
    monkeypatch.setattr(ata, "_convolved", lambda images: images)
    method, sampler = make(method="ata")
    tasks = sampler.sample()
    moved = PIXEL_SPREAD * (method.generated(tasks).inputs - tasks.inputs)
    assert 0.01 < moved.square().mean().sqrt() < 0.1


def test_noise_is_as_large_as_a_modulator_and_learns_nothing(make):
    method, sampler = make(method="noise", strength=0.2, tasks=16, formulation="same-classes")
    modulation = method.generated(sampler.sample()).modulation
    assert (list(modulation), list(method.generators.parameters())) == ([0, 1, 2], [])
    assert modulation[0].square().mean().sqrt().item() == pytest.approx(0.2, rel=0.1)
