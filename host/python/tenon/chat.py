"""A chat with a language model, in the terminal: python -m tenon.chat FOLDER"""

import argparse
import io
import itertools
import os
import re
import sys
from typing import TYPE_CHECKING, Any

from ._host import Host
from ._language import LanguageModel
from ._reports import InvalidArgumentError, InvalidConfigError, TenonError
from ._sampling import Sampler

if TYPE_CHECKING:
    from ._chat_format import ChatFormat, Message

# What a terminal would obey, and what reorders the text around it.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def _note(text: object) -> None:
    print(f"tenon.chat: {_printable(str(text))}", file=sys.stderr, flush=True)


class _Conversation:
    def __init__(
        self, model: LanguageModel, form: "ChatFormat", system: str | None, longest: int
    ) -> None:
        self._context = model.context()
        self._form = form
        self._start = [] if system is None else [{"role": "system", "content": system}]
        self._longest = longest
        self.turns: list[Message] = []

    def _fitted(self, asked: "Message") -> tuple[list["Message"], list[int]]:
        """The latest turns that leave room for a reply, and their prompt."""
        length = self._context.model.context_length
        turns = [*self.turns, asked]
        while True:
            prompt = self._form.encode(self._start + turns)
            if len(turns) == 1 or len(prompt) + min(self._longest, length // 4) <= length:
                return turns, prompt
            del turns[:2]

    def reply(self, text: str, sampling: dict[str, Any]) -> None:
        turns, prompt = self._fitted({"role": "user", "content": text})
        tokens = self._context.generate(prompt, self._longest, **sampling)
        if len(turns) <= len(self.turns):
            _note("the context is full, so the earliest turns are forgotten")
        said = []
        try:
            for piece in self._form.decode(
                itertools.takewhile(lambda token: token != self._form.end_token, tokens)
            ):
                said.append(piece)
                print(_printable(piece), end="", flush=True)
        except KeyboardInterrupt:
            pass  # it ends the reply, and not the chat
        print(flush=True)
        self.turns = [*turns, {"role": "assistant", "content": "".join(said)}]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tenon.chat",
        description="Chats with a language model. Each line of input is one message.",
        epilog="/reset starts again, Ctrl-C ends a reply, and /exit or Ctrl-D ends the chat.",
    )
    parser.add_argument("folder", help="with genai_config.json, tokenizer.json and a chat template")
    parser.add_argument("--system", metavar="TEXT", help="the system message")
    parser.add_argument("--max-new-tokens", type=int, default=1024, metavar="N", help="of a reply")
    parser.add_argument("--temperature", type=float, default=0, metavar="T", help="0 is greedy")
    parser.add_argument("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    parser.add_argument("--top-p", type=float, metavar="P", help="or from those that make up P")
    parser.add_argument("--seed", type=int, metavar="N", help="makes the draws repeatable")
    parser.add_argument("--config", metavar="FILE", help="Tenon's config file")
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="default: all")
    return parser


def _chat(conversation: _Conversation, sampling: dict[str, Any]) -> int:
    """Gives the exit status, which for piped input tells whether every line was answered."""
    status = 0
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "").strip()
        except EOFError:
            return status
        if line == "/exit":
            return status
        if line == "/reset":
            conversation.turns.clear()
        elif line:
            try:
                conversation.reply(line, sampling)
            except InvalidArgumentError as error:
                _note(error)
                status = 0 if sys.stdin.isatty() else 1


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(arguments)
    sampling = {key: getattr(given, key) for key in ("temperature", "top_k", "top_p", "seed")}
    try:
        Sampler(**sampling)
    except InvalidArgumentError as error:
        parser.error(str(error))
    if given.max_new_tokens < 1 or given.threads < 0:
        parser.error("--max-new-tokens must be 1 or more, and --threads 0 or more")
    try:
        from ._chat_format import ChatFormat
    except ImportError as error:
        _note(f"{error}; install Tenon with its `chat` extra, or: pip install jinja2 tokenizers")
        return 1
    if isinstance(sys.stdin, io.TextIOWrapper) and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
        sys.stdout.reconfigure(errors="replace")
    try:
        model = LanguageModel(given.folder, Host(given.config, threads=given.threads))
        form = ChatFormat(model.folder)
        return _chat(_Conversation(model, form, given.system, given.max_new_tokens), sampling)
    except TenonError as error:
        _note(error)
        return 2 if isinstance(error, InvalidConfigError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return 1


if __name__ == "__main__":
    sys.exit(main())
