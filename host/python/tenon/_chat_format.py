"""A conversation as token ids, by a model folder's tokenizer and chat template."""

import datetime
import functools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import jinja2.sandbox
import tokenizers

from ._genai_config import read_json, read_text
from ._reports import InvalidConfigError, NotFoundError

Message = dict[str, str]

#: A noncharacter, which Unicode sets aside for a program's own use.
_CUT = "\ufdd0"


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _template_of(folder: Path, settings: dict[str, Any]) -> tuple[Path, str]:
    if (file := folder / "chat_template.jinja").exists():
        return file, read_text(file)
    template = settings.get("chat_template")
    if isinstance(template, list):
        named = (one for one in template if isinstance(one, dict) and one.get("name") == "default")
        template = next(named, {}).get("template")
    if not isinstance(template, str):
        raise NotFoundError(
            f"{folder}: there is no chat template, in chat_template.jinja or tokenizer_config.json"
        )
    return folder / "tokenizer_config.json", template


#: Version 1 changed the package's API, and transformers still needs the older one.
_COMPILES = hasattr(tokenizers.Tokenizer, "compile")


def _tokenizer_of(text: str) -> Any:
    """One that neither cuts nor pads."""
    tokenizer: Any = tokenizers.Tokenizer.from_str(text)
    if _COMPILES:
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


class ChatFormat:
    def __init__(self, folder: Path) -> None:
        file = folder / "tokenizer.json"
        text = read_text(file)
        try:
            self._tokenizer = _tokenizer_of(text)
        except Exception as error:  # the package raises nothing narrower
            raise InvalidConfigError(f"{file}: {error}") from error
        tokenizer = self._tokenizer
        added = tokenizer.added_tokens if _COMPILES else tokenizer.get_added_tokens_decoder()
        self._special = [token.content for token in added.values() if token.special]

        file = folder / "tokenizer_config.json"
        settings = read_json(file) if file.exists() else {}
        self._names = {
            key: value.get("content") if isinstance(value, dict) else value
            for key, value in settings.items()
            if key.endswith("_token") and isinstance(value, str | dict)
        }
        end = self._names.get("eos_token")
        #: The id that ends a turn, if the tokenizer names one.
        self.end_token: int | None = (
            self._tokenizer.token_to_id(end) if isinstance(end, str) else None
        )

        self._file, source = _template_of(folder, settings)
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = lambda value, **how: json.dumps(
            value, **{"ensure_ascii": False} | how
        )
        sandbox.globals["raise_exception"] = _refuse
        sandbox.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
        # These tags only mark the assistant's words, for training.
        source = re.sub(r"({%-?\s*(?:end)?)generation(\s*-?%})", r"\1with\2", source)
        try:
            self._template = sandbox.from_string(source)
        except (jinja2.TemplateError, RecursionError) as error:
            raise InvalidConfigError(f"{self._file}: the chat template: {error}") from error

    def _as_plain_text(self, text: str) -> str:
        """Cuts each special token's spelling in two, so that a message cannot end its own turn."""
        text = text.replace(_CUT, "")
        for token in self._special:
            text = text.replace(token, token[0] + _CUT + token[1:])
        return text

    def encode(self, messages: list[Message]) -> list[int]:
        """The prompt for the assistant's next turn."""
        plain = [one | {"content": self._as_plain_text(one["content"])} for one in messages]
        try:
            text = self._template.render(self._names, messages=plain, add_generation_prompt=True)
        except Exception as error:  # a template is a program, and may fail in any way
            raise InvalidConfigError(f"{self._file}: the chat template: {error}") from error
        pieces = (self._tokenizer.encode(one, add_special_tokens=False) for one in text.split(_CUT))
        return [token for piece in pieces for token in piece.ids]

    def decode(self, token_ids: Iterable[int]) -> Iterator[str]:
        """Text, as soon as its characters are whole."""
        if _COMPILES:
            step = self._tokenizer.decode_stream(skip_special_tokens=True).step
        else:
            streams: Any = tokenizers.decoders.DecodeStream
            step = functools.partial(streams(skip_special_tokens=True).step, self._tokenizer)
        return filter(None, map(step, token_ids))
