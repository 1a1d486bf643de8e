// Package lifecycle is Sandboard's domain: it keeps each session bound to one
// sandbox, compares providers with the database, and removes what is no longer
// needed without losing anyone's work.
//
// Every change follows one shape: commit the intent, call the provider outside
// any transaction, then commit the result if nobody has interrupted. Whatever
// a crash leaves half done is finished by [Service.Tidy].
package lifecycle
