"""Writes the tiny .pt2 files that the default tests read, with PyTorch's results for some calls.

python -m tests.pytorch.make_files
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional
from torch.utils._pytree import tree_leaves

FILES = Path(__file__).parent / "files"


class Pictures(nn.Module):
    """In-place operators, a view that is written to, and open sizes."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(inplace=True)
        )
        self.stem[1].running_var.uniform_(0.5, 2)
        self.head = nn.Linear(8, 4)

    def forward(self, picture):
        features = self.stem(picture)
        features[:, :2] *= 0.5
        mask = functional.interpolate(features[:, :1], picture.shape[2:], mode="bicubic")
        return self.head(functional.adaptive_avg_pool2d(features, 1).flatten(1)), mask


class Decoder(nn.Module):
    """Nested inputs and outputs, attention with a cache, and weights of 16 bits."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 16, dtype=torch.float16)
        self.weights = nn.Parameter(torch.randn(48, 16).bfloat16() / 4)
        self.norm = nn.RMSNorm(16)

    def forward(self, tokens, past):
        x = self.norm(self.embedding(tokens).float())
        heads = functional.linear(x, self.weights.float()).unflatten(-1, (6, 8)).transpose(1, 2)
        queries, *new = heads.chunk(3, 1)
        keys, values = (torch.cat(pair, 2) for pair in zip(past.values(), new))
        positions = torch.arange(past["keys"].shape[2], keys.shape[2])
        visible = torch.arange(keys.shape[2]) <= positions[:, None]
        y = functional.scaled_dot_product_attention(queries, keys, values, visible)
        return {"hidden": y.transpose(1, 2).flatten(2), "present": {"keys": keys, "values": values}}


class Meter(nn.Module):
    """A buffer that is updated, a branch, and a size from data."""

    def __init__(self):
        super().__init__()
        self.register_buffer("totals", torch.ones(2, 3))

    def forward(self, x):
        with torch.no_grad():
            self.totals[1] += x
        y = torch.cond(self.totals.sum() > 10, torch.sin, lambda x: x * 2, (self.totals[1] + 1,))
        return y, x[x > 1]


class Unknown(nn.Module):
    def forward(self, x):
        return torch.lgamma(x) + torch.special.i0(x)


def _decoder_inputs(batch, length, past):
    cache = {name: torch.randn(batch, 2, past, 8) for name in ("keys", "values")}
    return torch.randint(20, (batch, length)), cache


def write(name, module, calls, dynamic_shapes=None):
    program = torch.export.export(module.eval(), calls[0], dynamic_shapes=dynamic_shapes)
    program.example_inputs = None
    torch.export.save(program, path := FILES / f"{name}.pt2", extra_files={"about": name})
    _shrink(path)
    arrays = {}
    for number, inputs in enumerate(calls):
        for kind, tensors in ("input", inputs), ("output", module(*inputs)):
            for position, x in enumerate(tree_leaves(tensors)):
                arrays[f"{number}/{kind}/{position}"] = x.detach().numpy()
    np.savez_compressed(FILES / f"{name}.npz", **arrays)


def _shrink(path):
    """Each node has a stack trace, with the paths of the machine that made the file."""

    def without_traces(record):
        return record | {"metadata": {}} if "target" in record else record

    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            if name.endswith("model.json"):
                data = json.dumps(json.loads(data, object_hook=without_traces))
            archive.writestr(name, data)


def main():
    torch.manual_seed(0)
    FILES.mkdir(exist_ok=True)
    batch, past = Dim("batch"), Dim("past", max=64)
    pictures = [(torch.randn(shape),) for shape in [(2, 3, 8, 12), (1, 3, 16, 7)]]
    write("pictures", Pictures(), pictures, [{0: batch, 2: 2 * Dim("half", min=3), 3: Dim.AUTO}])
    cache = dict.fromkeys(["keys", "values"], {0: batch, 2: past})  # noqa: RUF024
    calls = [_decoder_inputs(2, 3, 4), _decoder_inputs(1, 1, 7)]
    write("decoder", Decoder(), calls, [{0: batch, 1: Dim.AUTO}, cache])
    write("meter", Meter(), [(torch.tensor([0.5, 2, x]),) for x in (0, 3, -9)])
    write("unknown", Unknown(), [(torch.rand(2, 3),)], [{0: batch}])


if __name__ == "__main__":
    main()
