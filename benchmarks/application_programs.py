"""Applications, called as their users call them. Nothing here knows of Arm NN.

python benchmarks/application_programs.py NAME SEED RESULTS.npz [MODEL_FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

WORDS = """
    the a every our this morning river engine garden letter window market station teacher mountain
    carries follows opens paints measures finds quickly quietly today again under beside before
    yellow narrow ancient careful distant bright invoice harbour library kitchen journey
""".split()  # noqa: SIM905


def sentence(random, fewest, most):
    return " ".join(random.choice(WORDS, random.integers(fewest, most + 1))).capitalize() + "."


def rapidocr(random):
    """Six pages of different sizes, with lines of different lengths."""
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})
    for _ in range(6):
        page = Image.new("RGB", (random.integers(640, 1000), random.integers(400, 700)), "white")
        for top in range(30, page.height - 50, 70):
            font = ImageFont.load_default(int(random.integers(22, 30)))
            ImageDraw.Draw(page).text((30, top), sentence(random, 1, 5), "black", font)
        result = engine(np.asarray(page))
        yield from map(np.array, (result.txts, result.boxes, result.scores))


def fastembed(random, folder):
    """A hundred queries one at a time, and then a hundred documents in batches."""
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, specific_model_path=folder)
    for _ in range(100):
        yield from model.embed([sentence(random, 4, 90)])
    yield from model.embed([sentence(random, 4, 90) for _ in range(100)], batch_size=16)


def faster_whisper(random):
    """Thirty clips of 1 to 13 seconds, in which a hummed vowel comes and goes."""
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    for _ in range(30):
        time = np.arange(512 * random.integers(30, 400)) / 16000
        pitch = random.uniform(100, 200) * (1 + 0.15 * np.sin(2 * np.pi * 1.3 * time))
        phase, formant = 2 * np.pi * np.cumsum(pitch) / 16000, 600 + 250 * np.sin(19 * time)
        voice = sum(
            np.sin(k * phase) / (1 + ((k * pitch - formant) / 200) ** 2) for k in range(1, 9)
        )
        loudness = np.sin(2 * np.pi * 2 * time) ** 2 * (time % 3 < 2)
        clip = (0.2 * loudness * voice + random.normal(0, 0.002, time.size)).astype(np.float32)
        yield np.array([(x["start"], x["end"]) for x in get_speech_timestamps(clip)], int)
        yield get_vad_model()(clip)


def piper(random, folder):
    """Eight sentences, without the noise that would make each run differ."""
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(next(Path(folder).rglob("*.onnx")))
    settings = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    for _ in range(8):
        for chunk in voice.synthesize(sentence(random, 3, 14), settings):
            yield chunk.audio_float_array


def sentence_transformers(random, folder):
    """Fifty queries one at a time, and then two hundred documents in batches."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(folder, backend="onnx", model_kwargs={"file_name": "model.onnx"})
    for _ in range(50):
        yield model.encode(sentence(random, 4, 20))
    yield model.encode([sentence(random, 4, 90) for _ in range(200)])


def optimum(random, folder):
    """Three prompts, each continued greedily for 32 tokens."""
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = ORTModelForCausalLM.from_pretrained(folder)
    settings = {"min_new_tokens": 32, "max_new_tokens": 32, "pad_token_id": tokenizer.eos_token_id}
    for _ in range(3):
        prompt = tokenizer(sentence(random, 4, 30), return_tensors="pt")
        yield model(**prompt).logits.numpy()[0, -1]
        yield model.generate(**prompt, do_sample=False, **settings).numpy()


def insightface(random, folder):
    """Four parts of a photograph, with the boxes, points and embeddings of three faces in each."""
    from insightface.app import FaceAnalysis
    from insightface.data import get_image

    application, photograph = FaceAnalysis(folder), get_image("t1")
    application.prepare(ctx_id=-1, det_size=(640, 640))
    for top, left in random.integers(0, 200, (4, 2)):
        faces = application.get(photograph[top:, left:], max_num=3)
        assert faces
        for face in faces:
            yield from (face.bbox, face.kps, face.embedding)


def quantize_dynamic(random, folder):
    """ONNX Runtime's own tool quantizes a sentence encoder, which then embeds twenty sentences."""
    import onnxruntime
    from onnxruntime import quantization
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.no_padding()
    with tempfile.TemporaryDirectory() as scratch:
        quantization.quantize_dynamic(f"{folder}/onnx/model.onnx", f"{scratch}/model.onnx")
        session = onnxruntime.InferenceSession(f"{scratch}/model.onnx")
    for _ in range(20):
        ids = np.array([tokenizer.encode(sentence(random, 4, 90)).ids])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        yield session.run(None, feed)[0].mean(axis=1)


PROGRAMS = {
    "rapidocr": rapidocr,
    "fastembed": fastembed,
    "faster-whisper": faster_whisper,
    "piper-tts": piper,
    "sentence-transformers": sentence_transformers,
    "optimum": optimum,
    "insightface": insightface,
    "quantize_dynamic": quantize_dynamic,
}

if __name__ == "__main__":
    name, seed, results, *folder = sys.argv[1:]
    np.savez(results, *PROGRAMS[name](np.random.default_rng(int(seed)), *folder))
