"""Architectures of torchvision, timm and transformers: few blocks, and random weights."""

from collections.abc import Callable
from typing import NamedTuple

import timm
import torch
import transformers
from torch.export import Dim
from torchvision import models
from torchvision.models import detection, resnet, segmentation

OPEN = Dim.AUTO
BATCH, PICTURE, TEXT = {0: OPEN}, {0: OPEN, 2: OPEN, 3: OPEN}, {0: OPEN, 1: OPEN}


class Case(NamedTuple):
    build: Callable
    inputs: Callable
    """From one of `shapes` to the arguments of `forward`."""
    shapes: list
    dynamic: tuple

    def module(self):
        """With statistics, gains and offsets that are not their neutral first values."""
        module = self.build().eval()
        for name, x in module.state_dict().items():
            if x.is_floating_point() and x.numel() > 1 and x.min() == x.max():
                is_gain = x.max() > 0 or name.endswith("weight")
                x.uniform_(*((0.5, 1.5) if is_gain else (-0.1, 0.1)))
        return module


def _pictures(build, *shapes):
    shapes = shapes or [(2, 64, 96), (3, 96, 128), (1, 128, 64)]
    dynamic = BATCH if len({shape[1:] for shape in shapes}) == 1 else PICTURE
    return Case(build, lambda n, *size: (torch.randn(n, 3, *size),), shapes, (dynamic,))


def _batches(build, size=32):
    """For a model that takes pictures of one size only."""
    return _pictures(build, *((batch, size, size) for batch in (2, 5, 1)))


def _timm(name, **options):
    return lambda: timm.create_model(name, num_classes=10, **options)


def _resnet(block=resnet.BasicBlock, **options):
    return resnet.ResNet(block, [1, 1, 1, 1], num_classes=10, **options)


class Detector(torch.nn.Module):
    """RetinaNet's backbone, feature pyramid and head."""

    def __init__(self):
        super().__init__()
        layers = {f"layer{n}": str(n) for n in (2, 3, 4)}
        self.backbone = detection.backbone_utils.BackboneWithFPN(
            _resnet(), layers, [128, 256, 512], 32
        )
        self.head = detection.retinanet.RetinaNetHead(32, 3, 5)

    def forward(self, pictures):
        return self.head(list(self.backbone(pictures).values()))


def _deeplab():
    backbone = models._utils.IntermediateLayerGetter(_resnet(), {"layer2": "out"})
    return segmentation.DeepLabV3(backbone, segmentation.deeplabv3.DeepLabHead(128, 5, (2, 4)))


class Wrapped(torch.nn.Module):
    """The first output of a model of transformers, for inputs with these `names`."""

    def __init__(self, model, *names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs)))[0]


class Decoder(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, past):
        cache = transformers.DynamicCache()
        for index, (keys, values) in enumerate(past):
            cache.update(keys, values, index)
        logits = self.model(input_ids, attention_mask=attention_mask, past_key_values=cache).logits
        return {"logits": logits, "present": [(x.keys, x.values) for x in cache.layers]}


_SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_WORDS = {**_SMALL, "vocab_size": 100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def _model(name, **options):
    kind = getattr(transformers, name)
    return kind(kind.config_class(**options))


def _tokens(batch, length, past=0):
    """The last sequence is padded: an encoder's at its end, and a decoder's at its start."""
    mask = torch.ones(batch, past + length, dtype=torch.int64)
    mask[-1, slice(0, 2) if past else slice(-2, None)] = 0
    return torch.randint(3, 100, (batch, length)), mask


def _encoder(name, **options):
    def build():
        return Wrapped(_model(name, **options), "input_ids", "attention_mask")

    return Case(build, _tokens, [(2, 9), (3, 20), (1, 5)], ((TEXT, TEXT),))


def _decoder(name, key_heads=4, **options):
    def inputs(batch, length, past):
        cache = [tuple(torch.randn(2, batch, key_heads, past, 16).unbind()) for _ in range(2)]
        return *_tokens(batch, length, past), [(k.clone(), v.clone()) for k, v in cache]

    dynamic = TEXT, TEXT, [({0: OPEN, 2: OPEN},) * 2] * 2
    shapes = [(2, 5, 7), (3, 9, 20), (1, 1, 12)]
    return Case(lambda: Decoder(_model(name, **_WORDS, **options)), inputs, shapes, dynamic)


def _seeing(name, *shapes, **options):
    case = _pictures(lambda: Wrapped(_model(name, **options), "pixel_values"), *shapes)
    return case._replace(dynamic=(case.dynamic,))


_WIDE = {"intermediate_size": 96}
_LLAMA = {"key_heads": 2, "num_key_value_heads": 2, "head_dim": 16, **_WIDE}
_MOBILE = [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 1, 2]]
_BLOCKS = [models.convnext.CNBlockConfig(16, 32, 1), models.convnext.CNBlockConfig(32, None, 1)]
_TINY = {"img_size": 32, "patch_size": 8, "embed_dim": 48}

CASES = {
    "resnet": _pictures(_resnet),
    "resnext": _pictures(lambda: _resnet(resnet.Bottleneck, groups=8, width_per_group=2)),
    "mobilenet_v2": _pictures(lambda: models.MobileNetV2(10, inverted_residual_setting=_MOBILE)),
    "densenet": _pictures(lambda: models.DenseNet(8, (2, 2), 16, num_classes=10)),
    "squeezenet": _pictures(models.squeezenet1_1),
    "shufflenet": _pictures(lambda: models.ShuffleNetV2([2, 1, 1], [8, 16, 32, 64, 64], 10)),
    "convnext": _pictures(lambda: models.ConvNeXt(_BLOCKS, num_classes=10)),
    "vit": _batches(lambda: models.VisionTransformer(32, 8, 2, 4, 64, 96, num_classes=10)),
    "swin": _batches(lambda: models.SwinTransformer([4, 4], 16, [2, 1], [2, 4], [4, 4])),
    "retinanet": _pictures(Detector, (2, 96, 128), (3, 128, 160), (1, 160, 96)),
    "deeplabv3": _pictures(_deeplab),
    "efficientnet": _pictures(_timm("test_efficientnet")),
    "efficientnet_gn": _pictures(_timm("test_efficientnet_gn")),
    "nfnet": _pictures(_timm("test_nfnet")),
    "poolformer": _pictures(lambda: timm.models.MetaFormer(3, 10, depths=(1, 1), dims=(16, 32))),
    "mixer": _batches(lambda: timm.models.MlpMixer(10, num_blocks=2, **_TINY)),
    "eva": _batches(_timm("eva02_tiny_patch14_224", depth=2, **_TINY)),
    "bert": _encoder("BertModel", **_WORDS, **_WIDE),
    "roberta": _encoder("RobertaModel", **_WORDS, **_WIDE),
    "mpnet": _encoder("MPNetModel", **_WORDS, **_WIDE),
    "modernbert": _encoder("ModernBertModel", **_WORDS, **_WIDE, local_attention=8),
    "t5": _encoder("T5EncoderModel", **_WORDS, d_ff=96, d_kv=16),
    "clip": _encoder("CLIPTextModel", **_WORDS, **_WIDE),
    "dinov2": _seeing("Dinov2Model", **_SMALL, image_size=48, patch_size=16),
    "segformer": _seeing(
        "SegformerForSemanticSegmentation",
        num_encoder_blocks=2,
        depths=[1, 1],
        hidden_sizes=[16, 32],
    ),
    "wav2vec2": Case(
        lambda: Wrapped(
            _model("Wav2Vec2Model", **_SMALL, **_WIDE, conv_dim=[16] * 7), "input_values"
        ),
        lambda *shape: (torch.randn(shape),),
        [(2, 4000), (3, 6100), (1, 2500)],
        ((TEXT,),),
    ),
    "whisper": Case(
        lambda: Wrapped(
            _model(
                "WhisperModel",
                **_WORDS,
                decoder_layers=1,
                decoder_attention_heads=4,
                max_source_positions=20,
            ).encoder,
            "input_features",
        ),
        lambda batch: (torch.randn(batch, 80, 40),),
        [(2,), (3,), (1,)],
        ((BATCH,),),
    ),
    "gpt2": _decoder("GPT2LMHeadModel"),
    "llama": _decoder("LlamaForCausalLM", **_LLAMA),
    "qwen3": _decoder("Qwen3ForCausalLM", **_LLAMA),
    "phi": _decoder("PhiForCausalLM", **_WIDE),
}
