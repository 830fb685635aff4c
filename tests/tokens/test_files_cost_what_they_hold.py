import base64
import io
import logging
import random
import struct
import tracemalloc
import wave
import zipfile
import zlib
from fractions import Fraction

import av
import pytest
from PIL import Image
from pypdf import PdfReader, PdfWriter

from callprep.v1 import pruning_pb2 as pb
from callprep_server.providers import family_of
from callprep_server.pruning.outline import OTHER, Part
from callprep_server.tokens import deadline, media, readers, recordings
from callprep_server.tokens.meter import Meter
from callprep_server.tokens.tokenizer import Tokenizer
from tests.support.calls import tokens, user

GEMINI, GPT = "gemini-2.5-flash", "gpt-4o"
SECOND_OF_AUDIO, SECOND_OF_VIDEO = 32, 300
GUESSED = [pb.GUESS_REASON_UNREADABLE_FILE]


def charge(data, media_type, model=GEMINI, **options):
    """A file's tokens, and the reasons why they are a guess."""
    meter, part = Meter(family_of(model).costs, Tokenizer()), Part(OTHER)
    source = data if isinstance(data, str) else base64.b64encode(data).decode()
    meter.media(part, media_type, source, **options)
    meter.flush()
    return part.tokens, [reason for _, reason, _ in meter.guesses]


def text_tokens(text, model=GEMINI):
    return family_of(model).costs.vocabulary.count([text])[0]


def image(width, height, format="PNG", **options):
    Image.new("L", (width, height)).save(out := io.BytesIO(), format, **options)
    return out.getvalue()


def pdf(pages, **encryption):
    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    if encryption:
        writer.encrypt(**encryption)
    writer.write(out := io.BytesIO())
    return out.getvalue()


def audio(seconds, format, codec, **options):
    """Noise and then silence, so that the bit rate at the start says nothing of the length."""
    noise = random.Random(1).randbytes
    with av.open(out := io.BytesIO(), "w", format, options) as file:
        stream = file.add_stream(codec, rate=16_000, layout="mono")
        stream.options = {"abr": "1", "b": "96000"} if format == "mp3" else {}
        for second in range(seconds):
            frame = av.AudioFrame("s16", "mono", 16_000)
            frame.planes[0].update(noise(32_000) if second < 3 else bytes(32_000))
            frame.sample_rate, frame.pts = 16_000, second * 16_000
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return out.getvalue()


def video(seconds, format, codec, **options):
    with av.open(out := io.BytesIO(), "w", format, options) as file:
        stream = file.add_stream(codec, rate=2, width=16, height=16)
        for index in range(2 * seconds):
            frame = av.VideoFrame.from_image(Image.new("RGB", (16, 16)))
            frame.pts, frame.time_base = index, Fraction(1, 2)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return out.getvalue()


def archive(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return out.getvalue()


@pytest.mark.parametrize(
    ("model", "size", "expected"),
    [
        ("gpt-4o", (1024, 1024), 765),
        ("gpt-4o", (2048, 4096), 1105),
        ("gpt-5", (512, 512), 210),
        ("gpt-4o-mini", (100, 100), 8500),
        ("gpt-5-mini", (1024, 1024), 1659),
        ("gpt-5.4", (4000, 3000), 3000),
        ("gpt-5.5", (4000, 3000), 12_000),
        ("gpt-5.6-luna", (4000, 3000), 14_100),
        ("claude-sonnet-4-5", (1000, 1000), 1334),
        ("claude-opus-4-7", (1000, 1000), 1296),
        ("claude-opus-4-7", (5000, 5000), 4784),
        ("gemini-2.5-flash", (384, 200), 258),
        ("gemini-3-flash-preview", (10, 10), 1120),
    ],
)
def test_an_image_costs_by_its_size(model, size, expected):
    assert charge(image(*size), "image/*", model) == (expected, [])
    assert charge(image(*size, "JPEG"), "application/octet-stream", model) == (expected, [])


def test_an_image_is_measured_even_behind_a_long_header():
    data = image(30, 20, "JPEG", icc_profile=bytes(50_000))
    encoded = base64.b64encode(data).decode()
    for source in (data, encoded, f"DATA:image/jpeg;BASE64,{encoded}"):
        assert media.image_size(source) == (30, 20)
    assert media.image_size(base64.encodebytes(data).decode()) == (30, 20)
    assert media.image_size(base64.urlsafe_b64encode(data).decode().rstrip("=")) == (30, 20)


def test_an_image_that_cannot_be_read_costs_the_most():
    remote, unreadable = [pb.GUESS_REASON_REMOTE_FILE], [pb.GUESS_REASON_UNREADABLE_FILE]
    assert charge("https://example.com/a.png", "image/png", GPT) == (1445, remote)
    assert charge(b"not an image" * 10_000, "image/png", GPT) == (1445, unreadable)


@pytest.mark.parametrize("algorithm", [None, "RC4-128", "AES-128", "AES-256"])
def test_a_pdf_costs_by_its_pages(algorithm):
    locked = {"user_password": "", "owner_password": "x", "algorithm": algorithm}
    data, page = pdf(300, **(locked if algorithm else {})), family_of(GPT).costs.pdf_page
    for media_type in ("application/pdf", "application/octet-stream", ""):
        assert charge(data, media_type, GPT) == (300 * page, [])


def test_gemini_2_bills_a_page_by_its_host():
    part = {"type": "file", "mediaType": "application/pdf"}
    history = [user([part | {"data": base64.b64encode(pdf(7)).decode()}])]
    assert tokens(history, model=f"google:{GEMINI}") == 1 + 7 * 258
    assert tokens(history, model=f"vertex:{GEMINI}") == 1 + 7 * 1290


def test_audio_costs_by_its_length_and_not_its_size():
    for rate in (8000, 48_000):
        with wave.open(out := io.BytesIO(), "wb") as sound:
            sound.setparams((1, 2, rate, 0, "NONE", ""))
            sound.writeframes(bytes(2 * rate * 3))
        assert charge(out.getvalue(), "audio/wav") == (3 * SECOND_OF_AUDIO, [])


@pytest.mark.parametrize(
    ("format", "codec", "options", "guessed"),
    [
        ("mp3", "libmp3lame", {}, []),
        ("flac", "flac", {}, []),
        ("ogg", "libopus", {}, []),
        ("mp4", "aac", {}, []),
        ("webm", "libopus", {}, []),
        ("adts", "aac", {}, GUESSED),
        ("mp3", "libmp3lame", {"write_xing": "0"}, GUESSED),
        ("webm", "libopus", {"live": "1"}, GUESSED),
    ],
)
def test_the_length_of_audio_is_read_from_any_common_container(format, codec, options, guessed):
    data = audio(20, format, codec, **options)
    for media_type in ("audio/x-any", "application/octet-stream"):
        count, reasons = charge(data, media_type)
        assert 20 * SECOND_OF_AUDIO <= count <= (26 if guessed else 21) * SECOND_OF_AUDIO
        assert reasons == guessed


@pytest.mark.parametrize(("format", "codec"), [("ogg", "libopus"), ("mp3", "libmp3lame")])
def test_recordings_that_were_joined_count_in_full(format, codec):
    count, reasons = charge(audio(4, format, codec) * 5, "audio/x-any")
    assert (20 * SECOND_OF_AUDIO <= count <= 22 * SECOND_OF_AUDIO, reasons) == (True, GUESSED)


@pytest.mark.parametrize("claimed", [0, 2**32 - 1])
def test_a_wav_file_from_a_pipe_counts_what_it_holds(claimed):
    data = audio(5, "wav", "pcm_s16le")
    at = data.index(b"data") + 4
    data = data[:at] + struct.pack("<I", claimed) + data[at + 4 :]
    assert charge(data, "audio/wav") == (5 * SECOND_OF_AUDIO, [])


@pytest.mark.parametrize(
    ("format", "codec"), [("mp4", "mpeg4"), ("mov", "mpeg4"), ("webm", "libvpx")]
)
def test_the_length_of_video_is_read_from_its_header(format, codec):
    assert charge(video(200, format, codec), "video/*") == (200 * SECOND_OF_VIDEO, [])


def test_a_recording_whose_header_does_not_tell_is_a_guess():
    count, reasons = charge(video(200, "webm", "libvpx", live="1"), "video/webm")
    assert (200 <= count / SECOND_OF_VIDEO <= 210, reasons) == (True, GUESSED)
    in_fragments = audio(20, "mp4", "aac", frag_duration="2000000")
    assert recordings.measure(in_fragments) is None
    assert charge(in_fragments, "audio/mp4")[1] == GUESSED


def test_a_clip_costs_what_it_covers():
    data = video(100, "mp4", "mpeg4")
    for clip, seconds in [((10, 30), 20), ((40, None), 60), ((None, 500), 100), ((50, 5), 100)]:
        assert charge(data, "video/mp4", clip=media.Clip(*clip))[0] == seconds * SECOND_OF_VIDEO
    assert (
        charge("gs://films/a", "video/mp4", clip=media.Clip(600, 3000))[0] == 2400 * SECOND_OF_VIDEO
    )


def test_a_gemini_body_gives_the_clip_and_its_frame_rate():
    part = {
        "fileData": {"fileUri": "gs://films/a", "mimeType": "video/mp4"},
        "videoMetadata": {"startOffset": "60s", "endOffset": "70.0s", "fps": 5},
    }
    count = tokens({"contents": [{"role": "user", "parts": [part]}]}, "gemini", model=GEMINI)
    assert count == 1 + 10 * 5 * SECOND_OF_VIDEO


@pytest.mark.parametrize(
    "media_type",
    ["application/yaml", "application/x-ndjson", "image/svg+xml", "video/mp2t", "Text/Plain", ""],
)
def test_text_counts_as_text_whatever_its_media_type(media_type):
    for text in ("a: 1", "größe: 12\r\n" * 5000):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            assert charge(text.encode(encoding), media_type) == (text_tokens(text), [])


def test_a_data_url_need_not_be_base64():
    assert charge("data:text/csv,rye%2Cspelt", "") == (text_tokens("rye,spelt"), [])


def test_an_office_file_counts_as_its_text():
    word = archive({"word/document.xml": "<w:p><w:t>Rye &amp; spelt</w:t></w:p>" * 3})
    assert charge(word, "") == (text_tokens("Rye & spelt\n" * 3), [])
    sheet = {
        "xl/sharedStrings.xml": "<sst><si><t>Rye</t></si><si><t>Dark spelt</t></si></sst>",
        "xl/worksheets/sheet1.xml": '<c r="A1" t="s"><v>1</v></c><c r="B1"><v>7</v></c>' * 3,
    }
    assert charge(archive(sheet), "") == (text_tokens("Dark spelt\n7\n" * 3), [])


def test_an_office_file_that_unpacks_to_too_much_is_not_read():
    bomb = archive({"word/document.xml": "a" * 5_000_000})
    assert charge(bomb, "") == (-(-len(bomb) // 2), [pb.GUESS_REASON_UNREADABLE_FILE])


@pytest.mark.parametrize("media_type", ["application/pdf", "audio/aac", "video/mp4", "font/ttf"])
def test_a_file_that_cannot_be_read_costs_by_its_size(media_type):
    small, large = (charge(b"\0\1\2" * size, media_type) for size in (8000, 800_000))
    assert small[1] == large[1] == [pb.GUESS_REASON_UNREADABLE_FILE]
    assert large[0] == 100 * small[0] > 0


def test_a_pdf_that_was_cut_short_costs_the_pages_that_are_left():
    page, padding = family_of(GPT).costs.pdf_page, b"%" + bytes(130_000)
    plain = pdf(2).partition(b"xref")[0]
    packed = b"%PDF-1.5\n1 0 obj<</Type/ObjStm/Filter/FlateDecode>>stream\n"
    packed += zlib.compress(b"<</Type/Pages>>" + b"<</Type/Page>>" * 2)
    for data in (plain, packed):
        assert charge(data + padding, "application/pdf", GPT) == (2 * page, GUESSED)


def test_only_the_header_of_an_image_is_read():
    small = image(50, 50, "GIF", disposal=2)
    huge = small.replace(struct.pack("<HH", 50, 50), struct.pack("<HH", 45_000, 45_000))
    assert media.image_size(small) == (50, 50)
    tracemalloc.start()
    size, (_, peak) = media.image_size(huge), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (size, peak < 100_000) == ((45_000, 45_000), True)


def test_an_applications_libraries_stay_as_it_set_them(caplog):
    charge(image(10, 10), "image/png")
    assert Image.MAX_IMAGE_PIXELS is not None
    damaged = pdf(2).replace(b"startxref\n", b"startxref\n1")
    with caplog.at_level(logging.WARNING):
        assert (readers.pdf_pages(damaged), caplog.records) == (2, [])
        PdfReader(io.BytesIO(damaged))
    assert caplog.records


def test_a_count_that_is_cut_short_fails():
    part = {"type": "file", "mediaType": "application/pdf"}
    for content in ("Hello", [part | {"data": base64.b64encode(pdf(3)).decode()}]):
        with deadline.after(0), pytest.raises(deadline.Passed):
            tokens([user(content)], model=f"google:{GEMINI}")


def test_reading_stops_in_the_middle_of_a_file(monkeypatch):
    read, data = readers.pdf_pages, pdf(3000)
    clock = iter(range(10**9))
    monkeypatch.setattr(deadline, "monotonic", clock.__next__)
    assert read(data)
    whole = next(clock)
    with deadline.after(3), pytest.raises(deadline.Passed):
        read(data)
    assert next(clock) - whole < 12 < whole
