// Package settings is the configuration in force: the providers, with a deadline on each call to them,
// the profiles and the policy. A version never changes, and a reload replaces it as a whole.
package settings
