package fleet

import "time"

// Limit names a setting that refuses new sandboxes.
type Limit string

// The limits.
const (
	LimitLive        Limit = "max_live"
	LimitLivePerUser Limit = "max_live_per_user"
	LimitCreates     Limit = "creates_per_minute"
)

// LimitAlarmLasts is how long after its last refusal a tenant is still pointed out.
const LimitAlarmLasts = 5 * time.Minute

// LimitAlarm says that a tenant keeps being refused new sandboxes. It is a stored format.
type LimitAlarm struct {
	Limit Limit     `json:"limit"`
	Since time.Time `json:"since"`
	Last  time.Time `json:"last"`
}

// Stands reports whether the refusals have not yet died down.
func (a LimitAlarm) Stands(now time.Time) bool { return now.Sub(a.Last) < LimitAlarmLasts }
