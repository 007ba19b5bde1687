"""Models and inputs for the jobs. Each is fetched or made once, with the real ONNX Runtime."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

MODELS = os.environ.get("TENON_MODEL_CACHE") or Path.home() / ".cache/tenon/models"
FOLDER = Path(MODELS) / "apps"
SENTENCES = [
    "The quick brown fox jumps over the lazy dog.",
    "Alexa, what is the weather like today?",
    "Invoice 2048 is due on Friday.",
]
SAMPLE_RATE = 16000


def _download(repository: str, folder: Path, *names: str) -> None:
    from huggingface_hub import hf_hub_download

    for name in names:
        shutil.copyfile(hf_hub_download(repository, name), folder / Path(name).name)


def minilm(folder: Path) -> None:
    settings = ("config", "tokenizer", "tokenizer_config", "special_tokens_map")
    files = ["onnx/model.onnx", "vocab.txt", *(f"{name}.json" for name in settings)]
    _download("Xenova/all-MiniLM-L6-v2", folder, *files)


def piper(folder: Path) -> None:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    _download("rhasspy/piper-voices", folder, voice, f"{voice}.json")


def _steady_phases(file: Path) -> None:
    """Replaces the phase that the vocoder reads by a smooth function: see onnxruntime.md."""
    import numpy as np
    import onnx

    model = onnx.load(file)
    nodes = model.graph.node
    imaginary, magnitude, phase = (
        f"/decoder/decoder/generator/{name}_output_0" for name in ("Gather_5", "Sqrt", "Where_1")
    )
    position = next(i for i, node in enumerate(nodes) if phase in node.input)
    next(node for node in nodes if phase in node.output).output[0] = "unsteady"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(0.1), "faint"))
    nodes.insert(position, onnx.helper.make_node("Div", [imaginary, "strength"], [phase]))
    nodes.insert(position, onnx.helper.make_node("Add", [magnitude, "faint"], ["strength"]))
    onnx.save(model, file)


def steady_kokoro(folder: Path) -> None:
    import numpy as np

    _download("onnx-community/Kokoro-82M-v1.0-ONNX", folder, "onnx/model.onnx")
    _steady_phases(folder / "model.onnx")
    # A seeded style stands in for a published voice.
    style = np.random.default_rng(0).normal(0, 0.1, (1, 1, 256)).astype(np.float32)
    np.savez(folder / "voices.npz", seeded=style.repeat(510, axis=0))


def _export(model: str, task: str, folder: Path) -> None:
    export = [sys.executable, "-m", "optimum.exporters.onnx", "--model", model]
    subprocess.run([*export, "--task", task, folder], check=True)


def distilgpt2(folder: Path) -> None:
    _export("distilbert/distilgpt2", "text-generation-with-past", folder)


def whisper(folder: Path) -> None:
    _export("openai/whisper-tiny", "automatic-speech-recognition-with-past", folder)


def speech(folder: Path) -> None:
    """The sentences as Piper says them, a second apart."""
    import jobs
    import numpy as np
    from scipy.signal import resample_poly

    parts = [resample_poly(audio, SAMPLE_RATE, 22050) for audio in jobs.speak(SENTENCES)]
    padded = [np.pad(part, SAMPLE_RATE // 2) for part in parts]
    np.save(folder / "speech.npy", np.concatenate(padded).astype(np.float32))


def page(folder: Path) -> None:
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (736, 192), "white")
    font = ImageFont.load_default(30)
    ImageDraw.Draw(image).multiline_text((20, 20), "\n".join(SENTENCES), "black", font, spacing=24)
    image.save(folder / "page.png")


def get(name: str) -> Path:
    """The folder of an asset, which is made if it is not there."""
    folder = FOLDER / name
    if not folder.exists():
        unfinished = FOLDER / f"{name}.{os.getpid()}"
        unfinished.mkdir(parents=True)
        try:
            globals()[name](unfinished)
            unfinished.rename(folder)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
    return folder


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        get(wanted)
