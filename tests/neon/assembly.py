"""Prints, as JSON, the innermost loops of common layers compiled for a processor of any family.

python tests/neon/assembly.py TRIPLE PROCESSOR FEATURES KERNELS
"""

import json
import re
import sys
from functools import partial

import numpy as np
from llvmlite import binding

import armnn_core as armnn
from armnn_core import layers
from armnn_neon.compiler import layout
from armnn_neon.runtime import target
from armnn_neon.runtime.images import Image
from armnn_neon.simd import tracing

# A label, and all up to a jump back to it, with no label in between.
LOOP = re.compile(r"^(\.LBB\w+):(?:(?!^\.LBB).)*?\s\1$", re.MULTILINE | re.DOTALL)

CONVOLUTION = layers.Convolution2d(padding=layers.SAME)
DEPTHWISE = layers.DepthwiseConvolution(padding=layers.SAME)
# The descriptor, and the shapes of the input and the weights.
PRODUCTS = {
    "pointwise": (CONVOLUTION, (1, 24, 24, 64), (192, 1, 1, 64)),
    "narrow pointwise": (CONVOLUTION, (1, 7, 7, 96), (24, 1, 1, 96)),
    "3x3": (CONVOLUTION, (1, 28, 28, 64), (64, 3, 3, 64)),
    "first layer": (CONVOLUTION, (1, 64, 64, 3), (32, 3, 3, 3)),
    "depthwise": (DEPTHWISE, (1, 28, 28, 96), (3, 3, 96)),
    "one row": (layers.FullyConnected(), (1, 256), (256, 256)),
}


def product(descriptor, input_shape, weights_shape, dtype):
    network, quantization = armnn.Network(), armnn.Quantization(0.5) if dtype == "int8" else None
    x = network.input("x", input_shape, dtype, quantization=quantization)
    values = np.full(weights_shape, 1.1).astype(dtype)  # Floats that need all their 32 bits.
    weights = network.constant(values, quantization=quantization)
    network.output("y", network.add(descriptor, x, weights))
    return network


def attention(queries):
    """9 heads that share 3, over 256 positions."""
    network, shapes = armnn.Network(), [(1, queries, 9, 64), *[(1, 256, 3, 64)] * 2]
    inputs = [network.input(name, shape, "float32") for name, shape in zip("qkv", shapes)]
    network.output("y", network.add(layers.Attention(0.125), *inputs))
    return network


def block_product(bits, rows):
    network, block = armnn.Network(), 32 if bits == 4 else 256
    shape = (256, 512 // block)
    weights = np.ones((*shape, block * bits // 8), np.uint8)
    operands = map(network.constant, (weights, np.ones(shape, np.float32), weights[..., 0]))
    layer = layers.BlockFullyConnected(bits, may_round=True)
    network.output("y", network.add(layer, network.input("x", (rows, 512)), *operands))
    return network


# A row is a function that makes a network. Its label starts with the type that is multiplied.
ROWS = {
    f"{dtype} {label}": partial(product, *row, dtype)
    for dtype in ("float32", "float16", "int8")
    for label, row in PRODUCTS.items()
} | {
    "int4 blocks": partial(block_product, 4, 96),
    "int4 blocks, one row": partial(block_product, 4, 1),
    "int4 blocks, eight rows": partial(block_product, 4, 8),
    "int8 blocks": partial(block_product, 8, 96),
    "int8 blocks, one row": partial(block_product, 8, 1),
}
ROWS["float32 attention"] = partial(attention, 256)
ROWS["float32 attention, one query"] = partial(attention, 1)


def compile_to_text(module, machine):
    """With the optimisation level and the passes that Numba uses for its own target."""
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    parsed = binding.parse_assembly(str(module))
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_assembly(parsed)


def main(triple, name, features, kernels):
    family = "arm" if triple.startswith("aarch64") else "x86"
    found = frozenset(re.findall(r"\+(\w+)", features))
    processor = target.Processor("linux", family, found, is_amd=name.startswith("znver"))
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(name, features, opt=3)
    machine.set_asm_verbosity(True)
    loops = {}

    def collect(variants, cores=1):
        for name, _, body in variants:
            if name not in ("run", "serve"):
                text = compile_to_text(tracing.trace(body, name), machine)
                list(loops.values())[-1].extend(match.group() for match in LOOP.finditer(text))
        return [Image(b"never run", ())] * len(variants)

    layout.images_of = collect
    for label, network in ROWS.items():
        is_half = label.startswith("float16")
        if is_half and not found >= target.HALF_ARITHMETIC:
            continue
        loops[label] = []
        with target.targeting(processor):
            armnn.load(
                network(),
                backends=["CpuAcc"],
                threads=1,
                precision="fp16" if is_half else "fp32",
                backend_options={"CpuAcc": {"kernels": kernels}},
            )
    json.dump(loops, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
