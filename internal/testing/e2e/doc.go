// Package e2e tests the built binary from outside, as its users meet it: by its
// command line, its API and a browser, and with SIGKILL.
package e2e
