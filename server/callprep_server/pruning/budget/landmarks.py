"""Look at each message once for what a cut needs from however far back."""

import re
from itertools import takewhile

from callprep_server.pruning.budget import conventions
from callprep_server.pruning.budget.extracts.failures import failure_places
from callprep_server.pruning.budget.ledger import Standing
from callprep_server.pruning.outline import (
    ASSISTANT,
    FAILED,
    RESULT,
    TEXT,
    TOOL,
    USER,
    Message,
    Part,
)
from callprep_server.pruning.stage import Stage
from callprep_server.pruning.wording import NOTE_TAG

LONGEST_POINTER = 100  # Tokens of a result that only says "unchanged".
_LONGEST_READ = 200  # Tokens of a call that reads a file.
_MOST_UPDATES = 20  # Of one plan. Each further one replaces the last.
_NOTE_TAG = re.compile(NOTE_TAG.encode())


def find_landmarks(stage: Stage, until: int) -> None:
    """Bring the ledger's landmarks up to the message at `until`."""
    landmarks, content = stage.context.ledger.landmarks, stage.context.content
    for index in range(landmarks.until, until):
        message = stage.messages[index]
        if message.role != USER and message.role != TOOL:
            continue
        parts = stage.decisions.left(message.parts)
        if content.matches(index, _NOTE_TAG):
            landmarks.with_notes += [part for part in parts if part.kind in (RESULT, TEXT)]
        names_a_file = content.matches(index, conventions.INSTRUCTION_FILE)
        for part in parts:
            if part.kind == RESULT:
                _look_at_result(stage, part, names_a_file)
        if message.role == USER:
            _look_at_user_message(stage, index, message, [p for p in parts if p.kind == TEXT])
    landmarks.until = max(landmarks.until, until)


def earlier_result(stage: Stage, result: Part) -> Part | None:
    """If a result only says "unchanged", the latest whole one for the same tool and input."""
    landmarks = stage.context.ledger.landmarks
    if result not in landmarks.earlier_results and _says_unchanged(stage, result):
        for message in stage.messages[landmarks.indexed : result.at]:
            for part in message.parts:
                is_whole = part.kind == RESULT and not _says_unchanged(stage, part)
                if is_whole and not _has_failed(stage, part) and (key := _input_of(stage, part)):
                    stage.decisions.note(landmarks.results_by_input, key, part)
        landmarks.indexed = max(landmarks.indexed, result.at)
        key = _input_of(stage, result)
        if key and (earlier := landmarks.results_by_input.get(key)):
            landmarks.earlier_results[result] = earlier
    return landmarks.earlier_results.get(result)


def _says_unchanged(stage: Stage, result: Part) -> bool:
    content = stage.context.content
    return (
        result.tokens <= LONGEST_POINTER
        and content.matches(result.at, conventions.UNCHANGED)
        and conventions.says_unchanged(content.text_of(result))
        and not _has_failed(stage, result)
    )


def _has_failed(stage: Stage, result: Part) -> bool:
    """Whether a result failed. Many formats have no flag for that, so a short one is searched."""
    if result.flags & FAILED or result.tokens > LONGEST_POINTER:
        return bool(result.flags & FAILED)
    return next(failure_places(stage.context.content.text_of(result)), None) is not None


def _input_of(stage: Stage, result: Part) -> tuple[str, str] | None:
    link = stage.link_of.get(result)
    if link and link.call and link.call.tokens <= _LONGEST_READ:
        return link.call.name, stage.context.content.text_of(link.call)
    return None


def _look_at_result(stage: Stage, result: Part, names_a_file: bool) -> None:
    content, link = stage.context.content, stage.link_of.get(result)
    if link is None or (call := link.call) is None or _says_unchanged(stage, result):
        return
    tokens, kind = stage.decisions.weigh([call, result]), conventions.kind_of_tool(call.name)
    if kind == "plan":
        key = _key_of_plan(stage, call, result)
    elif call.tokens <= _LONGEST_READ and (kind or _reads_instructions(stage, call)):
        key = call.name + content.text_of(call)
        if kind == "skill":  # To load it again may only give "already loaded".
            key += str(result.tokens)
    else:
        key = conventions.added_instructions(content.text_of(result)) if names_a_file else ""
    if key:  # A failure does not take the place of what an earlier call gave.
        _stands(stage, f"failed {key}" if _has_failed(stage, result) else key, result, tokens)


def _key_of_plan(stage: Stage, call: Part, result: Part) -> str:
    """An update stands beside the plan and its earlier updates. A new plan replaces them all."""
    if _has_failed(stage, result):
        return call.name
    keys = [f"{call.name} {number}" for number in range(_MOST_UPDATES)]
    updates = [*takewhile(stage.context.ledger.landmarks.standing_tokens.get, keys[:-1])]
    if conventions.UPDATES_A_PLAN.search(stage.context.content.text_of(call)):
        return keys[len(updates)]
    for key in keys[: len(updates) + 1] if updates else ():
        _stands(stage, key, result, 0)
    return call.name


def _reads_instructions(stage: Stage, call: Part) -> bool:
    content = stage.context.content
    return content.matches(call.at, conventions.INSTRUCTION_FILE) and any(
        map(content.text_of(call).__contains__, conventions.INSTRUCTION_FILES)
    )


def _look_at_user_message(stage: Stage, index: int, message: Message, parts: list[Part]) -> None:
    landmarks, messages = stage.context.ledger.landmarks, stage.messages
    users = stage.context.outline.users
    if index == users[0] or not parts:
        return
    texts = list(map(stage.context.content.text_of, parts))
    before = messages[index - 1].role
    # Only user messages lie between the first one and this, so the model has not spoken yet.
    is_opening = index - users[0] < len(users) and users[index - users[0]] == index
    for part, text in zip(parts, texts, strict=True):
        key = f"{index}.{part.position}" if is_opening else conventions.added_instructions(text)
        if key:
            _stands(stage, key, part, stage.decisions.weigh([part]))
    if before == TOOL or stage.has_results(message):
        if all(map(conventions.is_from_the_agent, texts)):
            landmarks.from_the_agent[index] = None
    elif before == ASSISTANT and (label := conventions.output_label("\n".join(texts))):
        landmarks.labels[index] = label


def _stands(stage: Stage, key: str, part: Part, tokens: int) -> None:
    landmarks = stage.context.ledger.landmarks
    total = landmarks.standing[-1].total if landmarks.standing else 0
    total += tokens - landmarks.standing_tokens.get(key, 0)
    stage.decisions.note(landmarks.standing_tokens, key, tokens)
    landmarks.standing.append(Standing(key, part, total))
