"""The page of `--html`. Those that open it need Chromium and ChromeDriver on PATH."""

import json
import os
import re
import shutil
import stat
import subprocess
import urllib.request

import pytest

from callprep_server.cli import main
from tests.replay import shapes
from tests.replay.shapes import GPT
from tests.support.calls import CHAT, pruned

MARKUP = "</script><!--<img src=x onerror=\"document.title='ran'\"> {data} \ud83d"
OFFLINE = "disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture(scope="module")
def browser():
    """A function that sends one WebDriver command."""
    with subprocess.Popen(
        ["chromedriver", "--port=0"], stdout=subprocess.PIPE, text=True
    ) as driver:
        port = next(m[1] for line in driver.stdout if (m := re.search(r"ly on port (\d+)", line)))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def send(path, body=None, method="POST"):
            url, data = f"http://127.0.0.1:{port}/session{path}", json.dumps(body or {}).encode()
            with direct.open(urllib.request.Request(url, data, method=method)) as answer:
                return json.load(answer)["value"]

        flags = ["headless", "disable-gpu", "disable-sync", *OFFLINE.split()]
        flags += ["no-sandbox"] * (os.geteuid() == 0)
        options = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags}}
        try:
            session = send("", {"capabilities": {"alwaysMatch": options}})["sessionId"]
            yield lambda path, **body: send(f"/{session}/{path}", body)
            send(f"/{session}", method="DELETE")
        finally:
            driver.terminate()


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        browser("url", url=path.as_uri())

    def value(self, expression):
        return self.browser("execute/sync", script=f"return {expression}", args=[])

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => e.textContent)")

    def act(self, selector, action, **body):
        (element,) = self.browser("element", using="css selector", value=selector).values()
        self.browser(f"element/{element}/{action}", **body)


@pytest.fixture
def write(replay, tmp_path):
    def write(run, budgets):
        body = {"model": GPT} | shapes.chat(run)
        return replay(
            [body], "--html", tmp_path / "page.html", budgets=budgets
        ), tmp_path / "page.html"

    return write


def test_the_page_is_private_and_content_cannot_end_its_data(write):
    _, path = write([shapes.Step("a", {}, MARKUP)], "5000")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.read_text().count("</script>") == 2


def test_the_page_never_replaces_a_log(log, capsys):
    path = log([{"model": GPT} | shapes.chat([])])
    assert main(["replay", str(path), "--html", str(path)]) == 1
    assert "is one of the logs" in capsys.readouterr().err


@pytest.mark.programs
def test_a_stumble_leads_to_what_was_left_out(browser, write):
    run = shapes.steps()
    result, path = write(run, "5000,9000")
    page, (row, _) = Page(browser, path), result["budgets"]
    page.act("tr[data-budget='5000']", "click")
    assert len(page.texts("#tradeoff circle")) == 3
    assert len(page.texts("#timeline .cut")) == row["cuts"]
    assert len(page.texts("#timeline .stumble")) == row["stumbles"]

    page.act("#next-stumble", "click")
    call = int(page.value("document.getElementById('step').value"))
    sent = pruned(shapes.chat(run[: call - 1])["messages"], CHAT, model=GPT, max_input_tokens=5000)
    page.value("document.querySelectorAll('.side:nth-child(2) button').forEach(b => b.click())")
    shown = "\n".join(page.texts(".side:nth-child(2) pre"))
    assert re.findall(r"value_\w+", shown) == re.findall(r"value_\w+", str(sent))

    page.act("#status button", "click")
    assert page.texts("#matches") == ["Messages with it: 0 sent, 1 left out"]
    assert page.texts(".side:last-child mark") == [run[call - 1].input["symbol"]]


@pytest.mark.programs
def test_content_stays_text_and_nothing_is_loaded(browser, write):
    page = Page(browser, write([shapes.Step("a", {}, MARKUP)], "5000")[1])
    page.act("#search", "value", text="<IMG src")
    assert page.texts("mark") == ["<img src"]
    assert MARKUP[:-1] in page.texts(".side pre")[0]
    assert page.value("[document.title, document.images.length]") == ["callprep replay", 0]
    assert page.value("performance.getEntriesByType('resource')") == []
    assert browser("se/log", type="browser") == []


@pytest.mark.programs
def test_a_long_run_draws_only_a_part_of_its_messages_at_once(browser, write):
    page = Page(browser, write(shapes.steps(1000, lines=8), "20k")[1])
    page.act("tr[data-budget='0']", "click")
    page.act("#step", "value", text="9999\n")
    assert page.value("document.getElementById('step').value") == "1001"
    assert len(page.texts("#messages .row")) == 100
    page.act("#search", "value", text="value_999_7 ")
    assert page.texts("#matches") == ["Messages with it: 1 sent, 0 left out"]
