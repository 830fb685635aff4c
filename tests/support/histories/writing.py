"""The course of a generated conversation, and the random content that every format shares.

Every text and every call's arguments hold a serial number, so no two pieces of a history are equal.
"""

import base64
import io
import random

from PIL import Image

TOOLS = ["search", "read", "pay"]
_WORDS = ["flight", "seat", "the", "naïve", "東京", "🙂", '"quoted"', "a\\b", "line\n", "~/x", "42"]


def _png():
    file = io.BytesIO()
    Image.new("1", (300, 200)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


PNG = _png()
PNG_URL = f"data:image/png;base64,{PNG}"


class Writer:
    """A subclass writes `opening`, `ask`, `step`, `answer` and `body` for its format."""

    def __init__(self, route, seed, *, typed=False, bulky=False):
        self.route, self.family = route, route.family
        self.random = random.Random(f"{route} {seed}")
        self.typed = typed  # Keep to what the protos can hold.
        self.bulky = bulky  # Longer, with outputs worth cutting.
        self.messages = []
        self._serial = 0
        self._reuses_ids = self.chance(0.3) and not route.unique_ids
        self._markers_left = 4 if self.family == "claude" else 0

    def write(self):
        self.opening()
        turns = self.random.randint(1, 5 if self.bulky else 3)
        for turn in range(turns):
            self.ask()
            last = turn == turns - 1
            for _ in range(self.pick(0, 1, 1, 2, 3)):
                self.step()
            must_answer = self.route.results_stand_alone or self.route.api == "bedrock-converse"
            if self.chance(0.15 if last else 0.9) or (must_answer and not last):
                self.answer()
                if last and (self.route.no_prefill or self.family == "mistral" or self.chance(0.5)):
                    self.ask()
        return self.body()

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, probability, *items):
        return list(items) if self.chance(probability) else []

    def tag(self, prefix):
        self._serial += 1
        return f"{prefix}_{self._serial}"

    def text(self, words=None):
        words = self.random.choices(_WORDS, k=words or self.random.randint(1, 12))
        if not self.typed and self.chance(0.03) and not self.route.strict_json:
            words.append("\ud83d")
        return " ".join([self.tag("t"), *words]).rstrip()  # It may be a prefill.

    def output(self):
        if not self.bulky:
            return self.text()
        return self.text(self.pick(3, 30, 30, 80, 80, 200, 200, 1500))

    def arguments(self):
        half = chr(0xFFFD if self.route.strict_json else 0xDC00)
        odd = self.pick(2**53 + 1, -(10**30), 1.0, 1e-07, None, "", [[{}]], half, True)
        return {"z": self.tag("q"), "a": odd}

    def data(self):
        return {"rows": [self.output()], **self.arguments()}

    def calls(self):
        """The ids and tools of one step's calls."""
        return [(self._call_id(index), self.pick(*TOOLS)) for index in range(self.pick(1, 1, 2, 3))]

    def _call_id(self, index):
        call_id = f"call_{index}" if self._reuses_ids else self.tag("id")
        return call_id.replace("_", "").ljust(9, "x") if self.route.nine_character_ids else call_id

    def media(self, probability, *items):
        return [] if self.route.text_only else self.maybe(probability, *items)

    def shuffled(self, items):
        return self.random.sample(items, len(items)) if self.chance(0.3) else items

    def odd(self, value):
        """`value`, at times with a field that no format knows."""
        if not self.typed and self.chance(0.1):
            return {"x/~note": self.arguments(), **value}
        return value

    def marker(self, key="cache_control"):
        if not self._markers_left or not self.chance(0.12):
            return {}
        self._markers_left -= 1
        return {key: {"type": "default" if key == "cachePoint" else "ephemeral"}}

    def say(self, role, content, **fields):
        self.messages.append(self.odd({"role": role, "content": content, **fields}))

    def schemas(self):
        schema = {"type": "object", "properties": {"z": {"type": "string"}}}
        names = TOOLS if self.route.api == "bedrock-converse" else self.pick([], TOOLS)
        return [(name, schema) for name in names]
