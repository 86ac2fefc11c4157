"""Export torchvision networks to ONNX, with seeded random weights and an open batch.

python benchmarks/export_models.py FOLDER [resnet50 vit_b_16 mobilenet_v2]

It needs torch, torchvision, onnx and onnxscript.
"""

import argparse
from pathlib import Path

import torch
import torchvision

NETWORKS = ("resnet50", "vit_b_16", "mobilenet_v2")


def random_network(name: str) -> torch.nn.Module:
    """A network whose activations have the scale that they have in a trained one."""
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, weights=None)
    norms = [module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():  # Biases, and ViT's head, start as zeros and would hide errors.
                parameter.normal_(std=0.02)
        for norm in norms:
            norm.momentum = 1.0  # The one batch below then sets the statistics.
        if norms:
            network.train()(torch.randn(4, 3, 224, 224))
    return network.eval()


def export(name: str, path: Path) -> None:
    torch.onnx.export(
        random_network(name),
        (torch.randn(2, 3, 224, 224),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        external_data=False,
        verbose=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Export torchvision networks to ONNX.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.networks:
        export(name, arguments.folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
