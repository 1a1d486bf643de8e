package secret_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/secret"
)

func TestTheFileAndTheVariableAreTheSameKey(t *testing.T) {
	dir := t.TempDir()
	made, _ := secret.New("", dir)
	sealed, err := made.Seal("acme", []byte("plain"))
	text, _ := os.ReadFile(filepath.Join(dir, secret.FileName))
	if info, _ := os.Stat(filepath.Join(dir, secret.FileName)); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the key's file is %v, after %v", info, err)
	}
	restarted, _ := secret.New("", dir)
	replica, _ := secret.New(string(text), t.TempDir())
	for _, key := range []*secret.Key{restarted, replica} {
		if plain, err := key.Open("acme", sealed); string(plain) != "plain" {
			t.Errorf("got %q, %v", plain, err)
		}
	}
	for tenant, wrong := range map[fleet.Tenant]fleet.Sealed{"globex": sealed, "acme": sealed[:len(sealed)-4]} {
		if _, err := made.Open(tenant, wrong); err == nil {
			t.Errorf("%q opened for %s", wrong, tenant)
		}
	}
	if _, err := secret.New("short", dir); err == nil {
		t.Error("a short key was taken")
	}
}
