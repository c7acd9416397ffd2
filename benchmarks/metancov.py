"""What MetaNCoV's flow and its authors' protocol each give the shipped models: `python -m benchmarks.metancov`."""

import numpy as np

from benchmarks.report import print_table
from metamod_core.data.episodes import EpisodeShape, sample_episodes
from metamod_core.data.opening import open_dataset
from metamod_core.encoders.folder import shipped_models
from metamod_core.methods.method import Method
from metamod_core.training import devices
from metamod_core.training.evaluation import Accuracy
from metamod_core.training.measuring import measure
from metamod_core.training.store import store

EPISODES = 1000


def models() -> dict[str, Method]:
    names = {"MAML": "conv4-maml", "MetaSGD + MetaNCoV": "conv4-metancov", "The same, flow off": "conv4-metancov"}
    loaded = {row: Method.load(shipped_models()[name]).to(devices.pick_device(None)) for row, name in names.items()}
    loaded["The same, flow off"].get_parameter("learner.flow.outer").zero_()  # which leaves f(z) = z
    return loaded


def compare() -> None:
    test = open_dataset("mini-imagenet-s").parts["test"].sample(200)
    episodes = {1: sample_episodes(test, EpisodeShape(5, 1, 1), EPISODES, seed=0)}
    scores: dict[str, list[np.ndarray]] = {}
    for row, method in models().items():
        stored = store(method.encoder, test.sources)
        scores[row] = [measure(method, stored, episodes, transductive)[0] for transductive in (False, True)]
    with_flow = scores["MetaSGD + MetaNCoV"][0]
    print_table(
        "Model",
        {
            row: {
                "Each query alone": str(Accuracy.of(alone)),
                "Behind MetaNCoV by": str(Accuracy.of(with_flow - alone)),
                "The authors' protocol adds": str(Accuracy.of(together - alone)),
            }
            for row, (alone, together) in scores.items()
        },
    )


if __name__ == "__main__":
    compare()
