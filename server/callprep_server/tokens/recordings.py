"""Find the length of audio or video without decoding it.

Most formats state it in a header. Where a file was written as a stream and does not, its frames or
its timestamps are counted, and the length is an estimate that errs high.
"""

import re
import struct
from itertools import pairwise
from typing import NamedTuple

from callprep_server.tokens import deadline
from callprep_server.tokens.readers import reader, timed_file

_HEADER_BYTES = 4096
_OGG_FIRST_PAGE = re.compile(rb"(?=OggS\0\x02)")
_MOST_LINKS = 1000
_MP4_VIDEO_TRACK = re.compile(rb"hdlr.{8}vide", re.DOTALL)

# MP3 and raw AAC are rows of frames, each with a header that says how long it plays.
_FRAME = re.compile(rb"\0{0,4096}(\xff[\xe0-\xff].)", re.DOTALL)
_MP3_RATES = (44_100, 48_000, 32_000)
_AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000)

# Matroska's elements, which WebM shares: an id, a size and a value.
_MATROSKA = b"\x1a\x45\xdf\xa3"
_TICK = re.compile(rb"\x2a\xd7\xb1([\x81-\x88])(.{8})", re.DOTALL)  # In nanoseconds.
_DURATION = re.compile(rb"\x44\x89(?:\x84(.{4})|\x88(.{8}))", re.DOTALL)
_CLUSTER_START = re.compile(rb"\x1f\x43\xb6\x75.{1,14}?\xe7([\x81-\x88])(.{8})", re.DOTALL)
_VIDEO_CODEC = re.compile(rb"\x86[\x80-\xbf]V_")
_LONGEST_CLUSTER = 32_767  # Ticks.


class Recording(NamedTuple):
    seconds: float
    has_picture: bool = False
    is_estimate: bool = False


@reader
def measure(data: bytes) -> Recording | None:
    """The length of a recording, or None if neither its header nor its frames tell."""
    if data.startswith(_MATROSKA):
        return _of_matroska(data)
    if data.startswith(b"OggS"):  # A chain of recordings has a header for each.
        if data.count(b"OggS\0\x02") > _MOST_LINKS:
            return None
        links = [_stated_seconds(link) for link in _OGG_FIRST_PAGE.split(data) if link]
        return Recording(sum(links), is_estimate=len(links) > 1) if all(links) else None
    if seconds := _seconds_of_frames(data):
        is_stated = re.search(rb"Xing|Info|VBRI", data[_after_tag(data) :][:64])
        if is_stated and (stated := _stated_seconds(data)) > 0.98 * seconds - 0.1:
            return Recording(stated)
        return Recording(seconds, is_estimate=True)
    is_mp4 = data.startswith(b"ftyp", 4)
    if is_mp4 and b"moof\0\0\0\x10mfhd" in data:
        return None  # It comes in fragments, and its header knows only of the first.
    seconds = _stated_seconds(data)
    return Recording(seconds, is_mp4 and bool(_MP4_VIDEO_TRACK.search(data))) if seconds else None


def _stated_seconds(data: bytes) -> float:
    from tinytag import TinyTag

    deadline.check()
    if data.startswith(b"RIFF") and (start := data.find(b"data", 0, _HEADER_BYTES) + 8) > 8:
        # A WAV file that was written to a pipe claims no size, or the largest.
        claimed, size = int.from_bytes(data[start - 4 : start], "little"), len(data) - start
        if not 0 < claimed <= size:
            data = data[: start - 4] + size.to_bytes(4, "little") + data[start:]
    return TinyTag.get(file_obj=timed_file(data), tags=False).duration or 0


def _after_tag(data: bytes) -> int:
    """Where the ID3 tag ends, if there is one. Its size has seven bits to a byte."""
    if not data.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(data[6:10])))


def _seconds_of_frames(data: bytes) -> float:
    """Estimate the length of MP3 or raw AAC by counting headers like that of the first frame.

    Bytes within a frame may match too, so the estimate errs high.
    """
    if not (first := _FRAME.match(data, _after_tag(data))):
        return 0
    _, kind, rates = header = first[1]
    if kind & 0b110 == 0:  # AAC
        return data.count(header) * 1024 / _AAC_RATES[rates >> 2 & 0b1111]
    version, layer, rate = kind >> 3 & 0b11, kind >> 1 & 0b11, rates >> 2 & 0b11
    any_bit_rate = bytes(each for each in range(0x10, 0xF0) if each >> 2 & 0b11 == rate)
    frames = re.finditer(re.escape(header[:2]) + b"[%s]" % re.escape(any_bit_rate), data)
    samples = 384 if layer == 3 else 576 if layer == 1 and version != 3 else 1152
    return sum(1 for _ in frames) * samples / _MP3_RATES[rate] * {3: 1, 2: 2, 0: 4}[version]


def _of_matroska(data: bytes) -> Recording:
    header = data[:_HEADER_BYTES]
    tick = (_number(found) if (found := _TICK.search(header)) else 1_000_000) / 1e9
    has_picture = bool(_VIDEO_CODEC.search(header))
    starts = [_number(found) for found in _CLUSTER_START.finditer(data)]
    if stated := _DURATION.search(header):
        (ticks,) = struct.unpack(">f" if stated[1] else ">d", stated[1] or stated[2])
        if starts[-1] < ticks < 2**48:
            return Recording(ticks * tick, has_picture)
    # A browser's recording states no length. Its last cluster is taken to be like the others.
    lengths = [later - earlier for earlier, later in pairwise(starts)]
    return Recording(
        (starts[-1] + max(lengths, default=_LONGEST_CLUSTER)) * tick, has_picture, True
    )


def _number(element: re.Match[bytes]) -> int:
    return int.from_bytes(element[2][: element[1][0] & 0x7F])
