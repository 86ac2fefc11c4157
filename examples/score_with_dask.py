"""Scores a folder of .npy inputs on a Dask cluster. Each worker loads the model once.

    python examples/score_with_dask.py MODEL FOLDER [--scheduler ADDRESS]

Without a scheduler, two workers start on this machine. Needs dask[distributed].
"""

import argparse
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster, WorkerPlugin, get_worker

import armnn_core as armnn


class ModelPlugin(WorkerPlugin):
    """Goes to every worker, also to those that join later. Unpickling its Model loads it there."""

    name = "armnn-model"

    def __init__(self, model):
        self.model = model

    def teardown(self, worker):
        self.model.close()


def best_class(array):
    model = get_worker().plugins[ModelPlugin.name].model
    return int(next(iter(model.run(array).values())).argmax())


def score(client, model, folder):
    """The best class for each file. The arrays travel, so workers need not see the folder."""
    client.register_plugin(ModelPlugin(model))
    futures = {
        file.name: client.submit(best_class, np.load(file)) for file in sorted(folder.glob("*.npy"))
    }
    return client.gather(futures)


def local_cluster():
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scheduler")
    arguments = parser.parse_args()
    model = armnn.load(arguments.model, threads=1)  # Dask gives each core its own task.
    with Client(arguments.scheduler or local_cluster()) as client:
        for name, label in score(client, model, arguments.folder).items():
            print(name, label)


if __name__ == "__main__":
    main()
