// Package static holds the stylesheet, the scripts and the icon that pages load.
//
// The parts in css/ are served joined as app.css, and those in js/ as app.js,
// in the order of their names. htmx/ is htmx.org 4.0.1, and xterm/ is @xterm/xterm
// 6.0.0 with @xterm/addon-fit 0.11.0, all from npm and unchanged.
package static

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
	"path"
	"sync"
	"time"
)

//go:embed css js terminal htmx xterm icon.svg
var sources embed.FS

type asset struct {
	content []byte
	version string
}

// assets are joined when they are first needed, since most runs of the program serve no page.
var assets = sync.OnceValue(func() map[string]asset {
	return map[string]asset{
		"app.css":       join("css/*.css"),
		"app.js":        join("js/*.js"),
		"icon.svg":      join("icon.svg"),
		"htmx.min.js":   join("htmx/htmx.min.js"),
		"hx-ws.min.js":  join("htmx/hx-ws.min.js"),
		"htmx-LICENSE":  join("htmx/LICENSE"),
		"terminal.js":   join("terminal/terminal.js"),
		"xterm.js":      join("xterm/xterm.js"),
		"addon-fit.js":  join("xterm/addon-fit.js"),
		"xterm.css":     join("xterm/xterm.css"),
		"xterm-LICENSE": join("xterm/LICENSE*"),
	}
})

// join ignores errors, because embedded files cannot fail to be read.
func join(pattern string) asset {
	var content []byte
	names, _ := fs.Glob(sources, pattern)
	for _, name := range names {
		part, _ := sources.ReadFile(name)
		content = append(content, part...)
	}
	sum := sha256.Sum256(content)
	return asset{content, hex.EncodeToString(sum[:6])}
}

// Version changes with an asset's content. A URL that carries it as the
// parameter v is cached for good.
func Version(name string) string { return assets()[name].version }

// Handler serves the asset that the last element of the path names.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		a, ok := assets()[name]
		if !ok {
			http.NotFound(w, r)
			return
		}
		caching := "no-cache"
		if r.URL.Query().Get("v") == a.version {
			caching = "public, max-age=31536000, immutable"
		}
		w.Header().Set("Cache-Control", caching)
		w.Header().Set("ETag", `"`+a.version+`"`)
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(a.content))
	})
}
