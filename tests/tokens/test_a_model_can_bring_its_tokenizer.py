import codecs
import json
import pickle
import sys

import pytest

from callprep.v1 import pruning_pb2 as pb
from callprep_server.registry import ConfigError
from callprep_server.registry.config.reloading import Reloader
from callprep_server.tokens import deadline, tokenizer_files
from tests.support.calls import CHAT, send, user
from tests.tokens.services import service_with

# One token a word, saved as after training: with a length to cut and to pad every text to.
WORDS = {
    "version": "1.0",
    "truncation": {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0},
    "padding": {
        "strategy": {"Fixed": 8},
        "direction": "Right",
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "?",
    },
    "added_tokens": [],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {"type": "WordLevel", "vocab": {"?": 0, "rye": 1}, "unk_token": "?"},
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(WORDS))
    return tmp_path / "tokenizer.json"


def test_text_is_counted_with_the_file_and_called_an_estimate(path):
    alias = {"model": "openai:our-own", "tokenizer": path.name}
    service = service_with(path.parent, own=alias)

    def report(text):
        return send([user(text)], CHAT, through=service, model="team:own").report

    assert report("Roggenvollkornbrot " * 1000).tokens_before - report("").tokens_before == 1000
    assert report("rye").accuracy == pb.ACCURACY_ESTIMATED


def test_a_text_is_neither_cut_nor_padded(path):
    texts = ["rye", "", "pumpernickel " * 60_000]
    assert tokenizer_files.load(path.read_bytes()).count(texts) == [1, 0, 60_000]


def test_a_file_with_a_byte_order_mark_loads(path):
    path.write_bytes(codecs.BOM_UTF8 + json.dumps(WORDS, indent=1).replace("\n", "\r\n").encode())
    assert tokenizer_files.load(path.read_bytes()).count(["rye bread"]) == [2]


def test_counting_stops_at_the_deadline(path):
    loaded = tokenizer_files.load(path.read_bytes())
    with deadline.after(0), pytest.raises(deadline.Passed):
        loaded.count(["rye"])


def test_a_file_that_cannot_be_used_says_why(path, monkeypatch):
    with pytest.raises(ConfigError, match="No such file"):
        service_with(path.parent, own={"model": "openai:our-own", "tokenizer": "other.json"})
    for content in (b'{"model_max_length": 8}', b"\x0a\xff\x00", b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="is not a Hugging Face tokenizer"):
            tokenizer_files.load(path.read_bytes())
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ValueError, match="`tokenizers` extra"):
        tokenizer_files.load(path.read_bytes())


def test_the_file_is_followed_like_the_config(path):
    config, later = path.with_name("models.json"), path.with_name("later.json")
    config.write_text('{"providers": {}}')
    reloader = Reloader(config)

    def count(reloader):
        return reloader.current().tokenizers[later.name].count(["rye-bread"])

    config.write_text(json.dumps({"models": {"openai:our-own": {"tokenizer": later.name}}}))
    reloader.poll()
    assert (reloader.failures, reloader.current().tokenizers) == (1, {})
    path.rename(later)
    reloader.poll()
    assert count(reloader) == [1]
    reloader.poll()
    later.write_text(json.dumps(WORDS | {"pre_tokenizer": {"type": "Whitespace"}}))
    reloader.poll()
    assert count(reloader) == [3]
    later.write_text("{")
    reloader.poll()
    in_a_new_worker = pickle.loads(pickle.dumps(reloader))
    assert (reloader.failures, count(reloader), count(in_a_new_worker)) == (2, [3], [3])
