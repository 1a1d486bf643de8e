// Package selftest takes one sandbox through its whole life, to show that a provider works.
package selftest
