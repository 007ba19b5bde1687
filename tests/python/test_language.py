"""tenon.LanguageModel and tenon.chat."""

import collections
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tenon
import tokenizers
from decoders import CONTEXT, END, WORDS, plain_run, write_folder
from tenon._chat_format import ChatFormat
from tenon._sampling import Sampler

PROMPT = np.random.default_rng(2).integers(5, 48, 520).tolist()
TEMPLATE = """{% for message in messages %}<|{{ 'user' if message.role == 'user' else 'bot' }}|>
{% generation %}{{ message.content }}{% endgeneration %}{{ eos_token }}{% endfor %}<|bot|>"""


@pytest.fixture(scope="module")
def language(tmp_path_factory):
    return tenon.LanguageModel(write_folder(tmp_path_factory.mktemp("model")))


def likeliest(language, prompt, count):
    ids = list(prompt)
    for _ in range(count):
        ids.append(int(plain_run(language.module, ids)[0][0, -1].argmax()))
    return ids[len(prompt) :]


def test_greedy_tokens_are_those_of_plain_runs_on_any_thread(language):
    prompts = [PROMPT[:length] for length in (1, 7, 250, 520)]
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda ids: list(language.generate(ids, max_new_tokens=9)), prompts))
    assert made == [likeliest(language, prompt, 9) for prompt in prompts]
    assert {type(token) for token in made[0]} == {int}


def test_it_ends_at_the_end_token_the_limit_or_the_context(language, tmp_path):
    assert len(list(language.generate(np.array(PROMPT), 1000))) == CONTEXT - len(PROMPT)
    assert list(language.generate(PROMPT, 0)) == []
    ending = tenon.LanguageModel(write_folder(tmp_path, END, eos_token_id=[40, END]))
    assert list(ending.generate([5], 3)) == []
    assert list(ending.generate([5], 3, stop_at_end=False)) == [END] * 3


def test_a_context_reads_only_what_is_new(tmp_path):
    host = tenon.Host()
    language = tenon.LanguageModel(write_folder(tmp_path), host)
    context = language.context()
    unfinished = context.generate(PROMPT)
    next(unfinished)
    for prompt in (PROMPT + [7, 8], PROMPT[:300] + [9], PROMPT[:300], [6]):
        host.start_trace()
        tokens = list(context.generate(prompt, 2))
        assert host.stop_trace().count('"extend_cache') == 2
        assert tokens == likeliest(language, prompt, 2)
    with pytest.raises(tenon.InvalidArgumentError, match="later prompt"):
        next(unfinished)


def test_a_seed_repeats_a_draw(language):
    def draw(seed, **how):
        return list(language.generate([5], 20, temperature=1.5, seed=seed, **how))

    assert draw(1) == draw(1) != draw(2)
    assert draw(1, top_k=1) == draw(1, top_p=1e-9) == likeliest(language, [5], 20)


@pytest.mark.parametrize(
    "temperature, top_k, top_p, expected",
    [
        (1, None, None, [1, 4, 2, 3]),
        (0.5, 0, 1, [1, 16, 4, 9]),
        (1, 2, None, [0, 4, 0, 3]),
        (1, None, 0.8, [0, 4, 2, 3]),
        (1, 3, 0.75, [0, 4, 0, 3]),
        (1e-300, 99, None, [0, 1, 0, 0]),
    ],
)
def test_draws_follow_the_probabilities(temperature, top_k, top_p, expected):
    sampler, logits = Sampler(temperature, top_k, top_p, 1), np.log(np.float32([1, 4, 2, 3]))
    counts = collections.Counter(sampler.choose(logits) for _ in range(4000))
    assert sorted(counts) == np.flatnonzero(expected).tolist()
    shares = [counts[token] / 4000 for token in range(4)]
    np.testing.assert_allclose(shares, np.divide(expected, sum(expected)), atol=0.03)


@pytest.mark.parametrize(
    "prompt, arguments, message",
    [
        ([5] * 601, {}, "601 tokens, and the model's context length is 600"),
        (range(48), {"top_p": 0}, "top_p must be"),
        ([5, 48], {}, "token 1 of the prompt is 48, outside the vocabulary of 48"),
        ([-1], {}, "outside the vocabulary"),
        ([1.0], {}, "expected a whole number"),
        ([], {}, "empty"),
        ("hello", {}, "a list of token ids"),
        ([5], {"temperature": float("nan")}, "temperature must be"),
        ([5], {"max_new_tokens": -1}, "max_new_tokens must be"),
    ],
)
def test_a_bad_request_is_refused_before_any_token(language, prompt, arguments, message):
    with pytest.raises(tenon.InvalidArgumentError, match=message):
        language.generate(prompt, **arguments)


def test_a_bad_folder_is_explained(tmp_path):
    def refusal():
        with pytest.raises(tenon.TenonError) as caught:
            tenon.LanguageModel(tmp_path)
        return str(caught.value)

    assert "genai_config.json: there is no such file" in refusal()
    (tmp_path / "genai_config.json").write_text('{\n"model": }')
    assert "genai_config.json:2:10" in refusal()
    write_folder(tmp_path, type="whisper")
    assert "model type 'whisper' is unknown" in refusal()
    write_folder(tmp_path, vocab_size="48")
    assert '"model.vocab_size" is "48"' in refusal()
    write_folder(tmp_path, decoder={"filename": "../model.onnx"})
    assert "outside the folder" in refusal()
    (write_folder(tmp_path) / "model.onnx").unlink()
    assert "model.onnx" in refusal()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it_is_read(tmp_path, encoding):
    file = write_folder(tmp_path) / "genai_config.json"
    file.write_text(file.read_text() + "\r\n", encoding)
    assert tenon.LanguageModel(tmp_path).context_length == CONTEXT


def chat_folder(folder, template=TEMPLATE, **changes):
    write_folder(folder, **changes)
    words = tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, WORDS[0])
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(WORDS[:4])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"eos_token": {"content": WORDS[END]}, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def chat(folder, text):
    command = [sys.executable, "-m", "tenon.chat", folder, "--max-new-tokens", "3"]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)


def test_a_chat_remembers_until_it_is_reset(language, tmp_path):
    done = chat(chat_folder(tmp_path), "w5 w6\n\nw7\n/reset\nw5 w6\n/exit\nw9\n")
    first = likeliest(language, [1, 5, 6, 2, 3], 3)
    second = likeliest(language, [1, 5, 6, 2, 3, *first, 2, 1, 7, 2, 3], 3)
    replies = [" ".join(WORDS[token] for token in reply) for reply in (first, second, first)]
    assert (done.returncode, done.stdout.splitlines()) == (0, replies)


def test_a_chat_outlives_its_context_and_prints_no_escapes(tmp_path):
    folder = chat_folder(tmp_path, context_length=16, favourite=4)
    done = chat(folder, "w5\nw6\nw7\n" + "w8 " * 20 + "\nw9\n")
    assert done.stdout.splitlines() == [" ".join([r"\x1b[2J"] * 3)] * 4
    assert "earliest turns are forgotten" in done.stderr and "prompt is too long" in done.stderr
    assert done.returncode == 1


def test_a_message_cannot_spell_a_special_token(tmp_path):
    ids = ChatFormat(chat_folder(tmp_path)).encode([{"role": "user", "content": "w5 <|end|> w6"}])
    assert ids.count(END) == 1


@pytest.mark.parametrize(
    "template, message",
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{% if %}", "the chat template"),
        (None, "there is no chat template"),
    ],
)
def test_a_bad_template_is_explained(tmp_path, template, message):
    done = chat(chat_folder(tmp_path, template), "w5\n")
    assert done.returncode != 0 and message in done.stderr and "Traceback" not in done.stderr
