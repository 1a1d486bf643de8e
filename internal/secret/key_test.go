package secret_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/secret"
)

func TestTheFileAndTheVariableAreTheSameKey(t *testing.T) {
	dir := t.TempDir()
	made, _ := secret.New("", "", dir)
	sealed, err := made.Seal("acme", []byte("plain"))
	text, _ := os.ReadFile(filepath.Join(dir, secret.FileName))
	if info, _ := os.Stat(filepath.Join(dir, secret.FileName)); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the key's file is %v, after %v", info, err)
	}
	restarted, _ := secret.New("", "", dir)
	replica, _ := secret.New(string(text), "", t.TempDir())
	for _, key := range []*secret.Keys{restarted, replica} {
		if plain, err := key.Open("acme", sealed); string(plain) != "plain" {
			t.Errorf("got %q, %v", plain, err)
		}
	}
	for tenant, wrong := range map[fleet.Tenant]fleet.Sealed{"globex": sealed, "acme": sealed[:len(sealed)-4]} {
		if _, err := made.Open(tenant, wrong); err == nil {
			t.Errorf("%q opened for %s", wrong, tenant)
		}
	}
	if _, err := secret.New("short", "", dir); err == nil {
		t.Error("a short key was taken")
	}
}

func TestARotationOpensBothUntilTheOldKeyIsDropped(t *testing.T) {
	dir := t.TempDir()
	keys, _ := secret.New("", "", dir)
	old, _ := keys.Seal("acme", []byte("plain"))
	if err := errors.Join(keys.Replace(), keys.Replace()); err != nil {
		t.Fatal(err)
	}
	restarted, _ := secret.New("", "", dir)
	moved, err := restarted.Reseal("acme", old)
	if again, _ := keys.Reseal("acme", moved); err != nil || moved == old || again != moved {
		t.Fatalf("%q became %q and then %q: %v", old, moved, again, err)
	}
	if err := keys.DropSecond(); err != nil {
		t.Fatal(err)
	}
	restarted, _ = secret.New("", "", dir)
	for _, k := range []*secret.Keys{keys, restarted} {
		_, oldErr := k.Open("acme", old)
		if plain, err := k.Open("acme", moved); string(plain) != "plain" || oldErr == nil {
			t.Errorf("the new sealing gives %q, %v, and the old one %v", plain, err, oldErr)
		}
	}
}
