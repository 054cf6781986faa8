package main

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/tipstream/tipstream/state/storage"
)

func deployFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "..", "deploy", name))
	require.NoError(t, err)
	return string(content)
}

// unitSettings returns the values of each key in the systemd unit.
func unitSettings(t *testing.T) map[string][]string {
	settings := map[string][]string{}
	setting := regexp.MustCompile(`(?m)^(\w+)=(.*)$`)
	for _, match := range setting.FindAllStringSubmatch(deployFile(t, "tipstream.service"), -1) {
		settings[match[1]] = append(settings[match[1]], match[2])
	}
	return settings
}

func TestTheUnitRestartsACrashButNotAMistake(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("systemd is for Linux")
	}
	unit := unitSettings(t)
	assert.Equal(t, []string{"on-failure"}, unit["Restart"])
	assert.Equal(t, []string{"2"}, unit["RestartPreventExitStatus"])
	assert.Equal(t, []string{"0"}, unit["LimitCORE"])

	s := newShell(t)
	s.env = append(s.env, unit["Environment"]...)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	s.fails(exitUsage, "run", "--no-such-flag")

	worker := s.launchAfter("ulimit -c 0", "run", "--kafka-listen=127.0.0.1:0", "--nats-listen=127.0.0.1:0")
	s.awaitServing(worker)
	require.NoError(t, worker.Process.Signal(syscall.SIGQUIT)) // The runtime ends as it does after a panic.
	worker.wait()
	assert.Contains(t, worker.ProcessState.String(), "signal: aborted")
}

func TestTheUnitCanWriteASharedLake(t *testing.T) {
	unit := unitSettings(t)
	assert.Empty(t, unit["DynamicUser"], "it implies ProtectSystem=strict")
	assert.Equal(t, []string{"full"}, unit["ProtectSystem"])
	require.Len(t, unit["User"], 1)
	assert.Contains(t, deployFile(t, "tipstream.sysusers"), "\nu "+unit["User"][0]+" ")
}

func TestTheImageListensOnThePortThatItExposes(t *testing.T) {
	image := deployFile(t, "Dockerfile")
	assert.Contains(t, image, "\nENV "+variableOf("http")+"=:8080\n")
	assert.Contains(t, image, "\nEXPOSE 8080\n")
}

func TestComposeGivesEachContainerItsOwnPort(t *testing.T) {
	var compose struct {
		Services map[string]struct {
			Ports  []string
			Deploy struct{ Replicas int }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(deployFile(t, "compose.yaml")), &compose))
	var published []string
	for name, service := range compose.Services {
		assert.LessOrEqual(t, service.Deploy.Replicas, 1, name)
		published = append(published, service.Ports...)
	}
	want := []string{"127.0.0.1:9092:9092", "127.0.0.1:4222:4222", "127.0.0.1:8080:8080", "127.0.0.1:8081:8080"}
	assert.ElementsMatch(t, want, published)
}

func TestKubernetesNeverRunsTwoReleasesTogether(t *testing.T) {
	var strategies []string
	for document := range strings.SplitSeq(deployFile(t, "kubernetes.yaml"), "\n---\n") {
		var object struct {
			Kind string
			Spec struct{ Strategy struct{ Type string } }
		}
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		if object.Kind == "Deployment" {
			strategies = append(strategies, object.Spec.Strategy.Type)
		}
	}
	assert.Equal(t, []string{"Recreate"}, strategies)
}

func TestKubernetesKeepsTheLakeInAStoreAndSharesNoVolume(t *testing.T) {
	var lake string
	var volumes []map[string]any
	for document := range strings.SplitSeq(deployFile(t, "kubernetes.yaml"), "\n---\n") {
		var object struct {
			Data map[string]string
			Spec struct {
				Template struct {
					Spec struct{ Volumes []map[string]any }
				}
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(document), &object))
		lake += object.Data[variableOf("lake")]
		volumes = append(volumes, object.Spec.Template.Spec.Volumes...)
	}
	assert.True(t, storage.IsRemote(lake), lake)
	assert.NoError(t, storage.Check(lake))
	require.NotEmpty(t, volumes)
	for _, volume := range volumes {
		assert.Contains(t, volume, "emptyDir")
	}
}
