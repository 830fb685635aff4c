"""Build every package into a new folder. `make dist` runs this.

Each is built from a temporary copy of the sources, which gets the version and the company's names,
so the checkout stays as it is and no earlier build's output enters a package.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from scripts.sync_version import ROOT, read_version, sync_version

_BUILD_OUTPUT = shutil.ignore_patterns(
    ".*", "__pycache__", "node_modules", "bin", "build", "dist", "target"
)
_GO_IMPORTS = re.compile(r"^import (?:\(.*?^\)|[^\n]*)", re.MULTILINE | re.DOTALL)
# Go takes a last part such as /v2 for the major version.
_GO_MODULE = r"(?!.*/v\d+$)[a-z0-9-]+(\.[a-z0-9-]+)+(/\w[\w.~-]*)*"


def run(folder: Path, *command: str | Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")


def replace_in(path: Path, old: str, new: str) -> None:
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def copy_sources(copy: Path) -> None:
    for folder in ("client", "protos", "scripts", "server"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=_BUILD_OUTPUT)
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, copy)
    modules = "client/typescript/node_modules"
    (copy / modules).symlink_to(ROOT / modules)
    sync_version(copy)


def build_python(project: Path, out: Path) -> None:
    """Write a source distribution, and the wheel that is built from it."""
    run(project, sys.executable, "-m", "build", "--no-isolation", "--outdir", out)


def build_npm(project: Path, out: Path, scope: str | None) -> None:
    # The name without a scope is not ours on any registry, so that package stays private.
    if scope:
        name = f"{scope}/callprep-client"
        run(project, "npm", "pkg", "set", f"name={name}")
        run(project, "npm", "pkg", "delete", "private")
        for start in ('from "', "`"):
            replace_in(project / "README.md", f"{start}callprep-client", start + name)
    run(project, project / "node_modules/.bin/tsc", "--preserveSymlinks")
    run(project, "npm", "pack", "--ignore-scripts", "--pack-destination", out)


def build_maven(project: Path, out: Path, group: str, version: str) -> None:
    """Write the jar and its pom, laid out as a Maven repository."""
    replace_in(project / "pom.xml", "<groupId>callprep</groupId>", f"<groupId>{group}</groupId>")
    run(project, "mvn", "--batch-mode", "--quiet", "-Dmaven.test.skip", "package")

    folder = out.joinpath(*group.split("."), "callprep-client", version)
    folder.mkdir(parents=True)
    jar, pom = f"callprep-client-{version}.jar", f"callprep-client-{version}.pom"
    for name, built in ((jar, project / "target" / jar), (pom, project / "pom.xml")):
        content = built.read_bytes()
        (folder / name).write_bytes(content)
        (folder / f"{name}.sha1").write_text(hashlib.sha1(content).hexdigest())


def rename_go_imports(source: str, module: str) -> str:
    """Change only import declarations: in a descriptor, the old path has a length before it."""
    return _GO_IMPORTS.sub(
        lambda found: re.sub('"callprep(?=["/])', f'"{module}', found[0]), source
    )


def build_go(project: Path, out: Path, module: str, version: str) -> None:
    """Write the module, laid out as a GOPROXY. Its tests and tools need the checkout."""
    for program in ("example", "internal/conformance"):
        shutil.rmtree(project / program)
    for glob in ("**/*_test.go", "tools.*", "Makefile", "README.md"):
        for path in list(project.glob(glob)):
            path.unlink()
    for path in project.rglob("*.go"):
        path.write_text(rename_go_imports(path.read_text("utf-8"), module), "utf-8")
    run(project, "go", "mod", "edit", "-module", module)
    run(project, "gofmt", "-w", ".")

    tag = f"v{version}"
    # A GOPROXY spells each capital as "!" and the small letter.
    folder = out / re.sub("[A-Z]", lambda capital: f"!{capital[0].lower()}", module) / "@v"
    folder.mkdir(parents=True)
    (folder / "list").write_text(f"{tag}\n")
    (folder / f"{tag}.info").write_text(json.dumps({"Version": tag}))
    shutil.copy(project / "go.mod", folder / f"{tag}.mod")
    with zipfile.ZipFile(folder / f"{tag}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(filter(Path.is_file, project.rglob("*"))):
            archive.write(path, f"{module}@{tag}/{path.relative_to(project).as_posix()}")


def name_like(example: str, pattern: str) -> Callable[[str], str]:
    def check(name: str) -> str:
        if not re.fullmatch(pattern, name, re.ASCII):
            raise argparse.ArgumentTypeError(f"{name!r} must have the form of {example}")
        return name

    return check


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--npm-scope", type=name_like("@acme", r"@[a-z0-9][a-z0-9._-]*"))
    parser.add_argument(
        "--java-group", type=name_like("com.acme", r"[\w-]+(\.[\w-]+)*"), default="callprep"
    )
    parser.add_argument(
        "--go-module",
        type=name_like("git.acme.example/callprep", _GO_MODULE),
        # Go fetches only a path that starts with a domain, and no one can register this one.
        default="callprep.invalid/callprep",
    )
    args = parser.parse_args()
    version = read_version(ROOT)
    out = args.out.resolve()
    out.mkdir()

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        copy_sources(copy)
        build_python(copy, out)
        build_python(copy / "client/python", out)
        build_npm(copy / "client/typescript", out, args.npm_scope)
        build_maven(copy / "client/java", out / "maven", args.java_group, version)
        build_go(copy / "client/go", out / "go", args.go_module, version)

    for path in sorted(out.rglob("*")):
        if path.suffix in (".whl", ".tgz", ".jar", ".zip"):
            print(args.out / path.relative_to(out))


if __name__ == "__main__":
    main()
