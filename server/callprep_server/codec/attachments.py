"""Outline a file for the provider's limits, and note an image whose media type is wrong."""

from sys import maxsize

from callprep_server.codec import jsontext
from callprep_server.codec.editor import Path
from callprep_server.codec.markers import note_flaw
from callprep_server.pruning.outline import File, Message, Part
from callprep_server.pruning.profile import Profile
from callprep_server.tokens import media

_MODALITIES = ("image", "audio", "video")
_COMMON_IMAGES = ("png", "jpeg", "gif", "webp")
_OTHER_IMAGES = ("avif", "bmp", "heic", "heif", "svg+xml", "tiff", "x-icon")
_LONGEST_LABEL = 100


def outline_of(profile: Profile, media_type: str, source: str | bytes) -> File:
    """Outline a file. Its content is read only where one of the profile's limits needs that."""
    modality, _, kind = (_label_in(source) or media_type).lower().partition("/")
    limits = profile.limits
    size = len(source) * 4 // 3 if isinstance(source, bytes) else len(source)
    if modality not in _MODALITIES:
        pages = media.pdf_pages(source) if limits.pdf_pages < maxsize else 0
        return File("file", size, pages=pages)
    if modality != "image":
        return File(modality, size)
    needs_side = min(limits.image_side, limits.many_images_side) < maxsize
    side = max(media.image_size(source) or (0,)) if needs_side else 0
    is_unreadable = profile.checks_image_kinds and (
        (media.image_kind(source) or kind) in _OTHER_IMAGES or source[-8:] == ";base64,"
    )
    return File(modality, size, side, is_unreadable=is_unreadable)


def note_label(
    profile: Profile, message: Message, part: Part, path: Path, label: str, source: str | bytes
) -> None:
    """Note a flaw if the `label` at `path` names another kind of image than `source` is.

    The label is a media type, a bare subtype such as `png`, or a data URL.
    """
    if not (profile.checks_image_labels and label):
        return
    if (kind := media.image_kind(source)) in _COMMON_IMAGES:
        said = _label_in(label) or label
        true = f"image/{kind}" if "/" in said else kind
        if said != true and not (said == label == "image" or said.endswith("*")):
            note_flaw(message, part, path, jsontext.encode(label.replace(said, true, 1)))


def note_label_in_url(profile: Profile, message: Message, part: Part, path: Path, url: str) -> None:
    """Check the media type in a data URL, as `note_label` does. Other URLs have none."""
    if profile.checks_image_labels and _label_in(url):
        note_label(profile, message, part, path, url, url)


def _label_in(source: str | bytes) -> str:
    """The media type of a data URL."""
    if isinstance(source, bytes) or not source.startswith("data:"):
        return ""
    label = source[5:_LONGEST_LABEL].partition(",")[0].partition(";")[0]
    return label if "/" in label else ""
