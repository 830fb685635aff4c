"""Under a company's names, each client installs from a local registry and calls a real server."""

import json
import shutil
import subprocess
import sys
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from scripts.dist import rename_go_imports
from tests.packaging.company import GO_MODULE, JAVA_GROUP, NPM_SCOPE, VERSION
from tests.support.data import ROOT

NPM_NAME = f"{NPM_SCOPE}/callprep-client"
TYPESCRIPT = """
import { Client } from "NAME";
import { createProvider } from "NAME/ai";

const client = new Client(process.argv[2]);
console.log((await client.resolveModel("openai:gpt-4o")).modelId, typeof createProvider);

const provider = async (_: unknown, init?: RequestInit) => new Response(init?.body);
const messages = [
  { role: "user", content: "Go" },
  { role: "assistant", content: "Done", reasoning_content: "Hm" },
  { role: "user", content: "More" },
];
const sent = await client.fetch({ fetch: provider, reasoning: "all" })(
  "http://127.0.0.1:1/v1/chat/completions",
  { method: "POST", body: JSON.stringify({ model: "gpt-4o", messages }) },
);
console.log(JSON.stringify(JSON.parse(await sent.text()).messages[1]));
""".replace("NAME", NPM_NAME)

GO = """
package main

import (
	"context"
	"fmt"
	"os"

	"MODULE"
	pb "MODULE/v1"
	"google.golang.org/protobuf/types/descriptorpb"
)

func main() {
	client, err := callprep.New(os.Args[1])
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	model, err := client.ResolveModel(ctx, "openai:gpt-4o", callprep.ResolveOptions{})
	if err != nil {
		panic(err)
	}
	// A descriptor's options are parsed only when they are read.
	options := pb.File_callprep_v1_service_proto.Options().(*descriptorpb.FileOptions)
	fmt.Println(model.ModelId, options.GetGoPackage())
}
""".replace("MODULE", GO_MODULE)

JAVA = """
public class Main {
  public static void main(String[] args) {
    try (var client = callprep.CallprepClient.builder(args[0]).build()) {
      System.out.println(client.resolveModel("openai:gpt-4o").getModelId());
    }
  }
}
"""
POM = """
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>newcomer</groupId><artifactId>app</artifactId><version>1</version>
  <repositories><repository>
    <id>company</id><url>{url}</url><releases><checksumPolicy>fail</checksumPolicy></releases>
  </repository></repositories>
  <dependencies><dependency>
    <groupId>{group}</groupId><artifactId>callprep-client</artifactId><version>{version}</version>
  </dependency></dependencies>
</project>
"""


@pytest.fixture
def npm_registry(dist, tmp_path_factory):
    """The URL of a registry on loopback that has only our tarball."""
    folder = tmp_path_factory.mktemp("registry")
    (tarball,) = dist.glob("*.tgz")
    shutil.copy(tarball, folder)
    with tarfile.open(tarball) as archive:
        manifest = json.load(archive.extractfile("package/package.json"))
    assert "private" not in manifest, "npm would refuse to publish it"

    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        manifest["dist"] = {"tarball": f"{url}/{tarball.name}"}
        page = {"name": manifest["name"], "versions": {manifest["version"]: manifest}}
        (folder / NPM_SCOPE).mkdir()
        (folder / manifest["name"]).write_text(json.dumps(page))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield url
        server.shutdown()


@pytest.mark.programs
def test_the_npm_package_has_types_and_runs_in_an_esm_bundle(run, tmp_path, npm_registry, address):
    tools = ROOT / "client/typescript/node_modules"
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "main.ts").write_text(TYPESCRIPT)
    peer = f"ai@{json.loads((tools / 'ai/package.json').read_text())['version']}"
    run("npm", "install", f"--{NPM_SCOPE}:registry={npm_registry}", f"{NPM_NAME}@{VERSION}", peer)

    types = ["--types", "node", "--typeRoots", tools / "@types", "--skipLibCheck"]
    run(tools / ".bin/tsc", "--noEmit", "--strict", "--module", "nodenext", *types, "main.ts")
    flags = ["--bundle", "--platform=node", "--format=esm", "--outfile=bundle.mjs"]
    run(tools / ".bin/esbuild", "main.ts", *flags)
    shutil.rmtree(tmp_path / "node_modules")
    assert run("node", "bundle.mjs", address).splitlines() == [
        "gpt-4o function",
        '{"role":"assistant","content":"Done"}',
    ]


@pytest.mark.programs
def test_the_go_module_needs_no_replace(run, tmp_path, dist, address, request):
    # The machine's cache saves compiling gRPC again, but must not keep this build for the next run.
    cache = Path(run("go", "env", "GOMODCACHE").strip())
    for folder in (cache, cache / "cache/download"):
        request.addfinalizer(partial(shutil.rmtree, folder / GO_MODULE.split("/")[0], True))
    run("go", "-C", ROOT / "client/go", "mod", "download")
    local = {
        "GOPROXY": f"{(dist / 'go').as_uri()},{(cache / 'cache/download').as_uri()}",
        "GOSUMDB": "off",
    }

    (tmp_path / "main.go").write_text(GO)
    run("go", "mod", "init", "newcomer")
    run("go", "get", "-modcacherw", GO_MODULE, **local)
    assert f"{GO_MODULE} v{VERSION}" in (tmp_path / "go.mod").read_text()
    assert run("go", "run", ".", address, **local) == "gpt-4o callprep/v1;callprepv1\n"


@pytest.mark.programs
def test_the_jar_brings_its_dependencies(run, tmp_path, dist, address, request):
    cached = Path.home().joinpath(".m2/repository", *JAVA_GROUP.split("."))
    request.addfinalizer(partial(shutil.rmtree, cached, True))
    pom = POM.format(url=(dist / "maven").as_uri(), group=JAVA_GROUP, version=VERSION)
    (tmp_path / "pom.xml").write_text(pom)
    (tmp_path / "Main.java").write_text(JAVA)
    plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"
    run("mvn", "--batch-mode", "--quiet", f"{plugin}:copy-dependencies")
    assert run("java", "-cp", "target/dependency/*", "Main.java", address) == "gpt-4o\n"


def test_a_new_module_path_changes_only_imports():
    source = (
        'import "PATH"\n'
        'import (\n\t"callprepared/x"\n\tpb "PATH/v1"\n)\n'
        'const raw = "Z\\x16callprep/v1;callprepv1" +\n\t"callprep/v1/service.proto"\n'
    )
    renamed = rename_go_imports(source.replace("PATH", "callprep"), GO_MODULE)
    assert renamed == source.replace("PATH", GO_MODULE)


@pytest.mark.parametrize(
    "flag", ["--npm-scope=acme", "--java-group=a/b", "--go-module=callprep", "--go-module=a.b/c/v2"]
)
def test_a_name_that_could_not_be_installed_is_refused(tmp_path, flag):
    command = [sys.executable, "-m", "scripts.dist", tmp_path / "dist", flag]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "must have the form of" in done.stderr
