"""Speak a sentence to a .wav file with a Piper voice.

    pip install huggingface_hub
    python examples/speak.py hello.wav
    python examples/speak.py other.wav --phonemes "$(espeak-ng -q --ipa -v en 'Mind the gap')"

The voice reads IPA phonemes, as eSpeak NG writes them. The first run downloads it (64 MB).
"""

import argparse
import json
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import armnn_core as armnn

REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
HELLO = "həlˈəʊ wˈɜːld, ðɪs vˈɔɪs ɹˈʌnz ɪn pˈaɪθən."  # noqa: RUF001


def phoneme_ids(phonemes: str, table: dict[str, list[int]]) -> list[int]:
    """Piper puts ^ first and $ last, and _ after all but the last."""
    known = [x for x in " ".join(phonemes.split()) if x in table]
    return [id for symbol in "_".join(["^", *known, "$"]) for id in table[symbol]]


def main() -> None:
    parser = argparse.ArgumentParser(description="Speak phonemes to a .wav file.")
    parser.add_argument("output")
    parser.add_argument("--phonemes", default=HELLO)
    parser.add_argument("--voice", help="an .onnx file, with its .onnx.json beside it")
    parser.add_argument("--backend", action="append", help="may be repeated; default: the best")
    arguments = parser.parse_args()

    voice, settings = (
        arguments.voice + end if arguments.voice else hf_hub_download(REPOSITORY, VOICE + end)
        for end in ("", ".json")
    )
    config = json.loads(Path(settings).read_text(encoding="utf-8"))
    ids = phoneme_ids(arguments.phonemes, config["phoneme_id_map"])
    scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]
    with armnn.load(voice, backends=arguments.backend) as model:
        outputs = model.run({"input": [ids], "input_lengths": [len(ids)], "scales": scales})

    samples, rate = outputs["output"].ravel(), config["audio"]["sample_rate"]
    with wave.open(arguments.output, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(rate)
        file.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    print(f"wrote {len(samples) / rate:.1f} s of speech to {arguments.output}")


if __name__ == "__main__":
    main()
