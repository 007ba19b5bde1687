"""Times a language model on Tenon, onnxruntime-genai and llama.cpp: `./build.sh bench language`."""

import argparse
import importlib
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import families
import numpy as np

THREADS = 2
SHORT_PROMPT, LONG_PROMPT, STEPS = 16, 500, 64
PACKAGES = {"tenon": "tenon", "onnxruntime-genai": "onnxruntime_genai", "llama.cpp": "llama_cpp"}

#: From a prompt to greedy tokens, without end.
Generate = Callable[[list[int]], Iterator[int]]


def load_tenon(folder: Path, isa: str) -> Generate:
    tenon = sys.modules["tenon"]
    host = tenon.Host(threads=THREADS, use=["onednn"], set=[f"onednn.isa={isa}"])
    model = tenon.LanguageModel(folder, host)
    return lambda prompt: model.generate(prompt, stop_at_end=False)


def load_genai(folder: Path, isa: str) -> Generate:
    genai = sys.modules["onnxruntime_genai"]
    config = genai.Config(str(folder))
    threads = {"session_options": {"intra_op_num_threads": THREADS}}
    config.overlay(json.dumps({"model": {"decoder": threads}}))
    model = genai.Model(config)

    def generate(prompt: list[int]) -> Iterator[int]:
        # It allocates and clears a cache of max_length, so that is no more than is needed.
        length = len(prompt) + STEPS + 2
        settings = genai.GeneratorParams(model)
        settings.set_search_options(do_sample=False, max_length=length, min_length=length)
        generator = genai.Generator(model, settings)
        generator.append_tokens(prompt)
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return generate


def load_llama_cpp(folder: Path, isa: str) -> Generate:
    api = sys.modules["llama_cpp"]
    api.llama_backend_init()
    file = folder.parent / "smollm2-q4_0.gguf"
    model = api.llama_model_load_from_file(bytes(file), api.llama_model_default_params())
    words = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))
    settings = api.llama_context_default_params()
    settings.n_ctx = settings.n_batch = LONG_PROMPT + STEPS + 2
    settings.n_threads = settings.n_threads_batch = THREADS
    context = api.llama_init_from_model(model, settings)

    def generate(tokens: list[int]) -> Iterator[int]:
        api.llama_memory_clear(api.llama_get_memory(context), False)
        while True:
            ids = (api.llama_token * len(tokens))(*tokens)
            if api.llama_decode(context, api.llama_batch_get_one(ids, len(tokens))) != 0:
                raise RuntimeError("llama_decode failed")
            logits = np.ctypeslib.as_array(api.llama_get_logits_ith(context, -1), (words,))
            tokens = [int(logits.argmax())]
            yield tokens[0]

    return generate


LOADERS = dict(zip(PACKAGES, (load_tenon, load_genai, load_llama_cpp), strict=True))


def resident_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(engine: str, folder: Path, isa: str) -> dict[str, float]:
    """In a process of its own. The import is not counted."""
    importlib.import_module(PACKAGES[engine])
    prompt = np.random.default_rng(1).integers(100, 20000, LONG_PROMPT).tolist()

    def rate(tokens: Iterator[int]) -> float:
        start = time.perf_counter()
        for _ in range(STEPS):
            next(tokens)
        return STEPS / (time.perf_counter() - start)

    before, start = resident_mib("VmRSS"), time.perf_counter()
    generate = LOADERS[engine](folder, isa)
    next(tokens := generate(prompt[:SHORT_PROMPT]))
    figures = {"first": (time.perf_counter() - start) * 1e3}
    next(tokens)
    figures["early"] = rate(tokens)
    del tokens
    start = time.perf_counter()
    next(tokens := generate(prompt))
    figures["prompt"] = LONG_PROMPT / (time.perf_counter() - start)
    figures["late"] = rate(tokens)
    return figures | {"memory": resident_mib("VmHWM") - before}


def read_bandwidth(size: int) -> float:
    """Bytes a second, at best, when the threads read that many again and again."""
    parts = np.array_split(np.ones(size // 8, np.int64), THREADS)

    def sweeps(part: np.ndarray) -> None:
        for _ in range(8):
            part.max()

    rates = []
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in range(5):
            start = time.perf_counter()
            list(pool.map(sweeps, parts))
            rates.append(8 * size / (time.perf_counter() - start))
    return max(rates)


def print_bandwidth(folder: Path, rounds: list[dict[str, float]]) -> None:
    weights = sum(file.stat().st_size for file in folder.glob("*.onnx*"))
    decoder = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    row = 8 * decoder["num_hidden_layers"] * decoder["num_key_value_heads"] * decoder["head_size"]
    print()
    for figure, prompt in (("early", SHORT_PROMPT), ("late", LONG_PROMPT)):
        size = weights + row * (prompt + STEPS // 2)
        used, most = size * statistics.median(one[figure] for one in rounds), read_bandwidth(size)
        print(
            f"After {prompt} tokens, the file and the cache are {size / 1e6:.0f} MB a token: "
            f"{used / 1e9:.0f} GB/s, or {used / most:.0%} of the {most / 1e9:.0f} GB/s "
            f"at which {THREADS} threads read as much."
        )


ROWS = {
    "early": "Decoding, tokens/s",
    "late": f"Decoding after {LONG_PROMPT} tokens, tokens/s",
    "prompt": f"A prompt of {LONG_PROMPT}, tokens/s",
    "first": "Load to first token, ms",
    "memory": "Peak memory added, MiB",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--form", default="int4", choices=families.FORMS)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--isa", default="auto", help="caps Tenon's kernels, and no other engine's")
    parser.add_argument("--no-llama-cpp", action="store_true")
    parser.add_argument("--measure", choices=PACKAGES, help=argparse.SUPPRESS)
    given = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    folder = families.smollm2(given.form)
    if given.measure:
        return print(json.dumps(measure(given.measure, folder, given.isa)))

    engines = list(PACKAGES)[: 2 if given.no_llama_cpp else 3]
    if not given.no_llama_cpp:
        importlib.import_module("gguf_file").ensure(folder.parent / "smollm2-q4_0.gguf")
    rounds: dict[str, list[dict[str, float]]] = {engine: [] for engine in engines}
    for turn in range(max(given.rounds, 1)):
        for engine in np.roll(engines, turn):
            command = [sys.executable, *sys.argv, "--measure", engine]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode != 0:
                raise SystemExit(f"{engine} failed:\n{done.stderr}")
            rounds[engine].append(json.loads(done.stdout.splitlines()[-1]))

    version = importlib.metadata.version("onnxruntime-genai")
    print(f"SmolLM2-135M-Instruct, {given.form}, {THREADS} threads, onnxruntime-genai {version}\n")
    print("| Measure | Tenon | onnxruntime-genai | Tenon / onnxruntime-genai | llama.cpp, Q4_0 |")
    print("|---|---:|---:|---:|---:|")
    for figure, title in ROWS.items():
        series = [[one[figure] for one in rounds[engine]] for engine in engines]
        low, middle, high = np.quantile(np.divide(series[0], series[1]), [0.25, 0.5, 0.75])
        cells = [f"{statistics.median(values):.0f}" for values in series] + [""]
        cells.insert(2, f"{middle:.2f} ({low:.2f}-{high:.2f})")
        print("| " + " | ".join([title, *cells[:4]]) + " |")
    if given.form != "float32":  # whose weights Tenon holds at half the file's size
        print_bandwidth(folder, rounds["tenon"])


if __name__ == "__main__":
    main()
