package secret

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandboard/sandboard/internal/disk"
)

const (
	// FileName is the key in the data folder. Its text is fit for [Variable].
	FileName = "secret.key"
	// secondFileName holds the key from before a rotation, until that is finished.
	secondFileName = "secret.key.old"
)

func newText() string { return rand.Text() + rand.Text() }

func (k *Keys) readFiles(create bool) error {
	first, err := k.readFile(FileName)
	if errors.Is(err, fs.ErrNotExist) && create {
		// A link never lands over a key that another server has just made.
		if err := k.writeFile(FileName, newText(), os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		first, err = k.readFile(FileName)
	}
	if err != nil {
		return err
	}
	second, err := k.readFile(secondFileName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	k.use(first, second)
	return nil
}

func (k *Keys) readFile(name string) (key, error) {
	path := filepath.Join(k.dir, name)
	text, err := os.ReadFile(path)
	if err != nil {
		return key{}, err
	}
	return parseKey(string(text), path)
}

// writeFile lands the file whole.
func (k *Keys) writeFile(name, text string, land func(from, to string) error) error {
	staged, err := os.CreateTemp(k.dir, name+"-")
	if err != nil {
		return err
	}
	defer os.Remove(staged.Name())
	_, err = fmt.Fprintln(staged, text)
	if err := cmp.Or(err, disk.SyncClose(staged)); err != nil {
		return err
	}
	return cmp.Or(land(staged.Name(), filepath.Join(k.dir, name)), disk.SyncDir(k.dir))
}

// InFiles reports whether the server keeps its keys itself, and so can change them.
func (k *Keys) InFiles() bool { return !k.given && k.givenSecond.text == "" }

// HasSecond reports whether a rotation is under way.
func (k *Keys) HasSecond() (bool, error) {
	ring, err := k.load(false)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return len(ring) > 1, err
}

// Replace makes a new key, and keeps the present one as the second. It does nothing while there is a second.
func (k *Keys) Replace() error {
	if _, err := k.load(true); err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.InFiles() || len(k.ring) > 1 {
		return nil
	}
	// A crash between the two writes leaves one key under both names.
	if err := k.writeFile(secondFileName, k.ring[0].text, os.Rename); err != nil {
		return err
	}
	return cmp.Or(k.writeFile(FileName, newText(), os.Rename), k.readFiles(false))
}

// DropSecond deletes the second key, if it is in a file.
func (k *Keys) DropSecond() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.InFiles() || len(k.ring) < 2 {
		return nil
	}
	if err := os.Remove(filepath.Join(k.dir, secondFileName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	k.use(k.ring[0])
	return disk.SyncDir(k.dir)
}
