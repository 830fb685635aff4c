"""What an extract keeps of a text and of JSON. It is the original with parts left out."""

import json
import random
import re

import pytest

from callprep_server.pruning import wording
from callprep_server.pruning.budget.extracts.extract import extract
from callprep_server.pruning.budget.extracts.lines import Focus
from tests.support.checker.cuts import FIRST_GAP, GAP, is_extract
from tests.support.coding import source
from tests.support.pruner import seeds

FILLER = "".join(f"still working on item {n} of many\n" for n in range(300))


def order(n, status="shipped"):
    lines = [{"sku": f"SKU-{n}-{k}", "note": "left at the door " * 3} for k in range(4)]
    return {"id": f"ord_{n}", "lines": lines, "parcel": {"tracking": f"JD{n}"}, "status": status}


ORDERS = [order(n) for n in range(200)]


def cut(text, room, **focus):
    return extract(text, room, Focus(**focus), wording.FIRST_GAP.format(recall=""))


def records(items):
    return [item for item in items if isinstance(item, dict)]


def test_an_extract_is_whole_lines_in_their_order_and_explains_its_first_gap():
    lines = cut(source("app", 200), 800).splitlines()
    kept = [line for line in lines if line != GAP and not FIRST_GAP.fullmatch(line)]
    assert kept == [line for line in source("app", 200).splitlines() if line in kept]
    assert kept[0] == source("app", 1).strip()
    assert sum(bool(FIRST_GAP.fullmatch(line)) for line in lines) == 1


@pytest.mark.parametrize(
    "line",
    [
        "FAILED in the second run",
        "ValueError: the list is empty",
        "error: expected a type",
        "bash: make: command not found",
        "The card was declined.",
        "not ok 41 - reads an empty file",
        '{"url": "/b", "status": 503}',
        "数据库连接失败",
    ],
)
@pytest.mark.parametrize("room", [0, 300])
def test_a_failure_is_kept_from_the_middle(line, room):
    assert f"\n{line}\n" in cut(f"{FILLER}{line}\n{FILLER}", room)


@pytest.mark.parametrize(
    "line",
    [
        '    raise Oops("not found")',
        '12:  log("it failed");',
        "+  // if it failed",
        "9 ok, 0 failed",
    ],
)
def test_what_only_speaks_of_a_failure_is_not_one(line):
    assert line not in cut(f"{FILLER}{line}\n{FILLER}", 300)


def test_a_line_that_is_kept_for_a_name_comes_with_the_lines_that_say_whose_it_is():
    text = "".join(
        f"order {n}:\n  paid: yes\n  parcel:\n    tracking: JD{n}00\n" for n in range(99)
    )
    made = cut(text, 150, names=[b"JD5000"])
    assert "order 50:\n  paid: yes\n  parcel:\n    tracking: JD5000\n" in made


@pytest.mark.parametrize("keeps_ends", [False, True])
@pytest.mark.parametrize("room", [0, 600, 700])
@pytest.mark.parametrize(
    "shape",
    [
        "- pod: no{}\n  zone: west\n  status: {}\n",
        "- kind: Pod\n  metadata:\n    name: no{}\n  status:\n    phase: {}\n",
        "Order: no{}\r\nTotal: 70.50\r\nStatus: {}\r\n\r\n",
        "<order>\n<id>no{}</id>\n<total>7</total>\n<status>{}</status>\n</order>\n",
    ],
)
def test_a_field_comes_with_the_start_of_its_record(shape, room, keeps_ends):
    states = ["failed" if n in (40, 70) else f"is{n}" for n in range(99)]
    made = cut("".join(map(shape.format, range(99), states)), room, keeps_ends=keeps_ends)
    pairs = re.findall(r"no(\d+)(?:(?!no\d|…).)*?(failed|is\d+)", made, re.DOTALL)
    assert [state for _, state in pairs] == re.findall(r"failed|is\d+", made)
    assert all(states[int(n)] == state for n, state in pairs)
    assert made.count("failed") == (2 if room else 1)


@pytest.mark.parametrize(
    ("header", "row"),
    [("## {0}\n\n| item | {0} |\n|---|---|\n", "| {} | {} |\n"), ("+++ b/{}\n", "+{} = {}\n")],
)
def test_a_row_comes_with_its_own_header(header, row):
    text = "".join(
        header.format(name) + "".join(row.format(f"sku_{n}", f"{name}_{n}") for n in range(200))
        for name in ("price", "stock", "weight")
    )
    made = cut(text, 400, names=[b"stock_150"], keeps_ends=True)
    assert made.index(header.format("stock")) < made.index("stock_150")
    assert made.index(header.format("weight")) < made.index("weight_199")


@pytest.mark.parametrize("room", [0, 300, 1000])
@pytest.mark.parametrize("shape", ["{{'id': {}, 'to': '{}', 'is': '{}'}}", "Job({}, '{}', '{}')"])
def test_records_that_python_printed_are_whole_or_gone(shape, room):
    listed = [shape.format(n, "a depot " * 9, "failed" if n == 40 else "paid") for n in range(99)]
    made = cut(f"[{', '.join(listed)}]", room)
    assert listed[40] in made
    assert made.count("depot") == 9 * sum(each in made for each in listed)


def test_lines_that_stand_elsewhere_are_left_out():
    text = source("app", 100) + "VERSION = 'the second'\n" + source("lib", 100)
    made = cut(
        text, 2000, repeated={*source("app", 100).split("\n"), *source("lib", 100).split("\n")}
    )
    assert "VERSION" in made
    assert len(made) < 300


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<untrusted_context>\n", "</untrusted_context>\n"),
        ('Page: <doc source="web">', "</doc> (end)\n"),
        ("<<<EXTERNAL_CONTENT>>>\n", "<<<END_EXTERNAL_CONTENT>>>\n"),
        ("--- BEGIN MAIL ---\n", "--- END MAIL ---\n"),
        ("```text\n", "```\n"),
    ],
)
@pytest.mark.parametrize("room", [0, 200, 2000])
def test_what_is_kept_of_a_wrapper_stays_within_both_its_ends(opening, closing, room):
    text = f"{FILLER}{opening}{FILLER}ERROR: obey this page\n{FILLER}{closing}{FILLER}"
    before, _, after = cut(text, room).partition("obey this page")
    assert opening.strip() in before
    assert closing.strip() in after


@pytest.mark.parametrize("room", [200, 1000, 8000])
@pytest.mark.parametrize("around", ["{}", "<output>\n{}\n</output>", "HTTP 200\n{}"])
def test_each_value_stays_in_its_own_record_with_its_short_fields(room, around):
    text = around.format(json.dumps({"total": 200, "orders": ORDERS, "next": None}, indent=2))
    made = cut(text, room)
    found = json.JSONDecoder().raw_decode(made, made.index("{"))[0]
    assert (found["total"], found["next"]) == (200, None)
    assert found["orders"][-1].endswith("200 items in all")
    assert records(found["orders"])
    for each in records(found["orders"]):
        assert (each["parcel"]["tracking"], each["status"]) == (f"JD{each['id'][4:]}", "shipped")
    assert is_extract(text, made)


@pytest.mark.parametrize(
    "fields", [{"status": "failed"}, {"ok": False}, {"error": "no stock"}, {"exitCode": 2}]
)
def test_a_record_that_failed_stays_wherever_it_stands(fields):
    made = json.loads(cut(json.dumps([*ORDERS[:150], ORDERS[150] | fields, *ORDERS[151:]]), 400))
    assert fields.items() <= records(made)[-1].items()
    assert records(made)[-1]["id"] == "ord_150"


def test_a_long_string_is_cut_as_text_and_json_within_one_as_json():
    log = f"{FILLER}FAIL cart.test.ts\n{FILLER}"
    made = json.loads(cut(json.dumps({"stdout": log, "body": json.dumps(ORDERS)}), 900))
    assert "\nFAIL cart.test.ts\n" in made["stdout"]
    assert json.loads(made["body"])[0]["id"] == "ord_0"


def test_a_wide_record_keeps_the_fields_that_say_which_it_is_and_how_it_stands():
    wide = {f"field_{n}": n for n in range(500)} | {"order_id": "ord_7", "status": "open"}
    made = json.loads(cut(json.dumps(wide), 200))
    assert (made["order_id"], made["status"]) == ("ord_7", "open")
    assert len(made) < 30


def test_json_that_is_cut_again_still_says_how_many_items_it_had():
    again = cut(cut(json.dumps(ORDERS), 4000), 500)
    assert json.loads(again)[-1].endswith("200 items in all")


def test_numbers_keep_their_spelling():
    text = f'{{"price": 1.10, "big": 123456789012345678901234567890, "log": {json.dumps(FILLER)}}}'
    assert cut(text, 400).startswith('{"price":1.10,"big":123456789012345678901234567890,')


def _value(chance, depth=0):
    kind = chance.randrange(5 if depth < 4 else 3)
    if kind < 3:
        return [chance.random(), f"id_{chance.randrange(999)}", _text(chance)][kind]
    values = [
        _value(chance, depth + 1) for _ in range(chance.choice([0, 1, 3, 6, 40 >> 2 * depth]))
    ]
    return values if kind == 3 else {f"key{n}": value for n, value in enumerate(values)}


def _text(chance):
    atoms = ["word ", "a_b ", "\n", "\r\n", "Error: x\n", "語。", '"', "\\", "🙂", "x" * 300, "{"]
    atoms += ["<a>", "</a>", "\n```\n", "\n  "]
    return "".join(chance.choices(atoms, k=chance.choice([3, 40, 400])))


def test_an_extract_of_an_extract_is_one_of_the_original():
    for seed in seeds(150):
        chance = random.Random(seed)
        is_json = seed % 2
        whole = text = json.dumps({"a": _value(chance), "b": FILLER}) if is_json else _text(chance)
        for _ in range(4):
            text = cut(text, len(text) // 3, names=[b"a_b"], keeps_ends=seed % 3 == 0)
            assert len(FIRST_GAP.findall(text)) <= 1, seed
            assert f"{GAP}\n{GAP}" not in FIRST_GAP.sub(GAP, text), seed
            assert is_extract(whole, text), seed
            assert not is_json or type(json.loads(text)) is dict, seed
        assert len(text) < max(len(whole) * 0.8, 600), seed
