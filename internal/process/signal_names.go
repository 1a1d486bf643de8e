package process

// signalNames are Linux's, by number, whatever the server runs on.
var signalNames = []string{
	1: "SIGHUP", "SIGINT", "SIGQUIT", "SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGKILL", "SIGUSR1",
	"SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM", "SIGSTKFLT", "SIGCHLD", "SIGCONT", "SIGSTOP", "SIGTSTP",
	"SIGTTIN", "SIGTTOU", "SIGURG", "SIGXCPU", "SIGXFSZ", "SIGVTALRM", "SIGPROF", "SIGWINCH", "SIGIO", "SIGPWR",
	"SIGSYS",
}

// SignalBehind names the signal that a shell reports with an exit code, or returns "".
func SignalBehind(code int) string {
	if n := code - 128; n > 0 && n < len(signalNames) {
		return signalNames[n]
	}
	return ""
}
