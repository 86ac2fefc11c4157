"""Write down the speech in a .wav file, with Whisper.

    pip install huggingface_hub "tokenizers>=1"
    python examples/transcribe.py speech.wav

The file has 16-bit samples at 16 kHz. The first run downloads whisper-tiny (150 MB).
"""

import argparse
import wave
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Tokenizer

import armnn_core as armnn

REPOSITORY = "Xenova/whisper-tiny"
RATE, WINDOW, HOP, BANDS, BLOCKS = 16000, 400, 160, 80, 4
CLIP = 30 * RATE
MAX_TOKENS = 224
STATE = {
    f"past_key_values.{block}.{side}.{part}": f"present.{block}.{side}.{part}"
    for block in range(BLOCKS)
    for side in ("decoder", "encoder")
    for part in ("key", "value")
}


def read_sound(path: Path) -> np.ndarray:
    with wave.open(str(path)) as file:
        if (file.getframerate(), file.getsampwidth()) != (RATE, 2):
            raise SystemExit(f"{path} must have 16-bit samples at {RATE} Hz")
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        return samples.reshape(-1, file.getnchannels()).mean(axis=1) / 2**15


def mel_filters() -> np.ndarray:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz (15 mels)."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / growth, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(growth * (mels - 15)))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = [edges[band : band + 3] for band in range(BANDS)]
    return np.array([np.interp(hertz, x, [0, 2 / (x[2] - x[0]), 0]) for x in corners])


def features(clip: np.ndarray) -> np.ndarray:
    """The log-mel spectrogram of 30 seconds, with a range of 80 dB."""
    padded = np.pad(np.pad(clip, (0, CLIP - clip.size)), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:CLIP:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    return (np.maximum(levels, levels.max() - 8) / 4 + 1).astype(np.float32)[None]


def decode(
    decoder: armnn.Model, tokenizer: CompiledTokenizer, encoded: np.ndarray, language: str
) -> str:
    """The first call also works out the keys and values of the sound, which the state keeps."""
    names = "startoftranscript", language, "transcribe", "notimestamps", "endoftext"
    *tokens, end = (tokenizer.token_to_id(f"<|{name}|>") for name in names)
    text: list[int] = []
    decoder.reset_state()
    while len(text) < MAX_TOKENS:
        inputs = {"input_ids": [text[-1:] or tokens], "use_cache_branch": [bool(text)]}
        logits = decoder.run({**inputs, "encoder_hidden_states": encoded})["logits"]
        token = int(logits[0, -1, : end + 1].argmax())  # The later ones are not text.
        if token == end:
            break
        text.append(token)
    return tokenizer.decode(text).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description="Transcribe a .wav file.")
    parser.add_argument("sound", type=Path)
    parser.add_argument("--language", default="en")
    parser.add_argument("--quantized", action="store_true", help="use the 8-bit files")
    parser.add_argument("--folder", type=Path, help=f"a copy of {REPOSITORY}")
    parser.add_argument("--backend", action="append", help="may be repeated; default: the best")
    arguments = parser.parse_args()

    def find(name: str) -> str:
        return str(
            arguments.folder / name if arguments.folder else hf_hub_download(REPOSITORY, name)
        )

    sound, tokenizer = (
        read_sound(arguments.sound),
        Tokenizer.from_file(find("tokenizer.json")).compile(),
    )
    ending = "_quantized.onnx" if arguments.quantized else ".onnx"
    # The files also give their attention weights. Without those, they need not be stored.
    with (
        armnn.load(
            find(f"onnx/encoder_model{ending}"),
            outputs="last_hidden_state",
            backends=arguments.backend,
        ) as encoder,
        armnn.load(
            find(f"onnx/decoder_model_merged{ending}"),
            outputs=["logits", *STATE.values()],
            state=STATE,
            backends=arguments.backend,
        ) as decoder,
    ):
        for start in range(0, sound.size, CLIP):
            encoded = encoder.run(features(sound[start : start + CLIP]))["last_hidden_state"]
            print(decode(decoder, tokenizer, encoded, arguments.language))


if __name__ == "__main__":
    main()
