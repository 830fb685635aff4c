"""Whole cut histories, to be read like a page. `CALLPREP_UPDATE_SNAPSHOTS=1` writes them anew."""

import json
import os
from pathlib import Path

import pytest

from tests.support.calls import user
from tests.support.coding import acts, fit, says

SNAPSHOTS = Path(__file__).with_name("snapshots")


def module(name, functions):
    lines = [f'"""The {name} of the shop."""', "", "import decimal"]
    for n in range(functions):
        lines += ["", f"def {name}_rule_{n}(order):", f"    return order.total * rates.RATE_{n}"]
    return "\n".join(lines)


def report(failing):
    lines = [f"tests/test_cart.py::test_case_{n} PASSED" for n in range(16)]
    lines[9:9] = ["FAILED tests/test_cart.py::test_rounding - assert 10.01 == 10.0"] * failing
    return "\n".join([*lines, f"16 passed, {int(failing)} failed in 0.4s"])


def saying(text, step):
    return [{**step[0], "content": text}, step[1]]


def a_coding_run():
    todos = {
        "todos": ["[x] Find the cause", "[ ] Round once, at the end", "[ ] Add a changelog line"]
    }
    check = "from shop.cart import cart_total\nprint(cart_total(sample_order(3.335, 3)))\n"
    history = [user("Totals are off by a cent. Fix it.")]
    history += acts(
        "1", "read", {"path": "AGENTS.md"}, "Use Decimal for money. Never edit vendor/."
    )
    history += acts("2", "run", {"command": "pytest -v"}, report(failing=True))
    history += acts("3", "read", {"path": "shop/cart.py"}, module("cart", 12))
    history += acts(
        "4", "write", {"path": "check.py", "content": check + module("old", 12)}, "Written."
    )
    found = "Patching tax.py does not work: the cart rounds each line first."
    history += saying(found, acts("5", "read", {"path": "shop/tax.py"}, module("tax", 12)))
    history += acts("6", "todo_write", todos, "Saved.")
    for name in ("shipping", "coupons", "refunds"):
        history += acts(name, "read", {"path": f"shop/{name}.py"}, module(name, 10))
    edit = {"path": "shop/cart.py", "old": "round(line, 2)", "new": "line"}
    history += acts("7", "edit", edit, "Edited.") + acts(
        "8", "run", {"command": "pytest -v"}, report(False)
    )
    return fit(history, 1750, recall_tool="recall")


def a_support_chat():
    def orders(first):
        return json.dumps(
            [
                {
                    "id": f"ord_{n}",
                    "status": "failed" if n == 5 else "sent",
                    "parcel": {"tracking": f"JD{n}00"},
                }
                | {
                    "items": [
                        {"sku": f"SKU-{n}-{k}", "name": "A blue mug, large"} for k in range(3)
                    ]
                }
                for n in range(first, first + 8)
            ]
        )

    policy = "\n".join(
        f"{n}. Clause {n} of the returns policy applies to your case." for n in range(40)
    )
    history = [user("Hello, I am ann_77."), says("Hello Ann. How can I help?")]
    history += [
        user("Refund order ord_2."),
        *acts("1", "refund", {"id": "ord_2"}, "Denied: too late."),
    ]
    history += [says(f"I could not refund ord_2.\n{policy}\nShall I send you a voucher instead?")]
    history += [user("Yes, do that."), *acts("2", "voucher", {"user": "ann_77"}, "Sent V-9921.")]
    history += [says("Voucher V-9921 is on its way."), user("Where are my other orders?")]
    history += acts("3", "orders", {"page": 1}, orders(1)) + acts(
        "4", "orders", {"page": 2}, orders(9)
    )
    history += [says("All were sent but ord_5, whose payment failed."), user("Pay it again.")]
    return fit(history, 2000, low_water_percent=50)


def outputs_as_user_messages():
    history = [user("Say hello."), says("Hello."), user("Now find which module rounds twice.")]
    for name in ("cart", "tax", "shipping", "coupons", "refunds", "stock"):
        history += [says(f"I will read it.\n```sh\ncat shop/{name}.py\n```")]
        history += [user(f"Observation:\n{module(name, 6)}")]
    return fit(history, 760)


def page(messages):
    lines = []
    for message in messages:
        content = message["content"] or []
        lines += [f"=== {message['role']}"]
        lines += [content] if isinstance(content, str) else [block["text"] for block in content]
        for call in message.get("tool_calls", []):
            lines += [f"calls {call['function']['name']} {call['function']['arguments']}"]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("run", [a_coding_run, a_support_chat, outputs_as_user_messages])
def test_the_model_sees_what_the_snapshot_shows(run):
    snapshot, seen = SNAPSHOTS / f"{run.__name__}.txt", page(run())
    if os.environ.get("CALLPREP_UPDATE_SNAPSHOTS"):
        snapshot.write_text(seen, encoding="utf-8")
    assert seen == snapshot.read_text(encoding="utf-8")
