"""The cache and a stream do the work for a message once, whether a history goes on or goes back.

The work is measured by which messages reach the tokenizer.
"""

import re
import tracemalloc

import pytest

from callprep.v1 import pruning_pb2 as pb
from callprep_server.tokens import vocabularies
from tests.support import calls
from tests.support.channels import by_cache, every_way, formats
from tests.support.histories.markers import MARKED_FORMATS, marked_at_the_end
from tests.support.histories.sketch import chat, reworded
from tests.support.pruner import new_service, prune


@pytest.fixture
def read_by(monkeypatch):
    """`read_by(send, messages)` gives the numbers of the messages that the call tokenized."""
    texts, count = [], vocabularies._tokens

    def counting(batch, *arguments, **keywords):
        texts.extend(text for text in batch if "<callprep-note>" not in text)  # It quotes others.
        return count(batch, *arguments, **keywords)

    def read_by(send, messages):
        texts.clear()
        send(messages)
        return sorted(int(number) for number in re.findall(r"<[mx](\d+)>", " ".join(texts)))

    monkeypatch.setattr(vocabularies, "_tokens", counting)
    return read_by


@pytest.fixture(params=[{}, {"max_input_tokens": 400}], ids=["whole", "cut"])
def options(request):
    return request.param


@pytest.fixture
def messages(route):
    return chat(route, 60)[route.key]


@pytest.fixture
def send(way, route, typed, options):
    return way(new_service(), route, chat(route, 0), typed, **options)


@formats()
def test_with_the_cache_off_every_message_is_read_again(route, typed, messages, read_by):
    send = by_cache(new_service(cache_bytes=0), route, chat(route, 0), typed)
    send(messages[:101])
    assert read_by(send, messages[:103]) == list(range(103))


@formats()
@every_way
def test_going_on_reads_only_the_new_messages(send, messages, read_by):
    assert read_by(send, messages[:101]) == list(range(101))
    assert read_by(send, messages[:103]) == [101, 102]
    assert read_by(send, messages[:103]) == []


@formats()
@every_way
@pytest.mark.parametrize("index", [100, 97, 70])
def test_an_edit_reads_nothing_before_it(send, messages, read_by, index):
    send(messages[:101])
    messages[index] = reworded(messages[index], "<m", "an edit <x")
    read = read_by(send, messages[:103])
    assert read[0] == index
    assert read[-2:] == [101, 102]


@formats()
@every_way
@pytest.mark.parametrize("kept", [99, 71])
def test_a_roll_back_reads_only_what_is_added_after_it(send, messages, read_by, kept):
    send(messages[:101])
    assert read_by(send, messages[:kept]) == []
    assert read_by(send, [*messages[:kept], *messages[111:113]]) == [111, 112]


@formats(*MARKED_FORMATS)
@every_way
def test_a_moved_marker_reads_nothing_before_its_old_place(route, send, messages, read_by):
    send(marked_at_the_end(route, messages[:101]))
    for end in range(103, 120, 2):
        read = read_by(send, marked_at_the_end(route, messages[:end]))
        assert read in ([end - 2, end - 1], [end - 3, end - 2, end - 1])


@formats(*MARKED_FORMATS)
@every_way
def test_a_moved_marker_changes_no_cut(route, typed, options, send, messages):
    for end in range(81, 120, 2):
        plain = prune(route, {**chat(route, 0), route.key: messages[:end]}, typed=typed, **options)
        marked = send(marked_at_the_end(route, messages[:end])).report
        cuts = [edit for edit in marked.edits if edit.cause != pb.CAUSE_CACHE_MARKER]
        assert (cuts, marked.tokens_after) == (list(plain.report.edits), plain.report.tokens_after)


def test_a_cached_history_keeps_no_request_alive_but_its_last():
    """With so much behind the messages, each request is split anew into slices of itself."""
    service, rest = new_service(), "word " * 20_000

    def send(turns):
        calls.send({"messages": [calls.user("And?")] * turns, "system": rest}, through=service)

    send(1)  # It loads the rest.
    tracemalloc.start()
    for turns in range(2, 22):
        send(turns)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(rest) < held < 8 * len(rest)
