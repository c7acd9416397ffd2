"""The tuned paths, and what a run does when one fails."""

import gc
import json
import weakref
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock

import pytest
import torch

from metamod_core.training import devices, probing, selftest, step
from metamod_core.training.probing import probes, working_tunings
from metamod_core.training.replay import EAGER_CALLS, GraphReplay
from metamod_core.training.step import Tuning


@pytest.fixture
def offer(monkeypatch):
    """Have just these tunings tried, whatever the machine."""
    return lambda *tunings: monkeypatch.setitem(probing.OFFERED, "cpu", {each: lambda *_: {} for each in tunings})


@pytest.mark.parametrize("name", ["protonet", "hvtm", "r2d2"])
def test_half_precision_agrees_and_probing_leaves_the_run_as_it_was(name, make, offer):
    offer(Tuning.HALF)
    method, sampler = make(method=name)
    weights, random = {key: each.clone() for key, each in method.state_dict().items()}, torch.get_rng_state()
    [probe] = probes(method, sampler)
    assert probe.ok, probe.finding
    assert not probe.finding.endswith(" 0.0%")
    assert torch.equal(torch.get_rng_state(), random)
    torch.testing.assert_close(method.state_dict(), weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("has_bfloat16", "given", "expected"),
    [
        (True, {}, [Tuning.HALF]),
        (False, {}, []),
        (True, {"tuned": False}, []),
        (True, {"method": "maml"}, []),
        (True, {"backbone": "mlp"}, []),
    ],
)
def test_a_cpu_uses_half_precision_only_where_it_suits(has_bfloat16, given, expected, make, monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: has_bfloat16)
    assert working_tunings(*make(**given)) == expected


def test_many_runs_in_one_process_all_compile_and_agree(make, offer, monkeypatch):
    """Each run's variants fit within the limit. Those of three runs would not."""
    offer(Tuning.COMPILED)
    monkeypatch.setattr(step, "COMPILER", "eager")
    monkeypatch.setattr(step, "VARIANTS_PER_BLOCK", 1)
    torch.compiler.reset()
    with torch._dynamo.config.patch(recompile_limit=1, accumulated_recompile_limit=1):
        for way in (2, 3, 4):
            [probe] = probes(*make(method="protonet", way=way, tasks=1))
            assert probe.ok, probe.finding


def test_modulated_blocks_compile_whole(make, offer, monkeypatch):
    offer(Tuning.COMPILED)
    monkeypatch.setattr(step, "COMPILER", "eager")
    [probe] = probes(*make(method="hvtm", original_weight=0.5))
    assert probe.ok, probe.finding


def test_with_no_compiler_a_run_goes_on_and_says_why(offer, tmp_path, monkeypatch, metamod):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler. Please specify via CC environment variable.")

    offer(Tuning.HALF, Tuning.COMPILED)
    monkeypatch.setattr(step, "COMPILER", no_compiler)
    monkeypatch.setattr("metamod_core.training.loop.Run.finish", lambda _: None)
    status, _, err = metamod("train", "--steps=2", "--way=2", "--readout=flat", "--device=cpu", "--out", tmp_path)
    assert status == 0
    assert "Steps use bfloat16. No compiled blocks: Failed to find C compiler" in err
    assert f"Device: {devices.describe(torch.device('cpu'))}" in err


def test_a_path_that_gives_other_gradients_is_left_out_and_fails_the_selftest(make, offer, monkeypatch, metamod):
    def miscompile(method):
        for weight in method.encoder.parameters():
            weight.register_hook(torch.neg)

    offer(Tuning.COMPILED)
    monkeypatch.setattr(selftest, "FAMILIES", ["protonet"])
    monkeypatch.setattr(selftest, "_milliseconds", lambda *_: 1.0)
    monkeypatch.setattr(step, "_compile_blocks", miscompile)
    assert working_tunings(*make()) == []
    status, out, _ = metamod("selftest", "--device=cpu", "--format=json")
    assert status == 1
    assert [(row["name"].split(",")[0], row["ok"]) for row in json.loads(out)] == [
        ("protonet", True),
        ("protonet", False),
        ("ONNX Runtime", True),
    ]


def test_timing_one_path_does_not_fail_the_next_in_the_selftest(offer, monkeypatch):
    offer(Tuning.FUSED, Tuning.COMPILED)
    monkeypatch.setattr(selftest, "FAMILIES", ["protonet"])
    monkeypatch.setattr(selftest, "SECONDS_PER_TIMING", 0.0)
    monkeypatch.setattr(step, "_compile_blocks", lambda _: None)
    assert [check.ok for check in selftest.checks(torch.device("cpu"))][:3] == [True, True, True]


@pytest.fixture
def cuda_events(monkeypatch):
    """Stands in for CUDA's graphs, and lists what is asked of them."""
    events = []

    @contextmanager
    def recording(*_, **__):
        events.append("record")
        yield

    for name, stand_in in {
        "CUDAGraph": lambda: Mock(replay=lambda: events.append("replay")),
        "graph": recording,
        "Stream": Mock,
        "current_stream": Mock,
        "default_stream": Mock,
        "stream": lambda _: nullcontext(),
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda mode: mode and events.append("forbid waiting"),
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    return events


def test_a_step_is_warmed_up_then_recorded_once_and_done_once_a_call(cuda_events):
    replay = GraphReplay(lambda: cuda_events.append("work"))
    for _ in range(EAGER_CALLS + 2):
        replay()
    assert cuda_events == ["work", "work", "forbid waiting", "work", "record", "work", "replay", "replay"]


def test_an_earlier_run_s_graph_is_freed_before_the_recording_starts(cuda_events, make):
    later = GraphReplay(gc.collect)
    for _ in range(EAGER_CALLS):
        later()
    earlier = step.TrainingStep(*make(backbone="mlp"), [Tuning.REPLAYED])
    weakref.finalize(earlier.run.graph, cuda_events.append, "freed")
    del earlier
    later()
    assert cuda_events[-3:] == ["freed", "record", "replay"]
