"""Each library's own job, written with no thought of Tenon: `jobs.py NAME RESULT_FILE`."""

import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import assets
import numpy as np
from assets import SAMPLE_RATE, SENTENCES

CHECKOUT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Job:
    run: Callable[[], Any]
    assets: tuple[str, ...]
    #: For float arrays, as a share of the largest magnitude. All else must be equal.
    tolerance: float


JOBS: dict[str, Job] = {}


def job(*needs: str, tolerance: float = 1e-4) -> Callable[[Callable[[], Any]], None]:
    def register(run: Callable[[], Any]) -> None:
        JOBS[run.__name__.replace("_", "-")] = Job(run, needs, tolerance)

    return register


def speech() -> np.ndarray:
    return np.load(assets.get("speech") / "speech.npy")


def speak(sentences: list[str]) -> list[np.ndarray]:
    """With no noise, since the engines draw different random numbers."""
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(assets.get("piper") / "en_US-ljspeech-medium.onnx")
    chunks = voice.synthesize(" ".join(sentences), SynthesisConfig(noise_scale=0, noise_w_scale=0))
    return [chunk.audio_float_array for chunk in chunks]


def spectrogram(audio: np.ndarray) -> np.ndarray:
    """A vocoder turns rounding errors into shifts of phase, which magnitudes leave out."""
    frames = np.lib.stride_tricks.sliding_window_view(audio, 1024)[::256]
    return abs(np.fft.rfft(frames * np.hanning(1024)))


@job()
def magika() -> Any:
    from magika import Magika

    names = ["README.md", "build.sh", "CMakePresets.json", "host/python/bundle.py"]
    results = Magika().identify_paths([CHECKOUT / name for name in names])
    return [str(one.output.label) for one in results], np.array([one.score for one in results])


@job("speech")
def faster_whisper() -> Any:
    """Its voice detection, which is the part that runs on ONNX Runtime."""
    from faster_whisper.vad import VadOptions, get_speech_timestamps, get_vad_model

    spans = get_speech_timestamps(speech(), VadOptions(min_silence_duration_ms=500))
    assert len(spans) == len(SENTENCES)
    return spans, get_vad_model()(speech()[: 512 * 100])


@job("speech")
def silero_vad() -> Any:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    spans = get_speech_timestamps(torch.from_numpy(speech()), load_silero_vad(onnx=True))
    assert spans
    return spans


@job("speech")
def openwakeword() -> Any:
    import openwakeword

    np.random.seed(0)  # it fills its buffers with noise
    path = openwakeword.models["alexa"]["model_path"]
    samples = (speech()[3 * SAMPLE_RATE : 7 * SAMPLE_RATE] * 32767).astype(np.int16)
    model = openwakeword.Model([path])
    frames = [model.predict(chunk) for chunk in samples.reshape(-1, 1280)]
    return np.array([list(frame.values()) for frame in frames], np.float32)


@job("speech", "whisper")
def onnx_asr() -> Any:
    """Its decoder keeps the cache in OrtValues, through IOBinding."""
    from onnx_asr import load_model

    text = load_model("whisper", assets.get("whisper")).recognize(speech()[: 4 * SAMPLE_RATE])
    assert "quick brown fox" in text
    return text


@job("page")
def ddddocr() -> Any:
    from ddddocr import DdddOcr
    from PIL import Image

    words = Image.open(assets.get("page") / "page.png").crop((10, 15, 165, 65))
    text = DdddOcr(show_ad=False).classification(words)
    assert "quick" in text
    return text


@job("page")
def rapidocr() -> Any:
    import rapidocr

    folder = Path(rapidocr.__file__).parent / "models"
    models = {
        f"{part}.model_path": str(next(folder.glob(f"*_{part.lower()}_*.onnx")))
        for part in ("Det", "Cls", "Rec")
    }
    result = rapidocr.RapidOCR(params=models)(assets.get("page") / "page.png")
    assert "quick brown fox" in result.txts[0]
    return list(result.txts), np.array(result.scores), np.array(result.boxes)


@job()
def nudenet() -> Any:
    """A photograph of a temple has nothing to detect, so the network's scores are compared too."""
    import importlib.metadata

    from nudenet import NudeDetector

    photo = importlib.metadata.distribution("scikit-learn").locate_file("sklearn/datasets/images")
    detector, outputs = NudeDetector(), []
    run = detector.onnx_session.run
    detector.onnx_session.run = lambda *given: outputs.extend(run(*given)) or outputs
    return detector.detect(str(photo / "china.jpg")), outputs


@job("minilm")
def fastembed() -> Any:
    from fastembed import TextEmbedding

    folder = str(assets.get("minilm"))
    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=folder)
    return np.array(list(model.embed(SENTENCES)))


@job("minilm")
def chromadb() -> Any:
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    embed = ONNXMiniLM_L6_V2()
    embed.DOWNLOAD_PATH, embed.EXTRACTED_FOLDER_NAME = assets.get("minilm").parent, "minilm"
    return np.array(embed(SENTENCES))


@job("minilm")
def sentence_transformers() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(assets.get("minilm")), backend="onnx").encode(SENTENCES)


@job("distilgpt2")
def optimum_generation() -> Any:
    """With a cache, through `run` and then through IOBinding."""
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    folder = assets.get("distilgpt2")
    prompt = AutoTokenizer.from_pretrained(folder)("The capital of France", return_tensors="pt")
    model = ORTModelForCausalLM.from_pretrained(folder, use_cache=True)
    results = []
    for model.use_io_binding in (False, True):
        tokens = model.generate(**prompt, max_new_tokens=8, do_sample=False, pad_token_id=0)
        results += [tokens.tolist(), model(**prompt).logits.numpy()]
    return results


@job("minilm", "distilgpt2")
def optimum_pipelines() -> Any:
    from optimum.onnxruntime import pipeline

    features = pipeline("feature-extraction", str(assets.get("minilm")))
    writer = pipeline("text-generation", str(assets.get("distilgpt2")))
    return np.array(features(SENTENCES[0])), writer("Once", max_new_tokens=4, do_sample=False)


@job("piper", tolerance=1e-3)
def piper_tts() -> Any:
    return [spectrogram(audio) for audio in speak(SENTENCES[:1])]


@job("steady_kokoro", tolerance=5e-3)
def kokoro_onnx() -> Any:
    from kokoro_onnx import Kokoro

    folder = assets.get("steady_kokoro")
    kokoro = Kokoro(str(folder / "model.onnx"), str(folder / "voices.npz"))
    audio, _ = kokoro.create("Hello there.", "seeded", trim=False)
    return len(audio), np.sqrt(np.mean(audio**2, keepdims=True)), spectrogram(audio).mean(axis=0)


@job()
def skl2onnx() -> Any:
    import onnxruntime
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.datasets import load_iris
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def predict(pipeline: Any, x: np.ndarray, y: Any, **declaration: Any) -> Any:
        model = to_onnx(pipeline.fit(x, y), **declaration).SerializeToString()
        labels, chances = onnxruntime.InferenceSession(model).run(None, {"X": x})
        return labels, list(chances[0]), np.array([list(row.values()) for row in chances])

    iris = load_iris()
    flowers = iris.data.astype(np.float32)
    forest = make_pipeline(StandardScaler(), RandomForestClassifier(20, random_state=0))
    files = ["docs/plugins.md", "docs/operators.md"]
    lines = [
        (line, name) for name in files for line in (CHECKOUT / name).read_text().split("\n")[:60]
    ]
    texts, sources = zip(*((line, name) for line, name in lines if line), strict=True)
    words = make_pipeline(TfidfVectorizer(lowercase=False), LogisticRegression())
    text_input = [("X", StringTensorType([None]))]
    return (
        predict(forest, flowers, iris.target_names[iris.target], X=flowers[:1]),
        predict(words, np.array(texts, object), sources, initial_types=text_input),
    )


if __name__ == "__main__":
    result = JOBS[sys.argv[1]].run()
    maps = Path("/proc/self/maps").read_text()
    native = "libonnxruntime" in maps or "onnxruntime_pybind11_state" in maps
    Path(sys.argv[2]).write_bytes(pickle.dumps((result, native, "libtenon" in maps)))
