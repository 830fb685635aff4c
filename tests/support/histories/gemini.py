"""Valid Gemini `generateContent` bodies, in camelCase or snake_case, with or without call ids."""

import re

from tests.support.histories.writing import PNG, TOOLS, Writer


class Gemini(Writer):
    def opening(self):
        self._snake, self._with_ids = self.chance(0.4), self.chance(0.5)

    def _keys(self, **fields):
        if self._snake:
            return fields
        return {re.sub("_(.)", lambda m: m[1].upper(), key): item for key, item in fields.items()}

    def _turn(self, role, parts):
        self.messages.append(self.odd({"role": role, "parts": parts}))

    def _image(self):
        inline = self._keys(inline_data=self._keys(mime_type="image/png", data=PNG))
        linked = self._keys(mime_type="image/png", file_uri=f"gs://img/{self.tag('i')}")
        return self.pick(inline, self._keys(file_data=linked))

    def ask(self):
        parts = [{"text": self.text()}, *self.maybe(0.3, self._image())]
        self._turn("user", parts + self.maybe(0.1, {"hologram": self.arguments()}))
        if self.chance(0.05):
            del self.messages[-1]["role"]

    def _lead_in(self):
        parts = self.maybe(0.5, {"text": self.text(), "thought": True})
        host = {"id": self.tag("host"), "tool_type": "GOOGLE_SEARCH_WEB"}
        parts += self.maybe(
            0.1,
            self._keys(tool_call={**host, "args": self.arguments()}),
            self._keys(tool_response={**host, "response": self.data()}),
        )
        return parts + self.maybe(
            0.1,
            self._keys(executable_code={"language": "PYTHON", "code": self.text()}),
            self._keys(code_execution_result={"outcome": "OUTCOME_OK", "output": self.text()}),
        )

    def step(self):
        heads = [
            {"id": call_id, "name": name} if self._with_ids else {"name": name}
            for call_id, name in self.calls()
        ]
        calls = [self._keys(function_call={**head, "args": self.arguments()}) for head in heads]
        if self.route.signs_steps or self.chance(0.3):
            calls[0].update(self._keys(thought_signature=self.tag("sig")))
        text = self.maybe(0.4, {"text": self.text()})
        self._turn("model", self._lead_in() + text + [self.odd(call) for call in calls])
        results = []
        for head in self.shuffled(heads) if self._with_ids else heads:
            answer = {**head, "response": self.pick(self.data(), {"output": self.output()})}
            if self.chance(0.1):
                answer["parts"] = [self._image()]
            results.append(self.odd(self._keys(function_response=answer)))
        self._turn("user", results)
        if self.chance(0.08):
            self._turn("user", [self._image()])

    def answer(self):
        signed = self._keys(text="", thought_signature=self.tag("sig"))
        self._turn("model", [*self._lead_in(), {"text": self.text()}, *self.maybe(0.2, signed)])

    def body(self):
        declared = self._keys(function_declarations=[{"name": name} for name in TOOLS])
        system = {"parts": [{"text": self.text()}]}
        return self.odd(
            self._keys(system_instruction=system, contents=self.messages, tools=[declared])
        )
