"""The inner loop, and each learner on it against a transcription of its equation."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from metamod_core.heads.adapted_network import AdaptedNetwork, episode_task
from metamod_core.heads.base import Support
from metamod_core.learners import LEARNERS
from metamod_core.learners.flows import InvertibleSylvesterFlow, SylvesterFlow
from metamod_core.learners.maml import Maml
from metamod_core.learners.meta_lstm import coded
from metamod_core.learners.minimax_maml import ENTROPY_WEIGHT, NORM_WEIGHT
from metamod_core.learners.task_network import HEAD
from metamod_core.methods.method import Method
from metamod_core.settings import Settings

GRADIENT_BASED = [name for name, learner in LEARNERS.items() if issubclass(learner, Maml)]
# These are defined with a gradient that is stopped somewhere, so theirs is not the loss's own.
STOP_GRADIENTS = {"l2f", "warp-maml", "sparse-maml", "gap", "meta-lstm"}
FIRST_WEIGHT = "blocks.0.transform.weight"


@pytest.fixture
def solved(make):
    """A method in float64 and without dropout, off its symmetric start, with some tasks and the first of them."""

    def build(name, **given):
        method, sampler = make(method=name, **{"backbone": "mlp", "shot": 2, "inner_steps": 2, **given})
        method.double().eval()
        with torch.no_grad():
            for weight in method.parameters():
                weight += 0.02 * torch.randn_like(weight)
        tasks = sampler.sample()
        tasks = replace(tasks, inputs=tasks.inputs.double(), shares=tasks.shares.double())
        inputs = torch.cat([half.flatten(0, 1) for half in tasks.inputs[0].split(2, 1)])
        task = method.learner.task(method.encoder, inputs, torch.eye(3).double().repeat_interleave(2, 0))
        return method, tasks, task

    return build


def support_gradients(task, weights):
    leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
    loss = F.cross_entropy(task.support_logits(leaves), task.targets)
    return dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))


def first_step(learner, task):
    """The initial latent, its support gradient, and how far the first step moves it."""
    start, after, *_ = learner.trajectory(task)
    gradients = support_gradients(task, learner.decode(start, task))
    return start, gradients, {name: after[name] - start[name] for name in start}


@pytest.mark.parametrize(
    ("name", "given"),
    [
        *((name, {}) for name in GRADIENT_BASED if name not in STOP_GRADIENTS),
        ("metancov-metasgd", {"backbone": "conv4-32", "learned_head": True}),
        ("metancov-maml", {"invertible": True}),
        ("maml", {"transductive": True}),
    ],
)
def test_meta_gradients_match_finite_differences(name, given, solved):
    method, tasks, _ = solved(name, tasks=1, **given)
    weights = list(method.parameters())
    direction = [torch.randn_like(weight) for weight in weights]
    gradients = torch.autograd.grad(method(tasks)[0], weights, materialize_grads=True)

    @torch.no_grad()
    def loss_at(distance):
        moved = copy.deepcopy(method)
        for weight, step in zip(moved.parameters(), direction, strict=True):
            weight += distance * step
        return moved(tasks)[0]

    slope = sum((gradient * step).sum() for gradient, step in zip(gradients, direction, strict=True))
    assert slope.item() == pytest.approx(((loss_at(1e-9) - loss_at(-1e-9)) / 2e-9).item(), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "given"),
    [*((name, {}) for name in GRADIENT_BASED), ("metancov-metasgd+mlti-hidden+noise", {"backbone": "conv4-32"})],
)
def test_a_batch_of_tasks_gives_what_each_gives_alone(name, given, solved):
    method, tasks, _ = solved(name, **given)
    if name == "meta-dropout":
        method.learner.train()  # its test-time noise is seeded, which is for one task at a time
        losses = method.learner(tasks, method.encoder, batched=True)[0]
        assert losses.isfinite().all()
        return
    tasks, results = method.generated(tasks), []
    for batched in (True, False):
        losses = method.learner(tasks, method.encoder, batched=batched)[0]
        results.append([losses, *torch.autograd.grad(losses.sum(), list(method.encoder.parameters()))])
    if name == "gap":  # with so few examples a gradient has a null space, whose basis is arbitrary
        results = [result[:1] for result in results]
    torch.testing.assert_close(*results, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("name", GRADIENT_BASED)
@pytest.mark.parametrize("n_way", [2, 7])
def test_a_query_scores_the_same_alone_in_a_batch_and_once_adapted(name, n_way, make, monkeypatch):
    method = make(method=name, backbone="mlp", inner_steps=2)[0].eval()
    examples = torch.randn(n_way, 4, 7)

    def logits(transductive, queries):
        learner, task = episode_task(method, examples[:, : 2 + queries], 2, transductive)
        weights = learner.adapted(task)
        return task.logits(weights, task.query_features(weights))[::queries]

    with torch.no_grad():
        together = logits(False, 2)
        torch.testing.assert_close(logits(False, 1), together, atol=1e-4, rtol=1e-3)
        assert not torch.allclose(logits(True, 2), together)
    labels = torch.arange(n_way).repeat_interleave(2).numpy()
    monkeypatch.setattr("metamod_core.heads.adapted_network.method_of", lambda _: method)
    encoder = SimpleNamespace(scoring=method.scoring)
    adapted = AdaptedNetwork(Support(encoder, None, labels, examples[:, :2].flatten(0, 1).numpy()))
    assert together.shape == (n_way, n_way)
    torch.testing.assert_close(adapted(examples[:, 2]), together, atol=1e-4, rtol=1e-3)


def test_maml_is_sgd_on_a_copy_of_the_network(solved):
    method, _, task = solved("maml", learned_head=True, inner_steps=3, inner_rate=0.1)
    layers = []
    for block in copy.deepcopy(method.encoder.backbone.blocks):
        layers.append((block.transform.weight, block.norm.scale, block.norm.shift))
    head, support = copy.deepcopy(method.learner.initial_head), task.inputs[:6]
    optimizer = torch.optim.SGD([*(weight for layer in layers for weight in layer), *head.parameters()], 0.1)
    for _ in range(3):
        features = support
        for weight, scale, shift in layers:
            features = features @ weight.T
            features = (scale * (features - features.mean(0)) / (features.var(0) + 1e-5).sqrt() + shift).relu()
        optimizer.zero_grad()
        F.cross_entropy(head(features - 0.4), task.targets).backward()
        optimizer.step()
    adapted = method.learner.adapted(task)
    torch.testing.assert_close([adapted[FIRST_WEIGHT], adapted[HEAD[0]]], [layers[0][0], head.weight])


def test_first_order_takes_the_query_gradient_at_the_adapted_weights(solved):
    method, tasks, task = solved("maml", first_order=True, tasks=1, class_weight=0)
    method(tasks)[0].backward()
    leaves = {name: weight.detach().requires_grad_() for name, weight in method.learner.adapted(task).items()}
    F.cross_entropy(task.logits(leaves, task.query_features(leaves)), task.targets).backward()
    torch.testing.assert_close(method.encoder.backbone.get_parameter(FIRST_WEIGHT).grad, leaves[FIRST_WEIGHT].grad)


def test_anil_moves_only_the_head_and_boil_only_the_body(solved):
    for name, moves_head in [("anil", True), ("boil", False)]:
        method, _, task = solved(name)
        initial, adapted = method.learner.initial_weights(task), method.learner.adapted(task)
        moved = {key for key, weight in adapted.items() if not torch.equal(weight, initial[key])}
        assert moved == {key for key in initial if (key in HEAD) == moves_head}


@pytest.mark.parametrize("name", ["metasgd", "meta-curvature", "sparse-maml", "gap"])
def test_preconditioned_steps(name, solved):
    method, _, task = solved(name, learned_head=True, backbone="conv4-32")
    learner, key = method.learner, "blocks.1.transform.0.weight"
    _, gradients, moved = first_step(learner, task)
    gradient = gradients[key]
    if name == "metasgd":
        expected = learner.log_rates[key].exp() * gradient
    elif name == "sparse-maml":
        assert 0 < (learner.scores[key] > 0).float().mean() < 1
        expected = (learner.scores[key] > 0) * gradient
    elif name == "gap":
        left, values, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
        expected = left @ torch.diag((2 * learner.factors[key]).exp().log1p() / 2 * values) @ right
    else:
        factors = [learner.factors[f"{key}.{axis}"] for axis in range(3)]
        expected = torch.einsum(
            "ao,bi,ck,oik->abc", *(each + torch.eye(len(each)) for each in factors), gradient.flatten(2)
        )
    torch.testing.assert_close(moved[key], -learner.options.inner_rate * expected.view_as(gradient))


@pytest.mark.parametrize(
    ("given", "is_plain"), [({}, True), ({"head_curvature": True}, False), ({"recipe": "paper"}, False)]
)
def test_meta_curvature_leaves_the_heads_step_plain_in_the_default_recipe(given, is_plain, solved):
    method, _, task = solved("meta-curvature", **given)
    _, gradients, moved = first_step(method.learner, task)
    assert torch.allclose(moved[HEAD[0]], -method.settings.inner_rate * gradients[HEAD[0]]) == is_plain


def test_a_meta_curvature_that_was_saved_without_the_setting_keeps_its_heads_factors():
    saved = Settings(method="meta-curvature", readout="pooled", way=5, inner_steps=3, inner_rate=0.05)
    assert Method(saved, 12).state_dict()["learner.factors.values.head/weight/1"].shape == (128, 128)


def test_metancov_descends_on_the_latent_under_its_prior(solved):
    method, _, task = solved("metancov-metasgd", learned_head=True)
    learner, flow = method.learner, method.learner.flow
    initial = learner.initial_weights(task)
    start = torch.cat([weight.flatten() for weight in initial.values()])
    rates = learner.options.inner_rate * torch.cat([learner.log_rates[name].flatten() for name in initial]).exp()

    def weights_at(latent):
        vector = start + latent + flow.outer.T @ (torch.sigmoid(flow.inner @ latent + flow.bias) - flow.bias.sigmoid())
        pieces = vector.split([weight.numel() for weight in initial.values()])
        return {name: piece.view_as(initial[name]) for name, piece in zip(initial, pieces, strict=True)}

    latent = torch.zeros_like(start, requires_grad=True)
    for _ in range(2):
        objective = F.cross_entropy(task.support_logits(weights_at(latent)), task.targets) + 0.005 * latent @ latent
        latent = latent - rates * torch.autograd.grad(objective, latent)[0]
    torch.testing.assert_close(learner.adapted(task), weights_at(latent))


@given(st.integers(0, 1000))
def test_only_the_free_flow_can_fold(seed):
    torch.manual_seed(seed)
    points, outer, bias = torch.randn(50, 4), 5 * torch.randn(3, 4), torch.zeros(3)

    def determinants(flow):
        return torch.func.vmap(torch.func.jacrev(flow))(points).det()

    assert (determinants(InvertibleSylvesterFlow(outer, 5 * torch.randn(3, 3), bias)) > 0).all()
    folding = SylvesterFlow(8 * torch.eye(4)[:1], -torch.eye(4)[:1], bias[:1])
    assert determinants(folding).min() < 0


def test_l2f_starts_from_attenuated_weights(solved):
    method, _, task = solved("l2f")
    initial = method.learner.initial_weights(task)
    factors = method.learner.attenuator(
        torch.stack([each.mean() for each in support_gradients(task, initial).values()])
    )
    expected = {name: factor * weight for factor, (name, weight) in zip(factors, initial.items(), strict=True)}
    torch.testing.assert_close(method.learner.start(task), expected)


def test_taml_adds_the_change_in_entropy(solved):
    method, tasks, task = solved("taml", tasks=1, class_weight=0)
    before, after = (
        task.logits(weights, task.query_features(weights))
        for weights in (method.learner.initial_weights(task), method.learner.adapted(task))
    )
    old, new = (torch.distributions.Categorical(logits=logits).entropy().mean() for logits in (before, after))
    torch.testing.assert_close(method(tasks)[0], F.cross_entropy(after, task.targets) + 0.1 * (new - old))


@pytest.mark.parametrize("training", [True, False])
def test_minimax_inverts_its_regulariser_in_the_inner_loop_of_training(training, solved):
    method, tasks, task = solved("minimax-maml", tasks=1, class_weight=0)
    learner = method.learner.train(training)

    def regularised(weights, logits, sign):
        entropy = torch.distributions.Categorical(logits=logits).entropy().mean()
        norm = sum(weight.square().sum() for weight in weights.values()) / 2
        return F.cross_entropy(logits, task.targets) + sign * (NORM_WEIGHT * norm - ENTROPY_WEIGHT * entropy)

    weights = learner.start(task)
    for _ in range(2):
        slopes = torch.func.grad(lambda at: regularised(at, task.support_logits(at), -training))(weights)
        weights = {name: weight - learner.options.inner_rate * slopes[name] for name, weight in weights.items()}
    torch.testing.assert_close(learner.adapted(task), weights)
    expected = regularised(weights, task.logits(weights, task.query_features(weights)), 1)
    torch.testing.assert_close(method(tasks)[0], expected)


def test_warps_learn_one_step_beyond_each_point_and_the_rest_as_in_maml(solved):
    method, tasks, task = solved("warp-maml", tasks=1, class_weight=0)
    learner, backbone = method.learner, method.encoder.backbone
    warp, first = backbone.blocks[0].after[1].weight, backbone.get_parameter(FIRST_WEIGHT)

    def query_loss(weights):
        return F.cross_entropy(task.logits(weights, task.query_features(weights)), task.targets)

    beyond = 0
    for point in list(learner.trajectory(task))[:-1]:
        leaves = {name: weight.detach().requires_grad_() for name, weight in point.items()}
        loss = F.cross_entropy(task.support_logits(leaves), task.targets)
        steps = zip(leaves.items(), torch.autograd.grad(loss, list(leaves.values()), create_graph=True), strict=True)
        beyond = (
            beyond + query_loss({name: each - learner.options.inner_rate * slope for (name, each), slope in steps}) / 2
        )
    expected = torch.autograd.grad(beyond, warp) + torch.autograd.grad(query_loss(learner.adapted(task)), first)
    torch.testing.assert_close(torch.autograd.grad(method(tasks)[0], [warp, first]), expected)


def test_meta_dropout_perturbs_only_the_support_set(solved):
    method, _, task = solved("meta-dropout", gate_offset=0.5)
    layer, rows = method.encoder.backbone.blocks[0].transform, task.inputs
    torch.testing.assert_close(layer(rows), layer.layer(rows) * F.softplus(0.5 + layer.twin(rows)))
    noise = torch.randn(len(rows), 64, generator=torch.Generator().manual_seed(3))
    noisy = torch.func.functional_call(layer, {"draw": torch.tensor([3])}, rows)
    torch.testing.assert_close(noisy, layer.layer(rows) * F.softplus(0.5 + layer.twin(rows) + noise))
    weights = method.learner.adapted(task)
    assert not any("twin" in name for name in weights)
    assert method.learner.inner_loss(weights, task, 0) != task.support_loss(task.support_logits(weights))


def test_metal_adds_two_learned_losses_and_reads_queries_only_if_transductive(solved):
    method, _, task = solved("metal", learned_head=True)
    learner, weights = method.learner, method.learner.start(task)
    other_queries = replace(task, inputs=torch.cat([task.inputs[:6], task.inputs[6:].square()]))
    for transductive in (False, True):
        losses = [
            learner.inner_loss(weights, replace(each, transductive=transductive), 1) for each in (task, other_queries)
        ]
        assert (losses[0] != losses[1]) == transductive
    logits, means = task.support_logits(weights), torch.stack([weight.mean() for weight in weights.values()])
    loss, entropy = F.cross_entropy(logits, task.targets), torch.distributions.Categorical(logits=logits).entropy()
    labelled = torch.stack([torch.cat([loss[None], means, *each]) for each in zip(logits, task.targets, strict=True)])
    unlabelled = torch.stack([torch.cat([means, row, -h[None]]) for row, h in zip(logits, entropy, strict=True)])
    for network, states in [(learner.labelled[1], labelled), (learner.unlabelled[1], unlabelled)]:
        nn.init.zeros_(network.gates)
        loss = loss + network.loss((states - states.mean()) / (states.std() + 1e-6)).mean()
    torch.testing.assert_close(learner.inner_loss(weights, task, 1), loss)


def test_the_lstm_gates_each_weight_and_its_gradient(solved):
    method, _, task = solved("meta-lstm", learned_head=True)
    learner = method.learner
    start, gradients, moved = first_step(learner, task)
    weight, gradient = start[FIRST_WEIGHT].flatten(), gradients[FIRST_WEIGHT].flatten()
    loss = F.cross_entropy(task.support_logits(start), task.targets)
    cell = nn.LSTMCell(4, 20).double()
    order = torch.arange(80).view(4, 20)[[0, 1, 3, 2]].flatten()  # torch puts the candidate third
    cell.weight_ih.data, cell.bias_ih.data = learner.cell.weight[order, :4], learner.cell.bias[order]
    nn.init.zeros_(cell.bias_hh)
    hidden = cell(torch.cat([coded(loss).expand(len(weight), 2), coded(gradient)], 1))[0]
    forget, rate = learner.gates(torch.cat([hidden, weight[:, None]], 1)).sigmoid().T
    torch.testing.assert_close(weight + moved[FIRST_WEIGHT].flatten(), forget * weight - rate * gradient)
    torch.testing.assert_close(coded(torch.tensor([-1.0, 1e-5])), torch.tensor([[0, -1], [-1, 0.2202647]]))


def test_r2d2_is_ridge_regression(make):
    learner = make(method="r2d2")[0].learner
    support, queries = torch.randn(3, 2, 5), torch.randn(3, 4, 5)
    rows, classes = F.pad(support.view(6, 5), (0, 1), value=1) / 6**0.5, torch.eye(3).repeat_interleave(2, 0) / 6**0.5
    weights = torch.linalg.solve(rows.T @ rows + learner.log_penalty.exp() * torch.eye(6), rows.T @ classes)
    expected = learner.log_scale.exp() * F.pad(queries, (0, 1), value=1) @ weights
    torch.testing.assert_close(learner.logits(support, queries), expected, atol=1e-4, rtol=1e-4)
