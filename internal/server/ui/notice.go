package ui

import "time"

const noticeCookie = "sandboard_notice"

// notices confirm an action. The cookie holds only a key to these, so nobody can put words on a page with it.
var notices = map[string]string{
	"revoke-token":  "The token is revoked.",
	"revoke-link":   "The link is withdrawn.",
	"revoke-signin": "That browser is signed out.",
	"remove-person": "They are removed, and signed out everywhere.",
	"repeated":      "That was done already, and has not been repeated.",

	"pause":           "The sandbox is paused.",
	"resume":          "The sandbox is running.",
	"wake":            "The sandbox is awake, and will pause again.",
	"end":             "The session has ended.",
	"hold":            "The session is on hold.",
	"lift-hold":       "The hold is lifted.",
	"suspend":         "The suspension is in force.",
	"lift-suspension": "The suspension is lifted.",
	"restore":         "The files are restored.",
	"purge":           "The checkpoints are purged.",
	"checkpoint":      "The files are saved.",
	"rewound":         "The files are rewound.",
	"brought-back":    "The file is back.",
	"removed":         "The file is removed, as that checkpoint did not have it.",
	"turn-undone":     "Its changes are undone.",
	"unchanged":       "Nothing had to change: the files were already so.",
	"fork":            "This is the fork. Its first use gives it a sandbox.",
	"stopped":         "The command has stopped.",
	"signalled":       "The command was asked to stop, and still runs. Stop it again to kill it.",
	"survived":        "The command has ended, but some of its processes could not be killed, and still run.",
	"command-ended":   "The command had already ended.",
	"process-stopped": "The process has stopped.",
	"process-ended":   "The process had already ended.",
	"in-the-way":      "Nothing was changed: something that still runs would have undone it.",
	"release":         "The held deletions are released.",
	"mute":            "The failure is muted.",
	"unmute":          "The failure is no longer muted.",
	"uncordon":        "The cordon is lifted.",
	"scan":            "The scan has finished.",
	"reload":          "The configuration is reloaded.",
	"reload-refused":  "The reload changed nothing. This page says why.",
	"webhook":         "The test arrived.",
	"webhook-failed":  "The test failed. This page says why.",
}

// done sends the browser to a page, which confirms the action.
func (r request) done(notice, path string) error {
	r.WriteCookie(noticeCookie, notice, time.Minute)
	return r.redirect(path)
}

func (r request) takeNotice() string {
	key, found := r.ReadCookie(noticeCookie)
	if !found || r.isRefresh() {
		return ""
	}
	r.WriteCookie(noticeCookie, "", 0)
	return notices[key]
}
