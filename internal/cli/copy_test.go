package cli

import "testing"

func TestASessionsPathIsToldFromOneHere(t *testing.T) {
	for typed, want := range map[string]string{
		"acme/chat:":                  "acme/chat:/workspace",
		"acme/chat:out/a:b.txt":       "acme/chat:/workspace/out/a:b.txt",
		"acme/slack:T1:C2:report.txt": "acme/slack:T1:C2:/workspace/report.txt",
		"acme/chat:/workspace/12:30":  "acme/chat:/workspace/12:30",
		"acme/chat:out/odd:/a":        "acme/chat:/workspace/out/odd:/a",
		"":                            "",
		"report.txt":                  "",
		"out/report.txt":              "",
		"12:30":                       "",
		"c:/notes":                    "",
		"./out/12:30":                 "",
		"../12:30":                    "",
		"/tmp/12:30":                  "",
		"a/b/12:30":                   "",
	} {
		got, isRemote, err := parseRemote(typed)
		if err != nil || isRemote != (want != "") || isRemote && got.String() != want {
			t.Errorf("%q is %q, in a session: %v, %v", typed, got, isRemote, err)
		}
	}
}
