"""Valid Anthropic Messages bodies."""

from tests.support.histories.writing import PNG, Writer


class Anthropic(Writer):
    def _block(self, kind, **fields):
        return self.odd({"type": kind, **fields, **self.marker()})

    def _text(self):
        return self._block("text", text=self.text())

    def _image(self):
        inline = {"type": "base64", "media_type": "image/png", "data": PNG}
        linked = {"type": "url", "url": f"https://img.test/{self.tag('i')}"}
        return self._block("image", source=self.pick(inline, linked))

    def opening(self):
        self._system = self.pick(self.text(), [self._text()])
        self._deferred = ("refund",)  # Tools that results load.
        self._late = []  # Hosted results that open the next assistant message.

    def ask(self):
        if self._late:
            self.answer()
        blocks = [self._text(), *self.maybe(0.4, self._image())]
        blocks += self.maybe(0.1, {"type": "hologram", **self.arguments()})
        if self.messages and self.messages[-1]["role"] == "system":
            self.answer()
        self.say("user", self.pick(self.text(), blocks))
        if self.chance(0.04):
            self.say("system", [{"type": "text", "text": self.text()}])

    def _thinking(self):
        signed = {"type": "thinking", "thinking": self.text(), "signature": self.tag("sig")}
        hidden = {"type": "redacted_thinking", "data": self.tag("secret")}
        return self.maybe(
            1 if self.route.manual_thinking else 0.7, self.pick(signed, signed, hidden)
        )

    def _hosted(self):
        call_id = self.tag("srvtoolu")
        found = [{"type": "web_search_result", "encrypted_content": self.output(), "url": "u"}]
        loaded = {"tool_references": [{"type": "tool_reference", "tool_name": "refund"}]}
        name, kind, content = self.pick(
            ("web_search", "web_search_tool_result", found),
            ("code_execution", "code_execution_tool_result", {"stdout": self.output()}),
            ("tool_search_tool_bm25", "tool_search_tool_result", loaded),
        )
        return (
            self._block("server_tool_use", id=call_id, name=name, input=self.arguments()),
            self._block(kind, tool_use_id=call_id, content=content),
        )

    def _lead_in(self):
        blocks, self._late = self._late, []
        if not blocks and self.chance(0.04) and not self.route.manual_thinking:
            blocks.append({"type": "compaction", "content": self.text()})
        blocks += self._thinking()
        if self.chance(0.2):
            blocks += [*self._hosted(), *self._thinking()]
        return blocks

    def _result(self, call_id):
        content = self.output()
        if self.chance(0.4):
            content = [self._block("text", text=content), *self.maybe(0.3, self._image())]
        elif self.chance(0.08):
            self._deferred += (self.tag("loaded"),)
            content = [{"type": "tool_reference", "tool_name": self._deferred[-1]}]
        return self._block("tool_result", tool_use_id=call_id, content=content)

    def step(self):
        blocks, caller = self._lead_in() + self.maybe(0.4, self._text()), {}
        if self.chance(0.12) and not self.route.manual_thinking:
            host, result = self._hosted()
            blocks.append(host)
            self._late = [result]
            if host["name"] == "code_execution":
                caller = {"caller": {"type": "code_execution_20260120", "tool_id": host["id"]}}
        calls = [
            self._block("tool_use", id=call_id, name=name, input=self.arguments(), **caller)
            for call_id, name in self.calls()
        ]
        split = len(calls) > 1 and self.chance(0.15)
        self.say("assistant", blocks + (calls[:1] if split else calls))
        if split:
            self.say("assistant", calls[1:])
        results = [self._result(call["id"]) for call in self.shuffled(calls)]
        self.say("user", results + ([] if self._late else self.maybe(0.15, self._text())))
        if not self._late and self.chance(0.05):
            tool = {"type": "tool_reference", "name": self.tag("loaded")}
            self.say("system", [{"type": "tool_addition", "tool": tool}])

    def answer(self):
        blocks = self._lead_in()
        self.say("assistant", [*blocks, self._text()] if blocks else self.text())

    def body(self):
        thinking = self.route.thinking or {"type": "adaptive"}
        tools = [{"name": n, "input_schema": s, **self.marker()} for n, s in self.schemas()]
        tools += [{"name": n, "input_schema": {}, "defer_loading": True} for n in self._deferred]
        body = {"model": self.route.model, "max_tokens": 1024, "system": self._system}
        return self.odd({**body, "messages": self.messages, "tools": tools, "thinking": thinking})
