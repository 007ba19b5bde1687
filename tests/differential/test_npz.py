"""`--input FILE.npz`, on archives that NumPy itself wrote."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from by_command import RefusedError, tenon

MODEL = """<ir_version: 9, opset_import: ["": 17]>
difference (float[n] first, float[n] second) => (float[n] y) { y = Sub(first, second) }"""
FIRST, SECOND = np.float32([5, 7, 9]), np.float32([1, 2, 3])


def run_with(archive: Path, *flags: str) -> list[float]:
    onnx.save(onnx.parser.parse_model(MODEL), model := archive.parent / "model.onnx")
    folder = archive.parent / "out"
    tenon("run", model, "--use", "portable", "--input", archive, "--output-dir", folder, *flags)
    return list(np.load(folder / "output_0.npy"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_go_by_name_or_in_order(save, tmp_path):
    save(file := tmp_path / "in=puts.npz", second=SECOND.astype(float), first=FIRST, labels=[{}])
    assert run_with(file) == [4, 5, 6]
    save(file, SECOND, FIRST)
    assert run_with(file) == [-4, -5, -6]


def test_a_named_file_overrides_the_archive(tmp_path):
    np.savez(file := tmp_path / "inputs.npz", first=FIRST, second=SECOND)
    np.save(tmp_path / "zeros.npy", np.zeros(3, np.float32))
    assert run_with(file, "--input", f"second={tmp_path}/zeros.npy") == [5, 7, 9]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"first": FIRST, "secnod": SECOND}, 'no input "secnod".*did you mean "second"'),
        ({"other": FIRST}, 'no input "other": it takes first, second'),
        ({"first": FIRST, "second": np.eye(2)}, 'inputs.npz, array "second": it holds float64'),
    ],
)
def test_a_wrong_array_is_named(arrays, message, tmp_path):
    np.savez(file := tmp_path / "inputs.npz", **arrays)
    with pytest.raises(RefusedError, match=message):
        run_with(file, "--random-inputs")


def test_a_damaged_archive_is_refused(tmp_path):
    np.savez(file := tmp_path / "inputs.npz", first=FIRST, second=SECOND)
    whole = file.read_bytes()
    for damaged, message in [
        (b"", "truncated, empty or something else"),
        (whole[:-30], "truncated, empty or something else"),
        (
            whole.replace(SECOND.tobytes(), FIRST.tobytes()),
            'array "second": the archive is damaged',
        ),
    ]:
        file.write_bytes(damaged)
        with pytest.raises(RefusedError, match=message):
            run_with(file)
