package samples_test

import (
	"testing"

	"github.com/sandboard/sandboard/internal/demo/samples"
)

func TestSamplesAreSmallAndNotEmpty(t *testing.T) {
	total := 0
	for _, file := range samples.Files() {
		if total += len(file.Data); len(file.Data) == 0 {
			t.Errorf("%s is empty", file.Path)
		}
	}
	if total == 0 || total > 512<<10 {
		t.Errorf("the samples take %d bytes; the demo copies them into many sandboxes", total)
	}
}
