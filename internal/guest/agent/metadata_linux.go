package agent

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"syscall"

	"github.com/sandboard/sandboard/internal/process"
)

// metadataOf returns nil for a file with none, and where the filesystem keeps none.
func metadataOf(path string) (metadata process.Metadata) {
	size, err := syscall.Listxattr(path, nil)
	if err != nil || size == 0 {
		return nil
	}
	names := make([]byte, size)
	if size, err = syscall.Listxattr(path, names); err != nil {
		return nil
	}
	for name := range strings.SplitSeq(string(names[:size]), "\x00") {
		key, ours := strings.CutPrefix(name, process.MetadataPrefix)
		if !ours {
			continue
		}
		value := make([]byte, process.MaxMetadataSize)
		if n, err := syscall.Getxattr(path, name, value); err == nil {
			if metadata == nil {
				metadata = process.Metadata{}
			}
			metadata[key] = string(value[:n])
		}
	}
	return metadata
}

func replaceMetadata(path string, metadata process.Metadata) error {
	for key := range metadataOf(path) {
		if err := syscall.Removexattr(path, process.MetadataPrefix+key); err != nil {
			return err
		}
	}
	for key, value := range metadata {
		err := syscall.Setxattr(path, process.MetadataPrefix+key, []byte(value), 0)
		if errors.Is(err, syscall.ENOTSUP) {
			return refuse("%s was written, but its filesystem keeps no metadata", path)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func putMetadata(_ http.ResponseWriter, r *http.Request, path string) error {
	var metadata process.Metadata
	if err := json.NewDecoder(r.Body).Decode(&metadata); err != nil {
		return err
	}
	return replaceMetadata(path, metadata)
}
