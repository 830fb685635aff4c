import copy
import json
import random

import jsonpatch

from callprep._patch import patched

KEYS = ["a", "b", "c/d", "e~1", "0", ""]


def value(rng, depth):
    if depth == 0:
        return rng.choice([None, 1.0, 2**70, "\ud83d", "text"])
    if rng.random() < 0.5:
        return [value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {key: value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(4))}


def places(node, pointer=""):
    """Every (pointer, whether a value is there) that an operation could name."""
    if isinstance(node, list):
        yield from ((f"{pointer}/{end}", False) for end in ("-", len(node)))
        children = enumerate(node)
    elif isinstance(node, dict):
        yield f"{pointer}/new", "new" in node
        children = node.items()
    else:
        return
    for key, child in children:
        below = f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"
        yield below, True
        yield from places(child, below)


def operation(rng, document):
    pointer, taken = rng.choice(list(places(document)))
    op = rng.choice(["add", "remove", "replace", "move"]) if taken else "add"
    if op != "move":
        return {"op": op, "path": pointer, "value": value(rng, rng.randrange(3))}
    without = jsonpatch.apply_patch(document, [{"op": "remove", "path": pointer}])
    targets = [to for to, _ in places(without) if not to.startswith(f"{pointer}/")]
    return {"op": op, "from": pointer, "path": rng.choice(targets)}


def test_random_patches_agree_with_a_stock_library_and_leave_the_original_alone():
    for seed in range(400):
        rng = random.Random(seed)
        original = [value(rng, 3) for _ in range(3)]
        before = json.dumps(original)
        expected, patch = original, []
        for _ in range(8):
            patch.append(operation(rng, expected))
            expected = jsonpatch.apply_patch(expected, copy.deepcopy(patch[-1:]))
        assert patched(list(original), json.dumps(patch)) == expected, seed
        assert json.dumps(original) == before, seed


def test_an_object_that_appears_twice_is_edited_only_where_the_patch_says():
    shared = {"content": [1, 2]}
    result = patched([shared, shared], '[{"op": "remove", "path": "/0/content/0"}]')
    assert result == [{"content": [2]}, {"content": [1, 2]}]
