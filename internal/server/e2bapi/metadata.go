package e2bapi

import (
	"net/http"
	"strings"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
)

// metadataIn returns what an upload's headers note on each of its files.
func metadataIn(header http.Header) (process.Metadata, error) {
	metadata := process.Metadata{}
	size := 0
	for name, values := range header {
		key, isMetadata := strings.CutPrefix(strings.ToLower(name), "x-metadata-")
		if !isMetadata {
			continue
		}
		if key == "" || len(key) > process.MaxMetadataKey {
			return nil, errs.Invalid("a metadata key has between 1 and %d bytes", process.MaxMetadataKey)
		}
		if strings.ContainsFunc(values[0], func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, errs.Invalid("the value of metadata %q must be printable ASCII", key)
		}
		metadata[key] = values[0]
		size += len(process.MetadataPrefix) + len(key) + len(values[0])
	}
	if size > process.MaxMetadataSize {
		return nil, errs.Invalid("the metadata is %d bytes; the limit for a file is %d", size, process.MaxMetadataSize)
	}
	return metadata, nil
}
