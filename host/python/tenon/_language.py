"""Language models in the folders that onnxruntime-genai's builder writes."""

from collections.abc import Iterable, Iterator, Sized
from pathlib import Path

import numpy as np

from ._arrays import Array
from ._genai_config import GenaiConfig
from ._host import Host, PathLike, path_text
from ._module import Module, Options, whole_number
from ._reports import InvalidArgumentError, InvalidConfigError, InvalidModelError, UnsupportedError
from ._run_options import RunOptions
from ._sampling import Sampler

#: A prompt is read this many tokens at a time, and a mask grows by as many.
_CHUNK = 256
#: Past this length, Phi-3's long-context models rotate every position by other angles.
_PHI3_SHORT_CONTEXT = 4096


class LanguageModel:
    """A folder with genai_config.json. Any number of threads may generate from it at once.

    `options` and `name` are as for a Module. The name is the folder's unless one is given.
    """

    def __init__(
        self,
        folder: PathLike,
        host: Host | None = None,
        options: Options | None = None,
        *,
        name: str = "",
    ) -> None:
        self.folder = Path(path_text(folder))
        self._config = config = GenaiConfig(self.folder)
        self.context_length = config.context_length
        self.vocab_size = config.vocab_size
        self.end_tokens = config.end_tokens
        name = name or self.folder.resolve().name
        self.module = Module(
            Host() if host is None else host, config.model_file, options, name=name
        )
        meta = self.module.meta
        self._inputs = {info.name: info for info in meta.inputs}
        outputs = {info.name for info in meta.outputs}

        def require(name: str, names: Iterable[str], what: str) -> str:
            if name not in names:
                raise InvalidConfigError(
                    f"{config.file}: {config.model_file} has no {what} {name!r}"
                )
            return name

        require(config.input_ids, self._inputs, "input")
        require(config.logits, outputs, "output")
        self._carry = {}
        self._cache_count = 0
        for layer in range(min(config.layers, len(outputs))):
            states, caches = (
                [[pattern.replace("%d", str(layer)) for pattern in names] for names in kinds]
                for kinds in (config.state_names, config.cache_names)
            )
            is_recurrent = any(given in self._inputs for _, given in states)
            self._cache_count += 0 if is_recurrent else len(caches)
            for output, given in states if is_recurrent else caches:
                self._carry[require(output, outputs, "output")] = require(
                    given, self._inputs, "input"
                )
        known = {
            config.input_ids,
            config.attention_mask,
            config.position_ids,
            *self._carry.values(),
        }
        if unknown := [name for name in self._inputs if name not in known]:
            raise UnsupportedError(
                f"{config.model_file}: its input {unknown[0]!r} is not token ids, a mask, "
                f"positions or a cache of the {config.layers} layers in {config.file.name}"
            )

    def context(self) -> "Context":
        """For a conversation, whose every prompt starts with the last."""
        return Context(self)

    def generate(
        self,
        token_ids: Iterable[int],
        max_new_tokens: int | None = None,
        temperature: float = 0,
        stop_at_end: bool = True,
        *,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        options: RunOptions | None = None,
    ) -> Iterator[int]:
        """Yields each new token's id as it is made. A temperature of 0 takes the likeliest.

        It ends after `max_new_tokens`, when the context is full, or, with `stop_at_end`, at one of
        `end_tokens`, which is not yielded. `options` applies to each run of the model.
        """
        return self.context().generate(
            token_ids,
            max_new_tokens,
            temperature,
            stop_at_end,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            options=options,
        )

    def _checked_prompt(self, token_ids: Iterable[int], room: int) -> list[int]:
        if isinstance(token_ids, str | bytes) or not isinstance(token_ids, Iterable):
            raise InvalidArgumentError(
                f"a prompt is a list of token ids, not {type(token_ids).__name__}"
            )
        prompt = []
        for place, token in enumerate(token_ids):
            if place >= self.context_length - room:
                length = len(token_ids) if isinstance(token_ids, Sized) else f"over {place}"
                raise InvalidArgumentError(
                    f"the prompt is too long: it has {length} tokens, and the model's context "
                    f"length is {self.context_length}, new tokens included"
                )
            if isinstance(token, bool) or not isinstance(token, int | np.integer):
                raise InvalidArgumentError(
                    f"token {place} of the prompt is {token!r:.60}; expected a whole number"
                )
            if not 0 <= token < self.vocab_size:
                raise InvalidArgumentError(
                    f"token {place} of the prompt is {token}, outside the vocabulary of "
                    f"{self.vocab_size} ids"
                )
            prompt.append(int(token))
        if not prompt:
            raise InvalidArgumentError("the prompt is empty; it needs at least one token")
        return prompt


class Context:
    """A model's key-value cache, kept between prompts: what one shares with the last, and with the
    reply to it, is not read again. For one thread at a time."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self._config = config = model._config
        sizes = {
            axis: size
            for name in model._carry.values()
            for axis, size in zip(
                (model._inputs[name].shape or [])[1::2],
                (config.cached_heads, config.head_size),
                strict=False,
            )
            if isinstance(axis, str)
        }
        self._session = model.module.session(
            model._carry, last_position=[config.logits], history=0, sizes=sizes
        )
        self._logits = [info.name for info in self._session.meta.outputs].index(config.logits)
        # Attention then takes its lengths from the mask's ones, so zeros after them keep the
        # shapes, and with them the plan, the same from token to token.
        self._pads = config.shares_buffers and len(self._session.caches) == model._cache_count
        self._tokens: list[int] = []
        self._calls = 0

    def generate(
        self,
        token_ids: Iterable[int],
        max_new_tokens: int | None = None,
        temperature: float = 0,
        stop_at_end: bool = True,
        *,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        options: RunOptions | None = None,
    ) -> Iterator[int]:
        """As `LanguageModel.generate`. `token_ids` is the whole prompt, old tokens included."""
        count = self.model.context_length
        if max_new_tokens is not None:
            count = whole_number("max_new_tokens", max_new_tokens)
        tokens = self.model._checked_prompt(token_ids, min(count, 1))
        sampler = Sampler(temperature, top_k, top_p, seed)
        ends = self.model.end_tokens if stop_at_end else frozenset()
        self._calls += 1
        call = self._calls

        def stream() -> Iterator[int]:
            for made in range(min(count, self.model.context_length - len(tokens))):
                if call != self._calls:
                    raise InvalidArgumentError("this context has gone on to a later prompt")
                if made == 0 or self._is_long(len(tokens)) != self._is_long(len(self._tokens)):
                    self._keep_start_of(tokens)
                token = sampler.choose(self._read(tokens, options))
                if token in ends:
                    return
                tokens.append(token)
                yield token

        return stream()

    def _is_long(self, length: int) -> bool:
        return self._config.type == "phi3" and length > _PHI3_SHORT_CONTEXT

    def _keep_start_of(self, tokens: list[int]) -> None:
        # The last token is read again in any case, for its logits.
        limit = min(len(self._tokens), len(tokens) - 1)
        shared = next((i for i in range(limit) if self._tokens[i] != tokens[i]), limit)
        if self._is_long(len(tokens)) != self._is_long(len(self._tokens)):
            shared = 0
        try:
            self._session.truncate(shared)
        except UnsupportedError:
            shared = shared if shared == len(self._tokens) == self._session.length else 0
        if shared == 0:
            self._session.reset()
        del self._tokens[shared:]

    def _read(self, tokens: list[int], options: RunOptions | None) -> Array:
        """Runs the tokens that the cache lacks, and gives the last one's logits."""
        # The mask's width chooses Phi-3's angles, so every chunk's must be that of the whole.
        chunk = len(tokens) if self._is_long(len(tokens)) and not self._pads else _CHUNK
        while True:
            first = len(self._tokens)
            new = tokens[first : first + chunk]
            end = first + len(new)
            width = -(-len(tokens) // _CHUNK) * _CHUNK if self._pads else end
            feed = self._feed(new, first, max(min(width, self.model.context_length), end))
            try:
                logits: Array = self._session.run(feed, options=options)[self._logits]
            except (InvalidArgumentError, InvalidModelError):
                if self._pads or first == 0 or len(new) == 1:
                    raise
                # Some graphs make a mask that fits only a first prompt, or a single token.
                self._keep_start_of(tokens[:1])
                chunk = len(tokens)
                continue
            self._tokens += new
            if end == len(tokens):
                return logits.reshape(-1)[: self.model.vocab_size]

    def _feed(self, new: list[int], first: int, width: int) -> dict[str, Array]:
        config, inputs = self._config, self.model._inputs
        feed = {config.input_ids: np.array([new], inputs[config.input_ids].dtype)}
        end = first + len(new)
        if info := inputs.get(config.attention_mask):
            feed[info.name] = mask = np.zeros((1, width), info.dtype)
            mask[0, :end] = 1
        if info := inputs.get(config.position_ids):
            positions = np.arange(first, end, dtype=info.dtype)[None]
            # Where a token has a time, a height and a width, those of text are all the same.
            is_threefold = len(info.shape or []) == 3
            feed[info.name] = np.stack([positions] * 3) if is_threefold else positions
        return feed
