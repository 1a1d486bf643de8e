// Package web has no code of its own: the pages are in templates, and what they
// load is in static. Its tests use the pages as people do, on the whole application.
package web
