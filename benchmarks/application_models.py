"""The models of the applications that carry none: downloaded, or exported once into build/."""

from pathlib import Path

from huggingface_hub import hf_hub_download

EXPORTS = Path(__file__).parents[1] / "build" / "applications"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TOKENIZER = "config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"
MINILM = "Xenova/all-MiniLM-L6-v2", ["onnx/model.onnx", *TOKENIZER]
DOWNLOADS = {
    "fastembed": MINILM,
    "piper-tts": ("rhasspy/piper-voices", [VOICE, f"{VOICE}.json"]),
    "sentence-transformers": MINILM,
    "quantize_dynamic": MINILM,
}


def export_language_model(folder):
    from optimum.exporters.onnx import main_export

    main_export("distilbert/distilgpt2", folder, "text-generation-with-past", do_validation=False)


def export_face_models(folder):
    """A detector and a recognizer with the interfaces of insightface's, and random weights.

    insightface's own weights are for research only, and are not on a model hub.
    """
    import torch
    from torch import nn

    def halving(inputs, outputs):
        convolution = nn.Conv2d(inputs, outputs, 3, 2, 1)
        nn.init.kaiming_normal_(convolution.weight)
        return nn.Sequential(convolution, nn.PReLU(outputs))

    class Detector(nn.Module):
        """For strides 8, 16 and 32: two anchors' scores, then their boxes, then their points."""

        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(halving(3, 32), halving(32, 64))
            self.stages = nn.ModuleList(halving(64, 64) for _ in range(3))
            self.head = nn.Conv2d(64, 2 * 15, 3, 1, 1)

        def forward(self, x):
            x, rows = self.stem(x), []
            for stage in self.stages:
                rows.append(self.head(x := stage(x)).permute(0, 2, 3, 1).reshape(-1, 15))
            eyes_nose_mouth = torch.tensor([-2.0, -2, 2, -2, 0, 0, -1.5, 2, 1.5, 2])
            scores = [(x[:, :1] - x[:, :1].mean()) / x[:, :1].std() for x in rows]
            return (
                *((x - 2.5).sigmoid() for x in scores),  # A few anchors pass the threshold.
                *(x[:, 1:5].abs() + 4 for x in rows),
                *(x[:, 5:] / 4 + eyes_nose_mouth for x in rows),
            )

    torch.manual_seed(0)
    stages = map(halving, (3, 64, 128, 256), (64, 128, 256, 512))
    recognizer = nn.Sequential(*stages, nn.Flatten(), nn.Linear(512 * 7 * 7, 512))
    for name, model, size, open_axes in [
        ("detector", Detector(), 640, {2: "height", 3: "width"}),
        ("recognizer", recognizer, 112, {0: "batch"}),
    ]:
        example, path = torch.zeros(1, 3, size, size), folder / f"{name}.onnx"
        names = {"input_names": ["image"], "dynamic_axes": {"image": open_axes}}
        torch.onnx.export(model.eval(), (example,), path, dynamo=False, **names)


EXPORTERS = {"optimum": export_language_model, "insightface": export_face_models}


def model_folder(name):
    """As a list of arguments, which is empty for an application that carries its model."""
    if name in DOWNLOADS:
        repository, files = DOWNLOADS[name]
        return [hf_hub_download(repository, file).removesuffix(file) for file in files][-1:]
    if name not in EXPORTERS:
        return []
    if not (folder := EXPORTS / name).exists():
        (unfinished := folder.with_suffix(".part")).mkdir(parents=True, exist_ok=True)
        EXPORTERS[name](unfinished)
        unfinished.rename(folder)
    return [str(folder)]
