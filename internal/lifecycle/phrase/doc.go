// Package phrase writes values into the sentences that the engine stores.
package phrase
