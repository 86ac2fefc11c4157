"""The float16 kernel of compute capability 9.0. Other devices emulate its instructions."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from armnn_cl.compiler import source
from armnn_cl.compiler.products import convolution, warp_groups
from armnn_cl.compiler.products.problem import Geometry
from armnn_cl.compiler.traits import traits_of
from armnn_cl.options import Options
from armnn_cl.runtime.device import DeviceClass, open_device
from armnn_core import layers
from tests.cl.products import Products, as_class, launches

slow = pytest.mark.slow
SMALL = warp_groups.WarpGroups(64, 96, 3)


@pytest.fixture
def check(monkeypatch):
    """Compares results with CpuRef's, with one tile for all products. Gives the kernels' names."""
    device, read = open_device(), source._kernel_file
    traits = traits_of(device, Options())
    if not traits.warp_groups:
        emulation = Path(__file__).with_name("warp_group_instructions.cl")
        monkeypatch.setattr(
            source,
            "_kernel_file",
            lambda x: emulation.read_text() if x == emulation.stem else read(x),
        )
        traits = replace(as_class(traits, DeviceClass.DISCRETE), warp_groups=True)

    def check(tile, net, *results):
        monkeypatch.setattr(warp_groups, "ranked", lambda problems, traits: [tile])
        monkeypatch.setattr(convolution, "dense_variants", lambda problem, traits: [tile])
        return [launch.kernel for launch in launches(net.check(device, traits, *results))]

    return check


def test_the_choice_of_tiles_follows_the_size():
    traits = as_class(traits_of(open_device(), Options()), DeviceClass.DISCRETE)

    def best(rows, depth, columns):
        problem = SimpleNamespace(geometry=Geometry(rows, depth, columns))
        tile = warp_groups.ranked([problem], traits)[0]
        return tile.rows, tile.columns

    assert best(8192, 768, 3072) == (128, 128)
    assert best(100_352, 576, 64) == (128, 64)
    assert best(128, 3072, 768) == (64, 32)


def test_a_padded_convolution_with_a_residual(check):
    net = Products("float16")
    x = net.variable((2, 7, 6, 40))
    y = net.add(layers.Addition(), net.convolution(x, 40, (3, 3), padding=layers.SAME), x)
    assert check(SMALL, net, y) == ["multiply_warp_groups"]


@slow
@pytest.mark.parametrize("tile", warp_groups.TILES, ids=repr)
def test_whole_and_partial_tiles_over_more_steps_than_stages(check, tile):
    net = Products("float16")
    y = net.convolution(net.variable((1, 10, 13, 584)), 136)
    assert check(tile, net, y) == ["multiply_warp_groups"]


@slow
def test_each_way_to_load_a_window(check):
    net = Products("float16")
    results = [
        net.convolution(
            net.variable((2, 19, 18, 3)), 10, (7, 7), strides=(2, 2), padding=layers.SAME
        ),
        net.convolution(net.variable((1, 17, 16, 64)), 264),
        net.convolution(net.variable((1, 5, 5, 168)), 12, strides=(2, 1)),
        net.convolution(net.variable((1, 7, 9, 6)), 16, (2, 3), dilations=(3, 2)),
        net.convolution(net.variable((1, 6, 5, 72)), 136, (3, 3), padding=((2, 0), (1, 3))),
    ]
    assert set(check(SMALL, net, *results)) == {"multiply_warp_groups"}


@slow
@pytest.mark.parametrize("widths", [(40, 136, 64), (44, 300, 12)])
def test_products_of_one_input_share_a_launch(check, widths):
    net = Products("float16")
    x = net.variable((130, 200))
    results = [net.product(layers.FullyConnected(), x, (width, 200)) for width in widths]
    assert check(warp_groups.TILES[0], net, *results) == ["multiply_warp_groups"]
