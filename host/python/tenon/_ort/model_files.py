"""Reading a model with the weights that its session's options give, and saving a copy of it."""

import importlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._module import Program, Source
from .._reports import InvalidArgumentError, InvalidModelError, NotFoundError, TenonError, refuse
from .settings import SessionOptions

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_SAVED_DATA = "session.optimized_model_external_initializers_file_name"


def _onnx(purpose: str) -> Any:
    try:
        return importlib.import_module("onnx")
    except ImportError:
        refuse(f"{purpose} without the onnx package; pip install onnx")


def _weights(graph: Any) -> Iterator[tuple[str, Any]]:
    """ONNX Runtime counts those of Constant nodes and of bodies as initializers too."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _weights(attribute.g)
            elif node.op_type == "Constant" and attribute.HasField("t"):
                yield node.output[0], attribute.t


def _mark_as_read(tensor: Any) -> None:
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")


def _replace_initializers(onnx: Any, graph: Any, options: SessionOptions) -> None:
    # add_initializer's values may serve several models, so only the external ones must be here.
    if unknown := options._required_names - {name for name, _ in _weights(graph)}:
        raise InvalidArgumentError(f"the model has no initializers named {sorted(unknown)}")
    for name, tensor in _weights(graph):
        if name in options._initializers:
            given = onnx.numpy_helper.from_array(options._initializers[name].numpy())
            if (given.data_type, given.dims) != (tensor.data_type, tensor.dims):
                expected, found = (
                    f"{onnx.TensorProto.DataType.Name(one.data_type).lower()} {list(one.dims)}"
                    for one in (tensor, given)
                )
                raise InvalidArgumentError(
                    f'the initializer "{name}" is {expected}, but was given as {found}'
                )
            given.name = tensor.name
            tensor.CopyFrom(given)
        elif onnx.external_data_helper.uses_external_data(tensor):
            place = onnx.external_data_helper.ExternalDataInfo(tensor)
            if (file := options._data_files.get(Path(place.location))) is not None:
                tensor.raw_data = bytes(file[place.offset or 0 :][: place.length])
                _mark_as_read(tensor)


def _read_linked_data(onnx: Any, graph: Any, file: Path) -> None:
    """In a hub's cache the model and its data are links into one folder, which onnx refuses."""
    store = file.resolve().parent
    for _, tensor in _weights(graph):
        location = next((one for one in tensor.external_data if one.key == "location"), None)
        if location is None or not (link := file.parent / location.value).is_symlink():
            continue
        if (data := link.resolve()).parent == store:
            location.value = data.name
            onnx.external_data_helper.load_external_data_for_tensor(tensor, str(store))
            _mark_as_read(tensor)


def _whole_model(onnx: Any, source: str | bytes, options: SessionOptions) -> Any:
    """With all of its weights in memory."""
    try:
        if isinstance(source, bytes):
            model, folder = onnx.load_from_string(source), options._entries.get(_DATA_FOLDER)
        else:
            model = onnx.load(source, "protobuf", load_external_data=False)
            folder = options._entries.get(_DATA_FOLDER) or str(Path(source).parent)
        _replace_initializers(onnx, model.graph, options)
        if isinstance(source, str) and _DATA_FOLDER not in options._entries:
            _read_linked_data(onnx, model.graph, Path(source))
        if folder:
            onnx.load_external_data_for_model(model, folder)
    except TenonError:
        raise
    except FileNotFoundError as error:
        raise NotFoundError(f"{error.filename}: there is no such file") from error
    except Exception as error:  # onnx and protobuf share no narrower class
        name = source if isinstance(source, str) else "model"
        raise InvalidModelError(f"{name}: {error}") from error
    return model


def _save(onnx: Any, model: Any, file: Path, data_name: str) -> None:
    """The weights go in a file of their own, since an ONNX file holds at most 2 GiB."""
    (file.parent / data_name).unlink(missing_ok=True)  # onnx would append to it
    for tensor in model.graph.initializer:
        if len(tensor.raw_data) >= 1024:
            onnx.external_data_helper.set_external_data(tensor, data_name)
    onnx.save(model, file, "protobuf")


def _gives_weights(options: SessionOptions) -> bool:
    return bool(options._initializers or options._data_files or options._entries.get(_DATA_FOLDER))


def read_model(source: str | bytes, options: SessionOptions) -> Source | Program:
    """The source itself, unless the options give weights."""
    if not _gives_weights(options):
        return source
    onnx = _onnx("giving a model its weights through SessionOptions")
    with tempfile.TemporaryDirectory(prefix="tenon-") as folder:
        # The file's name picks the config's section for the model.
        file = Path(folder, Path(source).name if isinstance(source, str) else "model.onnx")
        _save(onnx, _whole_model(onnx, source, options), file, f"{file.name}.data")
        return Program(file)


def _is_one_file(model: Path) -> bool:
    try:
        Program(model.read_bytes())  # which cannot have external data
    except TenonError:
        return False
    return True


def save_copy(source: str | bytes, options: SessionOptions) -> None:
    """To `optimized_model_filepath`."""
    target = Path(options.optimized_model_filepath)
    if isinstance(source, str) and target.exists() and target.samefile(source):
        return
    if not _gives_weights(options):
        if isinstance(source, bytes):
            target.write_bytes(source)
            return
        if target.parent.samefile(Path(source).parent) or _is_one_file(Path(source)):
            shutil.copyfile(source, target)
            return
    onnx = _onnx("optimized_model_filepath for a model with external data")
    data_name = Path(options._entries.get(_SAVED_DATA) or f"{target.name}.data").name
    _save(onnx, _whole_model(onnx, source, options), target, data_name)
