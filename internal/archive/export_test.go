package archive

// SetLimits lowers the limits that would take a test too long to reach.
func (a *Archiver) SetLimits(entries, nameBytes int64) {
	a.limits.entries, a.limits.nameBytes = entries, nameBytes
}
