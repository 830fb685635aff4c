"""What a file costs: an image by its size, a PDF by its pages, a recording by its length, and text
as text.

What a file is goes by its bytes more than by its media type. One that cannot be read is bounded by
its size. A URL is never fetched. Both are reported as guesses.
"""

import base64
import codecs
import re
from math import ceil
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from callprep.v1 import pruning_pb2 as pb
from callprep_server.tokens import readers, recordings
from callprep_server.tokens.costs import TokenCosts
from callprep_server.tokens.images import Size

# What a file behind a URL or an id is taken to hold.
ASSUMED_PAGES = 10
ASSUMED_SECONDS = 120
# To bound a file that cannot be read: the fewest bytes that a page, a second or a token takes.
_PAGE_BYTES = 2000
_AUDIO_SECOND_BYTES = 2000
_VIDEO_OR_PCM_SECOND_BYTES = 12_000
_TOKEN_BYTES = 2

_MOST_TOKENS = 10_000_000  # A header can claim anything.
_HEADER_CHARACTERS = 4096
# Enough for the start of a data URL and the bytes that identify a file's kind.
_FIRST_CHARACTERS = 128
_DATA_URL = re.compile(r"data:([^,;]*)([^,]*),", re.IGNORECASE)
_URL_OR_ID = re.compile(r"[a-z][a-z\d+.-]{0,30}:\S|(?:file[-_]|files/)[\w-]{1,100}$", re.IGNORECASE)


class Clip(NamedTuple):
    """How much of a video the model is shown."""

    start: float | None = None  # Seconds.
    end: float | None = None
    frames_a_second: float | None = None  # None: one, which the costs assume.


class Cost(NamedTuple):
    """A file's tokens, and why they are a guess if they are."""

    tokens: int
    guessed: pb.GuessReason.ValueType = pb.GUESS_REASON_UNSPECIFIED
    text: str = ""  # What it holds that is still to be counted.


def cost(
    costs: TokenCosts, media_type: str, source: str | bytes, detail: str, clip: Clip
) -> Cost | str:
    """The file's cost or, for a text file, its text. `source` is bytes, base64, a URL or empty."""
    if isinstance(source, str) and (url := _DATA_URL.match(source)):
        media_type = url[1] or media_type
    media_type = media_type.strip().lower()
    kind = media_type.partition("/")[0]
    if kind == "image" and (size := image_size(source)):
        return Cost(costs.image(size, detail))
    if (data := _bytes_of(source)) is None:
        return Cost(_of_remote(costs, kind, detail, clip), pb.GUESS_REASON_REMOTE_FILE)
    unreadable = pb.GUESS_REASON_UNREADABLE_FILE
    if b"%PDF-" in data[:1024] and (pages := readers.pdf_pages(data)):
        return Cost(_of_pages(costs, pages))
    if data.startswith(b"%PDF-"):
        pages = readers.pdf_pages_left(data) or ceil(len(data) / _PAGE_BYTES)
        return Cost(_of_pages(costs, pages), unreadable)
    if data.startswith(b"PK\x03\x04") and (text := readers.office_text(data)):
        return Cost(0, text=text)
    if kind == "image" and "svg" not in media_type:
        return Cost(costs.image(None, detail), unreadable)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and kind != "audio":
        return data.decode("utf-16", "replace")
    if kind == "text" or (b"\0" not in data[:8000] and kind != "audio"):
        return data.decode("utf-8-sig", "replace")
    if size := readers.image_size(data):
        return Cost(costs.image(size, detail))
    is_raw = "pcm" in media_type or "l16" in media_type  # Its samples may look like any header.
    if found := (not is_raw or data.startswith(b"RIFF")) and recordings.measure(data):
        tokens = _of_recording(costs, found.has_picture and kind != "audio", found.seconds, clip)
        return Cost(tokens, unreadable) if found.is_estimate else Cost(tokens)
    if kind in ("audio", "video"):
        is_dense = kind == "video" or is_raw
        seconds = len(data) / (_VIDEO_OR_PCM_SECOND_BYTES if is_dense else _AUDIO_SECOND_BYTES)
        return Cost(_of_recording(costs, kind == "video", seconds, clip), unreadable)
    if "pdf" in media_type:
        return Cost(_of_pages(costs, ceil(len(data) / _PAGE_BYTES)), unreadable)
    return Cost(ceil(len(data) / _TOKEN_BYTES), unreadable)


def image_size(source: str | bytes) -> Size:
    """The width and height of an image given as bytes, base64 or a data URL, if it can be read."""
    is_long = isinstance(source, str) and len(source) > _HEADER_CHARACTERS
    if is_long and (size := image_size(source[:_HEADER_CHARACTERS])):
        return size
    data = _bytes_of(source)
    return readers.image_size(data) if data else None


def image_kind(source: str | bytes) -> str:
    """What an inline image is by its first bytes, such as `jpeg`. Empty if that is not known."""
    return readers.image_kind(_bytes_of(source[:_FIRST_CHARACTERS]) or b"")


def pdf_pages(source: str | bytes) -> int:
    """The pages of an inline PDF. 0: it is something else, or cannot be read."""
    if not (_bytes_of(source[:_FIRST_CHARACTERS]) or b"").startswith(b"%PDF-"):
        return 0
    return readers.pdf_pages(_bytes_of(source) or b"") or 0


def _bytes_of(source: str | bytes) -> bytes | None:
    """A file's content, or None if it is elsewhere. What is not base64 is the content itself."""
    if isinstance(source, bytes):
        return source or None
    if url := _DATA_URL.match(source):
        source = source[url.end() :]
        if not url[2].lower().endswith(";base64"):
            return unquote_to_bytes(source)
    elif not source or _URL_OR_ID.match(source):
        return None
    data = source.encode()
    digits = data.translate(bytes.maketrans(b"-_", b"+/"), b"\r\n=")
    # Truncated base64 may end in a digit that encodes no byte.
    digits = digits[:-1] if len(digits) % 4 == 1 else digits
    try:
        return base64.b64decode(digits + b"=" * (-len(digits) % 4), validate=True)
    except ValueError:
        return data


def _of_remote(costs: TokenCosts, kind: str, detail: str, clip: Clip) -> int:
    if kind == "image":
        return costs.image(None, detail)
    if kind in ("audio", "video"):
        seconds = clip.end or (clip.start or 0) + ASSUMED_SECONDS
        return _of_recording(costs, kind == "video", seconds, clip)
    return _of_pages(costs, ASSUMED_PAGES)


def _of_pages(costs: TokenCosts, pages: int) -> int:
    return min(costs.pdf_page * pages, _MOST_TOKENS)


def _of_recording(costs: TokenCosts, is_video: bool, seconds: float, clip: Clip) -> int:
    used = min(clip.end or seconds, seconds) - (clip.start or 0)
    if used <= 0:  # A clip that makes no sense saves nothing.
        used = seconds
    rate = ceil(costs.video_second * max(clip.frames_a_second or 1, 1))
    rate = rate if is_video else costs.audio_second
    return min(rate * ceil(used), _MOST_TOKENS)
