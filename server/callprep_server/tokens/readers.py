"""Measure a file: an image's size, a PDF's pages, an Office file's text.

Each reader returns None for a file that is not of its kind or is damaged, and raises
`deadline.Passed` once the call's time is up. None opens anything but the bytes that it is given,
decodes a pixel or a sample, or changes how a library behaves for the rest of the process.
"""

import functools
import html
import importlib
import logging
import re
import sys
import zlib
from collections.abc import Callable
from contextvars import ContextVar
from io import BufferedReader, BytesIO
from typing import Any, BinaryIO, TypeVar
from zipfile import ZipFile

from callprep_server.tokens import deadline

_T = TypeVar("_T")

_IMAGE_KINDS = re.compile(
    rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<bmp>BM....\0\0\0\0)",
    re.DOTALL,
)
_PDF_PAGE = re.compile(rb"/Type\s{0,9}/Page\b")
_MOST_OBJECT_STREAMS = 10_000
_OFFICE_TEXT = re.compile(
    r"(?:word/(?:document|header|footer|footnotes|endnotes|comments)"
    r"|xl/worksheets/sheet|ppt/slides/slide|ppt/notesSlides/notesSlide|content)\d*\.xml"
)
_SHARED_STRINGS = "xl/sharedStrings.xml"
_SHARED_CELL = re.compile(r' t="s"[^<>]{0,200}><v>(\d+)')
_TAG = re.compile(r"<[^<>]*>")
_END_OF_CELL_OR_LINE = re.compile(r"</(?:c|row|[wa]:p|text:[ph])>")
_MOST_GROWTH = 100  # The most times its own size that a file may unpack to.
_MOST_UNPACKED = 64 * 1024 * 1024  # Bytes.

_IS_READING = ContextVar("is_reading", default=False)


def load() -> None:
    """Import the readers now."""
    for name in ("imagesize", "pypdf", "tinytag"):
        importlib.import_module(name)


class _TimedBytes(BytesIO):
    """Behind a `BufferedReader`, it looks at the clock once for each buffer that is filled."""

    def readinto(self, buffer: Any, /) -> int:
        deadline.check()
        return super().readinto(buffer)


def timed_file(data: bytes) -> BinaryIO:
    """A file whose reads fail once the call's time is up."""
    return BufferedReader(_TimedBytes(data))


def reader(read: Callable[[bytes], _T | None]) -> Callable[[bytes], _T | None]:
    """Make a function return None for a file that it fails on."""

    @functools.wraps(read)
    def attempt(data: bytes) -> _T | None:
        token = _IS_READING.set(True)
        try:
            return read(data) or None
        except ImportError:
            raise
        except Exception:  # The libraries raise all kinds for a damaged file.
            return None
        finally:
            _IS_READING.reset(token)
            # A library may have caught the deadline's error as damage to the file.
            deadline.check()

    return attempt


def image_kind(data: bytes) -> str:
    """The subtype of an image's media type, such as `png`, from its first bytes. Or nothing."""
    found = _IMAGE_KINDS.match(data)
    return (found.lastgroup or "") if found else ""


@reader
def image_size(data: bytes) -> tuple[int, int] | None:
    """Width and height in pixels, as the header gives them."""
    import imagesize

    if not image_kind(data):
        return None
    width, height = imagesize.get(timed_file(data), exif_rotation=False)
    return (width, height) if min(width, height) > 0 else None


@reader
def pdf_pages(data: bytes) -> int:
    """The number of pages, also of an encrypted file that opens with no password."""
    from pypdf import PdfReader

    _withhold_pypdf_warnings()
    catalog: Any = PdfReader(timed_file(data)).root_object
    return max(int(catalog["/Pages"]["/Count"]), 0)


@functools.cache
def _withhold_pypdf_warnings() -> None:
    """Silence pypdf's warnings while a reader runs, since they quote the file."""
    for name in list(sys.modules):
        if name.partition(".")[0] == "pypdf":
            logging.getLogger(name).addFilter(lambda _: not _IS_READING.get())


@reader
def pdf_pages_left(data: bytes) -> int:
    """The pages that can be found in a PDF whose index is lost, as when it has been cut short."""
    pages, room = len(_PDF_PAGE.findall(data)), min(_MOST_GROWTH * len(data), _MOST_UNPACKED)
    for stream in data.split(b"/ObjStm", _MOST_OBJECT_STREAMS)[1:]:
        deadline.check()
        packed = stream.partition(b"stream")[2].lstrip(b"\r\n")
        objects = zlib.decompressobj().decompress(packed, room + 1)
        if (room := room - len(objects)) < 0:
            raise ValueError("it unpacks to too much")
        pages += len(_PDF_PAGE.findall(objects))
    return pages


@reader
def office_text(data: bytes) -> str | None:
    """The text of a Word, Excel, PowerPoint or OpenDocument file."""
    room = min(_MOST_GROWTH * len(data), _MOST_UNPACKED)

    def spend(text: str) -> str:
        nonlocal room
        room -= len(text)
        if room < 0:
            raise ValueError("it unpacks to too much")
        return text

    def unpack(name: str) -> str:
        deadline.check()
        with archive.open(name) as member:
            return spend(member.read(room + 1).decode())

    with ZipFile(BytesIO(data)) as archive:
        names = archive.namelist()
        shared = unpack(_SHARED_STRINGS).split("</si>") if _SHARED_STRINGS in names else []
        texts = []
        for name in filter(_OFFICE_TEXT.fullmatch, names):
            xml = _SHARED_CELL.sub(lambda cell: ">" + spend(shared[int(cell[1])]), unpack(name))
            texts.append(html.unescape(_TAG.sub("", _END_OF_CELL_OR_LINE.sub("\n", xml))))
    return "\n".join(texts)
