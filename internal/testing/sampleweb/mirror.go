package sampleweb

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"testing"
	"testing/fstest"
)

// addMirror serves a package named greeting to pip at /simple, to npm at /npm and to apt at /apt.
func (w *Web) addMirror(t testing.TB) {
	serve := func(path, kind string, content []byte) {
		w.Mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind)
			_, _ = w.Write(content)
		})
	}
	const wheelName = "greeting-1.0-py3-none-any.whl"
	serve("/simple/greeting/{$}", "text/html", []byte(`<!doctype html><a href="/files/`+wheelName+`">`+wheelName+`</a>`))
	serve("/files/"+wheelName, "application/zip", wheel(t))
	serve("/files/greeting.tgz", "application/gzip", npmPackage(t))
	w.Mux.HandleFunc("/npm/greeting", func(w http.ResponseWriter, r *http.Request) {
		const versions = `{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "greeting", "version": "1.0.0", "dist": {"tarball": "https://%s/files/greeting.tgz"}}}}`
		_, _ = fmt.Fprintf(w, versions, r.Host) //nolint:gosec // It is not HTML.
	})
	serve("/apt/Packages", "text/plain", []byte("Package: greeting\nVersion: 1.0\nArchitecture: all\n"))
}

func filesOf(texts map[string]string) fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	return files
}

func wheel(t testing.TB) []byte {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	must(t, w.AddFS(filesOf(map[string]string{
		"greeting.py":                     "print('hello from the mirror')\n",
		"greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
		"greeting-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greeting-1.0.dist-info/RECORD":   "greeting.py,,\n",
	})))
	must(t, w.Close())
	return packed.Bytes()
}

func npmPackage(t testing.TB) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressed)
	must(t, w.AddFS(filesOf(map[string]string{
		"package/package.json": `{"name": "greeting", "version": "1.0.0"}`,
		"package/index.js":     "console.log('hello from the mirror')\n",
	})))
	must(t, w.Close())
	must(t, compressed.Close())
	return packed.Bytes()
}
