"""Note what a part cites, and what in a part can be cited, in Claude's own terms."""

from typing import Any

from callprep_server.codec.editor import Path
from callprep_server.codec.jsontext import dig, objects, string
from callprep_server.pruning.outline import CITES, Citations, Part
from callprep_server.pruning.repair.citations import WEB_PAGE

DOCUMENT, SEARCH_RESULT = "document", "search_result"
_PLACES = {
    "document_index": DOCUMENT,
    "documentIndex": DOCUMENT,
    "search_result_index": SEARCH_RESULT,
    "searchResultIndex": SEARCH_RESULT,
}


def note_citations(part: Part, found: Any, path: Path, without: bytes | None = None) -> None:
    """Note a list of citations. `without` is what stands at `path` once they have to go."""
    sources: list[tuple[str, int | None]] = []
    for citation in objects(found):
        if citation.get("type") == "web_search_result_location":
            sources.append((WEB_PAGE + string(citation.get("url")), None))
        location = citation.get("location")  # Converse has the place in an object of its own.
        for each in objects([*location.values()]) if type(location) is dict else [citation]:
            places = ((kind, each.get(key)) for key, kind in _PLACES.items())
            sources += [(kind, place) for kind, place in places if type(place) is int]
    if sources:
        part.citations = Citations(tuple(sources), path, without)
        part.flags |= CITES


def note_hosted_sources(part: Part, output: Any) -> None:
    """Note the pages that a web search found, or the document that a fetch did."""
    if urls := [string(each["url"]) for each in objects(output) if "url" in each]:
        part.sources += (WEB_PAGE, *(WEB_PAGE + url for url in urls))
    elif dig(output, "content", "type") == "document":
        part.sources += (DOCUMENT,)
    elif dig(output, "type") == "encrypted_code_execution_result":  # Its code may have searched.
        part.sources += (WEB_PAGE,)
