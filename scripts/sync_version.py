"""Copy the version in the root's pyproject.toml to every other file that states it."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

_MAVEN = r"<artifactId>callprep-\w+</artifactId>\s*<version>"
_NPM = r'"name": "callprep-client",\s*"version": "'
# For each glob, a pattern of what stands just before the version.
_PLACES = {
    "client/python/pyproject.toml": r'\nversion = "',
    "client/typescript/package*.json": _NPM,
    "client/java/pom.xml": _MAVEN,
    "client/java/example/pom.xml": _MAVEN,
    "deploy/kubernetes/kustomization.yaml": r'newTag: "',
    # In the manual: a Maven dependency, a package's file, an image's tag, a Go module and its tag.
    **dict.fromkeys(
        ["README.md", "client/*/README.md", "docs/**/*.md"],
        _MAVEN + r"|callprep(?:[-_]client)?[-:]|/callprep@v|git tag v",
    ),
}


def read_version(root: Path) -> str:
    version: str = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise SystemExit(f"the version must be MAJOR.MINOR.PATCH, to suit each registry: {version}")
    return version


def outdated_files(root: Path, version: str) -> dict[Path, str]:
    """Each file under `root` that states another version, and the text that it should have."""
    outdated = {}
    for glob, before in _PLACES.items():
        for path in root.glob(glob):
            text = path.read_text("utf-8")
            wanted = re.sub(rf"({before})\d+\.\d+\.\d+", rf"\g<1>{version}", text)
            if wanted != text:
                outdated[path] = wanted
    return outdated


def sync_version(root: Path) -> None:
    for path, text in outdated_files(root, read_version(root)).items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    sync_version(ROOT)
