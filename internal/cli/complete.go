package cli

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"

	"github.com/sandboard/sandboard/internal/client"
)

// Completion prints what makes a shell ask this program for completions.
type Completion struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Help adds to what --help says.
func (Completion) Help() string {
	return `Add this line to the shell's startup file: eval "$(dashboard completion bash)". For fish: dashboard completion fish | source`
}

var completionScripts = map[string]string{
	"bash": "complete -o default -C %s dashboard\n",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C %s dashboard\n",
	"fish": "complete -f -c dashboard -a \"(COMP_LINE=(commandline -cp) %s)\"\n",
}

// Run implements a command.
func (c Completion) Run(to Streams) error {
	program, err := os.Executable()
	if err == nil {
		_, err = fmt.Fprintf(to.Out, completionScripts[c.Shell], shellescape.Quote(program))
	}
	return err
}

// Complete answers a shell and exits, if that is who runs the program.
func Complete(parser *kong.Kong) {
	kongplete.Complete(parser,
		kongplete.WithPredictor("session", complete.PredictFunc(predictSessions)),
		kongplete.WithPredictor("file", complete.PredictOr(complete.PredictFiles("*"), complete.PredictFunc(predictSessions))),
	)
}

func predictSessions(typed complete.Args) (names []string) {
	const patience, most = 2 * time.Second, 100
	server, err := Server{URL: os.Getenv(client.URLVariable)}.connect()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	query := url.Values{}
	if tenant, id, found := strings.Cut(typed.Last, "/"); found {
		query = url.Values{"tenant": {tenant}, "q": {id}}
	}
	list, _ := client.Collect[sessionRow](ctx, server, "/sessions", query, most) // A shell has no place for an error.
	for _, row := range list.Items {
		var valid session
		if valid.UnmarshalText([]byte(row.Value.Tenant+"/"+row.Value.ID)) == nil {
			names = append(names, valid.String())
		}
	}
	return names
}
