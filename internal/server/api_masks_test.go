package server_test

import (
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/config"
	"github.com/sandboard/sandboard/internal/server/servertest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

const (
	maskedValue = "tok-sample-123456"
	maskedPage  = "/sessions/acme/chat-1"
)

func (a apiCaller) stdoutOf(command string) string {
	texts, _, _ := followOutput(a.t, a.client, command).rest()
	return texts["stdout"]
}

func TestMasksHideSecretsAndNothingElse(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	a.ok("PUT "+apiChat, `{"env": {"NODE_ENV": "test", "PORT": "3000", "CI": "true", "PYTHONPATH": "/workspace"}}`)
	const plain = "13000 rows, valid=true in /workspace/tests/test_api.py\n"
	command := a.start("echo key=$K end; echo "+maskedValue+" > saved; echo "+plain, `"env": {"K": "`+maskedValue+`\n"}`)
	a.ended(command).has("exit_code=0")
	apiEqual(t, "the backend's stream", a.as(auth.App).stdoutOf(command), "key="+maskedValue+" end\n"+plain)

	support := a.as(auth.Support)
	apiEqual(t, "support's stream", support.stdoutOf(command), "key=[masked: K] end\n"+plain)
	later := a.start("cat saved", "")
	apiEqual(t, "a later command's output", support.stdoutOf(later), "[masked: K]\n")

	const line = "echo [masked: K]"
	support.client.Get(maskedPage+"/commands/"+path.Base(command)).Want(http.StatusOK, line, "key=[masked: K] end").Without(maskedValue)
	for _, page := range []string{maskedPage, maskedPage + "/commands", apiRoot + command, apiRoot + apiChat + "/commands"} {
		a.Admin.Get(page).Want(http.StatusOK, line).Without(maskedValue)
	}
	for _, page := range []string{maskedPage + "/ticket", "/audit", apiRoot + "/events", apiRoot + "/audit"} {
		a.Admin.Get(page).Want(http.StatusOK).Without(maskedValue)
	}
}

func TestALiveReaderDoesNotSeeASecretThatComesInPieces(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	command := a.start(`printf "key=${K%-*}"; read go; echo "-${K##*-} end"`, `"stdin": true, "env": {"K": "`+maskedValue+`"}`)
	stream := followOutput(t, a.as(auth.Support).client, command)
	apiEqual(t, "the first piece", stream.next().Text, "key=[masked: K]")
	a.call("POST "+command+"/input", "\n").Want(http.StatusNoContent)
	apiEqual(t, "the second piece", stream.next().Text, " end\n")
}

func TestAProcessThatOutlivesItsCommandIsListedMasked(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	const line = `export OWN_TOKEN=$(echo a1b2c3d4 | tr a z); nohup sh -c 'sleep 300; true' "$K" $OWN_TOKEN $PORT >/dev/null 2>&1 &`
	a.ended(a.start(line, `"env": {"K": "`+maskedValue+`", "PORT": "3000"}`)).has("exit_code=0")
	testenv.Eventually(t, commandPatience, "the masked process", func() bool {
		listed := a.call("GET "+apiChat+"/resources", "").Want(http.StatusOK).Without(maskedValue, "z1b2c3d4")
		return strings.Contains(listed.Body, "true [masked: K] [masked: OWN_TOKEN] 3000")
	})
}

func TestARecordingMasksTheSessionsEnv(t *testing.T) {
	a := commandsStart(t, servertest.Options{})
	a.ok("PUT "+apiChat, `{"env": {"K": "`+maskedValue+`"}}`)
	a.ok("PUT "+apiChat+"/file?path=/workspace/saved", "key="+maskedValue+" end")
	ada := a.Person("ada", auth.Admin)
	page := ada.Form(maskedPage+"/terminal", "reason", "OPS-1").Want(http.StatusSeeOther).Header.Get("Location")
	attach(t, ada, page, 0).run("cat saved; exit", " end")
	a.ended(apiChat + "/commands/" + path.Base(page)).has("state=exited")
	ada.Get(page+"/cast").Want(http.StatusOK, "key=[masked: K] end").Without(maskedValue)
}

func TestAVariableOfTheServerIsMaskedInASetup(t *testing.T) {
	t.Setenv("MIRROR_LOGIN", maskedValue)
	parsed, err := config.Parse([]byte(`profiles: [{name: base, setup: "echo as ${MIRROR_LOGIN}"}]`))
	apiMust(t, err)
	a := commandsStart(t, servertest.Options{Profiles: parsed.ProfilesInForce()})
	a.ok("POST "+apiChat+"/resolve", "")
	setup := a.get(apiChat + "/commands").only("items").has("command=echo as [masked: MIRROR_LOGIN]")
	output := a.as(auth.Support).stdoutOf(apiChat + "/commands/" + setup.text("id"))
	apiEqual(t, "the setup's output", output, "as [masked: MIRROR_LOGIN]\n")
}
