package agent

import (
	"syscall"
	"time"

	"github.com/sandboard/sandboard/internal/process"
)

var signals = map[process.Signal]syscall.Signal{
	process.Interrupt: syscall.SIGINT,
	process.Terminate: syscall.SIGTERM,
	process.Kill:      syscall.SIGKILL,
}

// signal signals the process group. A kill takes all that the command started.
func (c *child) signal(name process.Signal, cause process.Cause) error {
	sig, ok := signals[name]
	if !ok {
		return refuse("there is no signal %q", string(name))
	}
	if c.cell != nil {
		c.signalCell(name, cause)
		return nil
	}
	c.mu.Lock()
	if !c.reaped {
		c.cause, c.sent = cause, name
		if name != process.Kill {
			_ = signalAnyone(-c.pid, sig)
		}
	}
	c.mu.Unlock()
	if name == process.Kill {
		c.kill()
	}
	return nil
}

// stop sends TERM to all that the command started, and KILL after grace.
func (c *child) stop(grace time.Duration, cause process.Cause) {
	if c.cell != nil {
		c.stopCell(grace, cause)
		return
	}
	c.mu.Lock()
	reaped := c.reaped
	if !reaped {
		c.cause = cause
		c.sweeping = true
	}
	c.mu.Unlock()
	if !reaped {
		c.family.terminate(grace, 0)
		time.AfterFunc(grace, c.kill)
	}
}

// kill also cuts a stop's grace short. It spares what a command left when it ended by itself.
func (c *child) kill() {
	c.mu.Lock()
	due := c.exit == nil && (!c.reaped || c.sweeping)
	if due {
		c.sweeping = true
		c.stopWaiting()
	}
	c.mu.Unlock()
	if due {
		c.family.kill()
	}
}
