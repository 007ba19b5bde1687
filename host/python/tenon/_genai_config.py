"""What Tenon reads of a model folder's genai_config.json."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ._reports import InvalidConfigError, NotFoundError, UnsupportedError

FILE_NAME = "genai_config.json"
#: Decoders from token ids to logits, whose every layer has a cache or a recurrent state.
MODEL_TYPES = """decoder ernie4_5 gemma gemma2 gemma3_text gemma3_vl_text gemma4_text granite
    hunyuandensev1 lfm2 llama mistral nemotron olmo phi phi3 qwen2 qwen2_5_vl_text qwen3
    qwen3_5_text qwen3_vl_text""".split()
_LARGEST_JSON = 64 << 20

_Kind = TypeVar("_Kind")


def read_text(file: Path) -> str:
    """Editors on Windows put a mark first, and may save as UTF-16."""
    if not file.is_file():
        raise NotFoundError(f"{file}: there is no such file")
    try:
        if file.stat().st_size > _LARGEST_JSON:
            raise InvalidConfigError(f"{file}: it is larger than {_LARGEST_JSON >> 20} MiB")
        content = file.read_bytes()
        return content.decode(
            "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        )
    except (OSError, UnicodeError) as error:
        raise InvalidConfigError(f"{file}: {error}") from error


def read_json(file: Path) -> dict[str, Any]:
    text = read_text(file)
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InvalidConfigError(f"{file}:{error.lineno}:{error.colno}: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise InvalidConfigError(f"{file}: {error}") from error
    if not isinstance(content, dict):
        raise InvalidConfigError(f"{file}: expected an object")
    return content


@dataclass(frozen=True)
class _Fields:
    file: Path
    root: dict[str, Any]

    def find(self, path: str) -> Any:
        value: Any = self.root
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def get(self, path: str, kind: type[_Kind], otherwise: _Kind | None = None) -> _Kind:
        value = self.find(path)
        if value is None:
            value = otherwise
        if type(value) is not kind or (isinstance(value, int) and kind is int and value < 1):
            expected = {int: "a whole number, 1 or more", str: "a string", bool: "true or false"}
            found = "missing" if value is None else f"{json.dumps(value):.60}"
            raise InvalidConfigError(f'{self.file}: "{path}" is {found}; expected {expected[kind]}')
        result: _Kind = value
        return result


class GenaiConfig:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise NotFoundError(f"{folder}: there is no such folder; it should hold {FILE_NAME}")
        self.file = folder / FILE_NAME
        fields = _Fields(self.file, read_json(self.file))
        self.type = fields.get("model.type", str)
        if self.type not in MODEL_TYPES:
            raise UnsupportedError(
                f"{self.file}: the model type {self.type!r} is unknown; "
                f"Tenon knows {', '.join(MODEL_TYPES)}"
            )
        self.context_length = fields.get("model.context_length", int)
        self.vocab_size = fields.get("model.vocab_size", int)
        ends = fields.find("model.eos_token_id")
        ends = [] if ends is None else ends if isinstance(ends, list) else [ends]
        if not all(type(token) is int for token in ends):
            raise InvalidConfigError(f'{self.file}: "model.eos_token_id" must be an id or a list')
        self.end_tokens: frozenset[int] = frozenset(ends)

        name = Path(fields.get("model.decoder.filename", str))
        if name.is_absolute() or ".." in name.parts or "\0" in str(name):
            raise InvalidConfigError(
                f'{self.file}: "model.decoder.filename" is {str(name)!r}, outside the folder'
            )
        self.model_file = folder / name
        self.layers = fields.get("model.decoder.num_hidden_layers", int)
        self.cached_heads = fields.get("model.decoder.num_key_value_heads", int)
        self.head_size = fields.get("model.decoder.head_size", int)
        self.shares_buffers = fields.get("search.past_present_share_buffer", bool, False)

        def named(side: str, key: str, usual: str = "") -> str:
            return fields.get(f"model.decoder.{side}.{key}", str, usual or key)

        self.input_ids = named("inputs", "input_ids")
        self.attention_mask = named("inputs", "attention_mask")
        self.position_ids = named("inputs", "position_ids")
        self.logits = named("outputs", "logits")

        def names_of(kind: str) -> tuple[str, str]:
            return (
                named("outputs", f"present_{kind}_names", f"present.%d.{kind}"),
                named("inputs", f"past_{kind}_names", f"past_key_values.%d.{kind}"),
            )

        #: For keys and for values, the output's and the input's name, with %d for the layer.
        self.cache_names = [names_of("key"), names_of("value")]
        #: The same for the layers that have a recurrent state in place of a cache.
        self.state_names = [
            names_of(kind)
            for kind in ("conv", "recurrent")
            if fields.find(f"model.decoder.inputs.past_{kind}_names") is not None
        ]
