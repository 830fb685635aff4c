"""The Python packages work away from the checkout, alone and together. These need an index."""

import json
import re
import shutil
import sys
import sysconfig
import tomllib
import zipfile

import pytest

from tests.client.samples import EXAMPLE
from tests.packaging.company import VERSION
from tests.support.data import ROOT
from tests.support.serving import serving

pytestmark = pytest.mark.programs

CLIENT = ROOT / "client" / "python"
SERVER_WHEEL = f"callprep-{VERSION}-py3-none-any.whl"
CLIENT_WHEEL = f"callprep_client-{VERSION}-py3-none-any.whl"
PIP = (sys.executable, "-m", "pip")
EMBEDDED = (
    "from callprep import Client; print(Client.embedded().resolve_model('openai:o3').model_id)"
)


@pytest.fixture
def install(run, tmp_path):
    """Install into the test's own environment, and give the folder of its programs."""
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    programs = tmp_path / "venv" / "bin"

    def install(*arguments, compiled=False):
        flags = ["--quiet", "--compile" if compiled else "--no-compile"]
        run(*PIP, "--python", programs / "python", "install", *flags, *arguments)
        return programs

    return install


@pytest.fixture
def install_quickly(install, tmp_path):
    """Like `install`, but the dependencies are those of the environment that runs the tests."""
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    # Python reads no .pth file in that folder, so the checkout's editable install stays out.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    flags = ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    return lambda *arguments: install(*flags, *arguments)


def test_a_plain_install_is_at_most_130_mb_and_serves(run, dist, install):
    programs = install(dist / SERVER_WHEEL, compiled=True)
    run(programs / "python", "-m", "ensurepip")  # As in a user's environment.
    kibibytes = int(run("du", "-sk", programs.parent).split()[0])
    assert kibibytes * 1024 <= 130_000_000

    callprep = programs / "callprep"
    assert run(callprep, "--version") == f"callprep {VERSION}\n"
    assert run(programs / "python", "-c", EMBEDDED) == "o3\n"
    with serving(command=(callprep,)) as server:
        for backend in ([], ["--server", server.address]):
            flags = ["--reasoning", "all", "--model", "openai:gpt-4o", "--fit-window", *backend]
            pruned = json.loads(run(callprep, "prune", EXAMPLE, *flags))
            assert [part["type"] for part in pruned[4]["content"]] == ["text"]
            assert "gpt-4o" in run(callprep, "resolve", "openai:gpt-4o", *backend)


def test_the_server_installs_from_git(run, install_quickly):
    programs = install_quickly(f"git+{ROOT.as_uri()}")
    assert "gpt-4o" in run(programs / "callprep", "resolve", "openai:gpt-4o")
    assert run(programs / "python", "-c", EMBEDDED) == "o3\n"


def test_the_server_installs_from_what_docker_is_given(run, tmp_path, install_quickly):
    (tmp_path / "context/requirements").mkdir(parents=True)
    for path in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        copy = shutil.copytree if (ROOT / path).is_dir() else shutil.copy
        copy(ROOT / path, tmp_path / "context" / path)
    assert "gpt-4o" in run(install_quickly("./context") / "callprep", "resolve", "openai:gpt-4o")


def test_the_wheels_share_no_folder(dist):
    def top_level(wheel):
        with zipfile.ZipFile(dist / wheel) as archive:
            return {name.split("/")[0] for name in archive.namelist()}

    assert top_level(CLIENT_WHEEL) == {"callprep", f"callprep_client-{VERSION}.dist-info"}
    assert top_level(SERVER_WHEEL).isdisjoint(top_level(CLIENT_WHEEL))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_adding_or_removing_a_package_leaves_the_other_working(
    run, tmp_path, dist, install_quickly, address, installer
):
    programs = install_quickly(dist / SERVER_WHEEL)
    python = programs / "python"
    if installer == "uv":
        run(*PIP, "install", "--quiet", "--target", "uv", "uv==0.13.8")
        pip = [tmp_path / "uv/bin/uv", "--no-cache", "pip"]
        add, remove = [*pip, "install", "--python", python], [*pip, "uninstall", "--python", python]
    else:
        pip = [*PIP, "--python", python]
        add = [*pip, "install", "--no-compile", "--ignore-installed"]
        remove = [*pip, "uninstall", "--yes"]

    remote = EMBEDDED.replace(".embedded()", f"({address!r})")
    installed = {"callprep"}
    # Each package is removed once as the earlier of the two to be installed, and once as the later.
    for name in ["callprep-client"] * 3 + ["callprep"] * 4 + ["callprep-client"]:
        if name in installed:
            run(*remove, name)
        else:
            run(*add, "--no-deps", "--no-index", "--find-links", dist, name)
        installed ^= {name}
        if "callprep" in installed:
            assert "gpt-4o" in run(programs / "callprep", "resolve", "openai:gpt-4o")
        assert run(python, "-c", EMBEDDED if "callprep" in installed else remote) == "o3\n"


def test_the_server_works_beside_a_client_of_another_version(run, tmp_path, dist, install_quickly):
    (tmp_path / "other/callprep").mkdir(parents=True)
    (tmp_path / "other/callprep/__init__.py").write_text("WHOSE = 'the other client'")
    project = (CLIENT / "pyproject.toml").read_text().replace('readme = "README.md"', "")
    (tmp_path / "other/pyproject.toml").write_text(project)
    programs = install_quickly("./other", dist / SERVER_WHEEL)
    python, callprep = programs / "python", programs / "callprep"

    assert run(python, "-c", EMBEDDED) == "o3\n"
    with serving("--workers", 2, command=(callprep,)) as server:
        assert "gpt-4o" in run(callprep, "resolve", "openai:gpt-4o", "--server", server.address)

    whose = (python, "-c", "import callprep; print(callprep.WHOSE)")
    assert run(*whose, PYTHONPATH="other") == "the other client\n"
    run(*PIP, "--python", python, "uninstall", "--yes", "callprep")
    assert run(*whose) == "the other client\n"


def test_the_client_works_from_a_target_folder(run, dist, install_quickly, address):
    python = install_quickly("--target", "vendor", dist / CLIENT_WHEEL) / "python"
    program = EMBEDDED.replace(".embedded()", f"({address!r})")
    assert run(python, "-c", program, PYTHONPATH="vendor") == "o3\n"


@pytest.mark.parametrize("wheel", [SERVER_WHEEL, CLIENT_WHEEL], ids=["server", "client"])
def test_a_type_checker_sees_the_client(run, dist, install_quickly, wheel):
    python = install_quickly(dist / wheel) / "python"
    program = (
        "from callprep import Client; from callprep.v1.pruning_pb2 import Report;"
        "reveal_type(Client().resolve_model('x').model_id); reveal_type(Report().ByteSize())"
    )
    printed = run(sys.executable, "-m", "mypy", "--python-executable", python, "-c", program)
    assert re.findall(r'Revealed type is "(?:builtins\.)?(\w+)"', printed) == ["str", "int"]


# What the README leaves out: asyncio, a stream, an error's details and the generated stub.
MORE = """
import asyncio, importlib.util
import callprep.v1.service_pb2_grpc
from callprep import AsyncClient, CallprepError

async def main():
    async with AsyncClient("127.0.0.1:50051") as client:
        print(len((await client.conversation().prune(messages)).messages))
        try:
            await client.resolve_model("nobody:x")
        except CallprepError as error:
            print(error.reason)

asyncio.run(main())
with Client("127.0.0.1:50051") as client:
    print(len(client.conversation().prune([{"role": "user", "content": "\\ud83d"}]).messages))
try:
    Client.embedded()
except CallprepError as error:
    print("pip install ." in error.message)
print([name for name in ("callprep_server", "yaml", "uvloop") if importlib.util.find_spec(name)])
"""


@pytest.mark.parametrize("versions", ["newest", "oldest"])
def test_the_client_installs_alone_and_runs_its_readme(run, dist, install, address, versions):
    declared = tomllib.loads((CLIENT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = [each.replace(">=", "==") for each in declared if versions == "oldest"]
    python = install(dist / CLIENT_WHEEL, *pins) / "python"

    readme = re.search(r"```python\n(.*?)```", (CLIENT / "README.md").read_text(), re.S)[1]
    promised = re.findall(r"print\(.*\)  # (.*)", readme)
    printed = run(python, "-c", (readme + MORE).replace("127.0.0.1:50051", address))
    assert printed.splitlines() == [*promised, "3", "NO_SUCH_PROVIDER", "1", "True", "[]"]
