"""Fetches and exports whole models into a cache outside the repository.

Each becomes a folder in ONNX's test layout, with ONNX Runtime's outputs as the expected ones.
A model that is already there is left alone.
"""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import published
import samples
from zoo import ENTRIES, Entry, cache_dir, entry_named


def _quantise_statically(source: Path, target: Path, entry: Entry) -> None:
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self.feeds = iter([samples.example(entry.network)])

        def get_next(self) -> samples.Feed | None:
            return next(self.feeds, None)

    options: dict[str, Any] = {"per_channel": True}
    # ONNX Runtime is quickest on unsigned values. The other networks keep the default, signed ones.
    if entry.network in ("resnet50", "mobilenetv2", "yolo"):
        options["activation_type"] = quantization.QuantType.QUInt8
    if entry.form == "qoperator":
        format_ = quantization.QuantFormat.QOperator
        options |= {"quant_format": format_, "per_channel": False, "reduce_range": True}
    if entry.network == "minilm":  # its mask has no range to calibrate
        options["op_types_to_quantize"] = ["MatMul"]
    quantization.quantize_static(source, target, Calibration(), **options)


def _derive(entry: Entry, target: Path) -> str:
    """Runs one of ONNX Runtime's tools on the network's plain export, or on its fused one."""
    # The published MiniLM's opset is too old for a scale for each column.
    bases = {"minilm-fused-int8": "minilm-fused", "minilm-qdq": "minilm-torchscript"}
    base = bases.get(entry.name, entry.network)
    source = ensure(ENTRIES[base]) / "model.onnx"
    if entry.form in ("qdq", "qoperator"):
        _quantise_statically(source, target, entry)
    elif entry.form.endswith("int8"):
        from onnxruntime.quantization import quantize_dynamic

        # Seven-bit weights: with eight, ONNX Runtime's own products saturate on AVX2.
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(source, target, per_channel=True, reduce_range=True, extra_options=options)
    elif entry.form == "float16":
        from onnxruntime.transformers.float16 import convert_float_to_float16

        onnx.save(
            convert_float_to_float16(onnx.load(source), keep_io_types=entry.network != "minilm"),
            target,
        )
    else:
        from onnxruntime.transformers.optimizer import optimize_model

        optimize_model(str(source), "bert", opt_level=0).save_model_to_file(str(target))
    return f"those of {entry.network}"


def _write_large_table(target: Path) -> str:
    """Tied embeddings, whose one tensor of external data is over 2 GiB."""
    rows, width, piece = samples.LARGE_TABLE_ROWS, 1024, 10_000
    generator = np.random.default_rng(0)
    with (target.parent / "table.bin").open("wb") as file:
        for _ in range(rows // piece):
            generator.standard_normal((piece, width), np.float32).tofile(file)
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        tied (int64[n] ids) => (float[n, {rows}] logits)
            <float[{rows}, {width}] table = ["location": "table.bin"]>
        {{
            embedded = Gather(table, ids)
            logits = Gemm<transB = 1>(embedded, table)
        }}""")
    onnx.save(model, target)
    return "seeded random"


def _write_model(entry: Entry, target: Path) -> str:
    if entry.form.startswith("published"):
        return published.fetch(entry.name, target)
    if entry.form == "generated":
        return _write_large_table(target)
    if entry.form not in ("torchscript", "dynamo"):
        return _derive(entry, target)
    import networks  # PyTorch takes seconds to import

    example = samples.example(entry.network)
    return networks.export(entry.network, example, str(target), entry.form == "dynamo")


def _write_data_sets(entry: Entry, folder: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if entry.form == "qdq":  # as the file spells it, not as fused into saturating int8 kernels
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)

    def run(feed: samples.Feed) -> Any:
        return session.run(None, feed)

    for index, feed in enumerate(samples.feeds(entry.network, run)):
        data_set = folder / f"test_data_set_{index}"
        data_set.mkdir()
        inputs = [(given.name, feed[given.name]) for given in session.get_inputs()]
        outputs = zip((made.name for made in session.get_outputs()), run(feed), strict=True)
        for kind, tensors in (("input", inputs), ("output", list(outputs))):
            for number, (name, value) in enumerate(tensors):
                tensor = onnx.numpy_helper.from_array(value, name)
                onnx.save_tensor(tensor, data_set / f"{kind}_{number}.pb")


def ensure(entry: Entry) -> Path:
    """The model's folder, which appears whole or not at all."""
    folder = cache_dir() / entry.name
    if folder.exists():
        return folder
    print(f"exporting {entry.name}", file=sys.stderr, flush=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".part-", dir=folder.parent) as scratch:
        draft = Path(scratch) / entry.name
        draft.mkdir()
        weights = _write_model(entry, draft / "model.onnx")
        _write_data_sets(entry, draft)
        (draft / "origin.txt").write_text(
            f"weights: {weights}\nform: {entry.form}\n"
            f"expected outputs: ONNX Runtime {onnxruntime.__version__}\n"
        )
        draft.rename(folder)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=entry_named, help="default: all of them")
    failed = []
    for entry in parser.parse_args().models or ENTRIES.values():
        try:
            print(ensure(entry), flush=True)
        except Exception:  # an exporter may raise anything, and the other models are still wanted
            traceback.print_exc()
            failed.append(entry.name)
    if failed:
        print(f"could not export {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
