package callprep_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"callprep"
)

func shell(t *testing.T, folder, script string) string {
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Dir, command.Stderr = folder, t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	return string(output)
}

func TestReadmeWorksInAnEmptyProject(t *testing.T) {
	packed, project := t.TempDir(), t.TempDir()
	shell(t, ".", "cp -R go.mod go.sum *.go rules.json v1 "+packed)
	readme := strings.NewReplacer("/path/to/callprep/client/go", packed, callprep.DefaultAddress, address).
		Replace(string(must(os.ReadFile("README.md"))))
	block := func(language string) string {
		return strings.Split(strings.Split(readme, "```"+language+"\n")[1], "```")[0]
	}
	if err := os.WriteFile(filepath.Join(project, "main.go"), []byte(block("go")), 0o600); err != nil {
		t.Fatal(err)
	}
	if output := shell(t, project, "go mod init newcomer\n"+block("sh")); output != block("text") {
		t.Errorf("it printed:\n%s", output)
	}
}

func TestSDKSendsThePrunedRequestWithTheAliasSettings(t *testing.T) {
	output := shell(t, "example", "go run . "+address)
	for text, wanted := range map[string]bool{
		`"model":"claude-sonnet-5-5"`: true,
		`"max_tokens":1024`:           true,
		"Answer briefly":              true,
		`{"id":9007199254740993}`:     true,
		"Reply: By Friday.":           true,
		"call_1":                      false,
	} {
		if strings.Contains(output, text) != wanted {
			t.Errorf("%s: want %t in\n%s", text, wanted, output)
		}
	}
}
