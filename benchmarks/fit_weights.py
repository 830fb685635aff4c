"""Fit `tokens/weights.csv` to the counts of the reference tokenizers.

    python -m benchmarks.fit_weights CORPUS.jsonl

Each row of the corpus has a `text` of some hundred characters or more, its `kind`, and the `tokens`
that `reference_tokenizers.py` adds. A kind such as `de/udhr` begins with its language, if it is
prose. A third of the texts, picked by a hash, is held out, and its worst kinds are printed.
"""

import csv
import hashlib
import json
import string
import sys
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import numpy as np
import toktok

from callprep_server.tokens import vocabularies

# Where the ranges of characters start that share a weight: scripts, roughly.
RANGES = [
    *(0, 9, 10, 11, 13, 14, *range(32, 49), *range(58, 66), *range(91, 129)),
    *(0xC0, 0x100, 0x180, 0x250, 0x300),
    *(0x370, 0x400, 0x410, 0x430, 0x450, 0x460, 0x530, 0x590, 0x600, 0x660, 0x700),
    *range(0x780, 0xF80, 0x80),
    *(0x1000, 0x10A0, 0x1100, 0x1200, 0x13A0, 0x1780, 0x1800, 0x1E00, 0x1F00, 0x2000, 0x2070),
    *(0x2500, 0x2600, 0x2C00, 0x3000, 0x3040, 0x30A0, 0x3100, 0x4E00, 0xA000, 0xAC00, 0xD800),
    *(0xFE00, 0xFF00, 0x10000, 0x1F000, 0x20000),
]
# Letters that tell the languages of one script apart have a weight of their own.
LETTERS = "äöüßéèàçñãåøışğłčőіїєыэъјљңқکیےہةيळ"
STARTS = sorted({*RANGES, *(ord(letter) + step for letter in LETTERS for step in (0, 1))})

OPEN = ["gemini", "deepseek", "qwen-2", "qwen-3.5", "mistral", "llama-3", "llama-4"]
DEAREST_OF = {"open": OPEN, "any": [*OPEN, "claude-3", "claude-4.7"]}

# How far over the reference to aim. Other languages than English scatter more.
AIM, AIM_OF_LANGUAGES = vocabularies.HEADROOM, 1.12
UNDER_COSTS = 3  # How much worse it is to count too few than too many.
UNSEEN_WEIGHT = 0.7  # Of a character beyond ASCII that the corpus says nothing of.


def range_of(code_point: int) -> int:
    return RANGES[bisect_right(RANGES, code_point) - 1]


def feature_of(start: int) -> int:
    """The letter, or else the first character of the range, that a row takes its weight from."""
    return start if chr(start) in LETTERS else range_of(start)


def penalty(features):
    """Hold each weight loosely to its prior, and firmly to the others of its class."""
    matrix = 0.01 * np.eye(1 + len(features))
    for members in (string.ascii_lowercase, string.punctuation):
        at = [1 + features.index(ord(each)) for each in members]
        matrix[np.ix_(at, at)] += np.eye(len(at)) - 1 / len(at)
    for control in (0, 11, 14, 127):
        matrix[1 + features.index(control), 1 + features.index(control)] = 100
    for letter in LETTERS:
        at = [1 + features.index(each) for each in (ord(letter), range_of(ord(letter)))]
        matrix[np.ix_(at, at)] += [[0.05, -0.05], [-0.05, 0.05]]
    return matrix


def fit(inputs, tokens, kinds, prior, pull):
    """Least squares on relative errors, with more care for texts and kinds that come out low."""
    is_language = np.array([len(kind.split("/")[0].split("_")[0]) == 2 for kind in kinds])
    is_language &= ~np.char.startswith(kinds, "en/")
    relative = inputs / tokens[:, None]
    aim = np.where(is_language, AIM_OF_LANGUAGES, AIM)
    care, of_kind = np.ones(len(tokens)), np.ones(len(tokens))
    for _ in range(30):
        weighted = relative.T * care
        weights = np.linalg.solve(weighted @ relative + pull, weighted @ aim + pull @ prior)
        ratios = relative @ weights
        for kind in set(kinds):
            if not 1.01 < ratios[kinds == kind].mean() < 1.27:
                of_kind[kinds == kind] *= 1.1
        care = of_kind * np.where(ratios < aim, UNDER_COSTS, 1)
    return weights


def main() -> None:
    rows = [json.loads(line) for line in Path(sys.argv[1]).read_bytes().splitlines()]
    texts, kinds = [row["text"] for row in rows], np.array([row["kind"] for row in rows])
    held_out = np.array([hashlib.sha256(text.encode()).digest()[0] % 3 == 0 for text in texts])
    features = sorted(set(map(feature_of, STARTS)))
    inputs = np.zeros((len(rows), 1 + len(features)))
    inputs[:, 0] = toktok.batch_count(texts, vocabularies.BASE)
    for row, text in zip(inputs, texts, strict=True):
        for character, times in Counter(text).items():
            row[1 + features.index(feature_of(ord(character)))] += times
    prior = np.array([1.0, *(UNSEEN_WEIGHT * (feature >= 128) for feature in features)])
    columns, pull = {}, penalty(features)
    for name, among in ({name: [name] for name in rows[0]["tokens"]} | DEAREST_OF).items():
        tokens = np.array([max(row["tokens"][each] for each in among) for row in rows])
        weights = fit(inputs[~held_out], tokens[~held_out], kinds[~held_out], prior, pull)
        in_ascii = slice(1, 1 + features.index(128))
        weights[in_ascii] = weights[in_ascii].clip(-0.64, 1.91)  # Each must fit a byte.
        of_rows = [weights[bisect_right(features, feature_of(start))] for start in STARTS]
        columns[name] = [round(100 * weight) for weight in (weights[0], *of_rows)]
        ratios = sorted(
            ((inputs[chosen] @ weights).sum() / tokens[chosen].sum(), kind)
            for kind in set(kinds[held_out])
            for chosen in [held_out & (kinds == kind)]
        )
        print(name, *(f"{kind} {ratio:.2f}" for ratio, kind in ratios[:4] + ratios[-4:]), sep=", ")
    with open(str(vocabularies.WEIGHTS), "w", newline="") as file:
        labels = [vocabularies.BASE, *(f"{start:04X}" for start in STARTS)]
        table = [("from", *columns), *zip(labels, *columns.values(), strict=True)]
        csv.writer(file, lineterminator="\n").writerows(table)


if __name__ == "__main__":
    main()
