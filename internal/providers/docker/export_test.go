package docker

import "time"

// SetReaderIdle shortens the time after which an unused reader leaves.
func (p *Provider) SetReaderIdle(d time.Duration) { p.readerIdle = d }
