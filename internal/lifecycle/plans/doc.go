// Package plans decides what to do to many sandboxes at once: previews, applying, undo, the policy, and
// the review of a restored database. Package lifecycle carries each item out, as a [lifecycle.Task].
package plans
