package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/providers/kubernetes/kubetest"
	"github.com/sandboard/sandboard/internal/testing/testenv"
)

// TestOnKubernetes shares one cluster. Its tests mostly wait for the kubelet, so they
// all run at once, in the one place that -parallel gives it.
func TestOnKubernetes(t *testing.T) {
	t.Parallel()
	cluster := kubetest.Start(t)
	var running sync.WaitGroup
	for name, test := range map[string]func(*testing.T, *kubetest.Cluster){
		"ASessionWorksSleepsAndSurvivesItsPod":   livesInAPod,
		"AFailedStartIsInTheErrorAndTheHistory":  explainsAFailedStart,
		"AnOfficialE2BClient":                    servesE2BFromPods,
		"TheCheckAndAWatchedPod":                 checksAndWatchesPods,
		"ADrainFromDockerSurvivesAKilledReplica": drainsDockerIntoPods,
		"AMoveUnderConstantWrites":               movesBusySessionsIntoPods,
		"AnAdminGoesOnWithoutALostNode":          goesOnWithoutALostNode,
		"AStoppedPodSaysWhy":                     saysWhyAPodStopped,
		"TheFilePages":                           showsFilesOfPods,
		"AHoleCostsNothingAndAnEndStopsALoop":    keepsHolesInPods,
		"SupportPutsTurnsRight":                  putsTurnsRightInPods,
		"AStrangersCodeIsContained":              containsStrangersInPods,
		"AWarmPodIsFoundByItsMark":               takesWarmPods,
		"TheChart":                               installsTheChart,
	} {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, cluster) }) })
	}
	running.Wait()
}

// shell runs a command that must succeed, and returns what it printed and the resolve's outcome.
func (a api) shell(name, line string) (stdout, outcome string) {
	a.t.Helper()
	body, err := json.Marshal(map[string]string{"command": line})
	must(a.t, err)
	result := ask[struct {
		Stdout, Stderr, Outcome string
		ExitCode                int `json:"exit_code"`
	}](a, "POST", sessionPath(name)+"/exec", string(body))
	if result.ExitCode != 0 {
		a.t.Fatalf("%s: %+v", line, result)
	}
	return result.Stdout, result.Outcome
}

func livesInAPod(t *testing.T, cluster *kubetest.Cluster) {
	const chat = "acme/chat@7"
	ns, s := cluster.Namespace(t), sessionPath(chat)
	server := install(t, "policy: {scan_every: 1h}\nproviders:\n"+ns.Provider("cluster", "memory: 256MiB")).start()
	id := server.begin(chat, `{"title": "In a Pod"}`, "index.html", "first")
	first := ask[struct{ ID string }](server.api, "POST", s+"/checkpoints", "{}").ID
	server.shell(chat, "echo second > index.html; mkdir notes; echo remember > notes/plan.txt")
	server.call("POST", s+"/rewind", `{"checkpoint_id": "`+first+`", "paths": ["/workspace/index.html"]}`)
	server.expectFile(chat, "index.html", "first")

	server.call("POST", s+"/commands", `{"command": "httpd -f -p 127.0.0.1:3000", "background": true}`)
	testenv.Eventually(t, patience, "the port and the memory limit", func() bool {
		resources := server.call("GET", s+"/resources", "")
		return strings.Contains(resources, `"ports":[3000]`) && strings.Contains(resources, `"memory_limit":268435456`)
	})

	admin := signIn(t, server)
	admin.visit("/sessions/" + chat + "/terminal")
	admin.Type("input[name=reason]", "Look at the site")
	admin.ClickText("Open terminal")
	admin.WaitText("#terminal-status", "Connected")
	admin.Press("echo $((6*7))-as-$(id -u)\r")
	admin.WaitText("#terminal", "42-as-1000")
	admin.Press("exit\r")
	admin.WaitText("#terminal-status", "The shell has exited")
	server.call("PUT", filePath(chat, "page.html"), `<link rel="icon" href="data:,"><h1>From the Pod</h1>`)
	admin.Open(strings.TrimSuffix(ask[struct{ URL string }](server.api, "POST", s+"/links", `{"port": 3000}`).URL, "/") + "/page.html")
	admin.WaitText("h1", "From the Pod")
	readPlan := func() {
		admin.visit("/sessions/" + chat + "/files")
		admin.ClickText("notes")
		admin.ClickText("plan.txt")
		admin.WaitText("main", "remember")
	}
	readPlan()

	server.shell(chat, "echo and rest >> notes/plan.txt")
	server.call("POST", s+"/pause", "{}")
	readPlan()
	admin.WaitText("main", "and rest")
	admin.WaitText("main", "before it was paused")
	server.expectState(chat, "paused")
	if left := ns.Contents(t); !slices.Equal(left, []string{"claim " + id}) {
		t.Errorf("after the pause and the look, the namespace holds %v", left)
	}

	if _, outcome := server.shell(chat, "echo unsaved > late.txt"); outcome != "resumed" {
		t.Errorf("the outcome after a pause is %s", outcome)
	}
	must(t, ns.Admin.Pods.Remove(t.Context(), id, nil))
	testenv.Eventually(t, patience, "the watch to tell, long before a scan", func() bool { return server.session(chat).Sandbox.State == "stopped" })
	if out, outcome := server.shell(chat, "cat late.txt"); out != "unsaved\n" || outcome != "resumed" {
		t.Errorf("after the Pod was deleted: %q, %s", out, outcome)
	}
	server.expectSandbox(chat, id)

	// Whoever deletes the claim has not deleted the work.
	server.shell(chat, "echo last > late.txt")
	must(t, ns.Admin.Claims.Remove(t.Context(), id, nil))
	if out, outcome := server.shell(chat, "cat late.txt"); out != "last\n" || outcome != "restored" {
		t.Errorf("after the claim was deleted: %q, %s", out, outcome)
	}
}

func showsFilesOfPods(t *testing.T, cluster *kubetest.Cluster) {
	const chat = "acme/files"
	server := install(t, "providers:\n"+cluster.Namespace(t).Provider("cluster", "memory: 128MiB")).start()
	server.call("PUT", sessionPath(chat), "")
	server.fillWorkspace(chat)
	pages := filePages{server.invited(t, "sam", "support"), server.api, chat}
	pages.expectAll(false)
	pages.expectFollowing()
	server.call("POST", sessionPath(chat)+"/pause", "{}")
	pages.expectAll(true)
	server.expectState(chat, "paused")
}

func explainsAFailedStart(t *testing.T, cluster *kubetest.Cluster) {
	ns := cluster.Namespace(t)
	server := install(t, "providers:\n"+ns.Provider("cluster", "start_timeout: 5s", "node_selector: {pool: none}")).start()
	server.call("PUT", sessionPath("acme/chat"), "")
	// On a busy machine the timeout can pass before the scheduler has said anything.
	testenv.Eventually(t, patience, "an error with the cause and the remedy", func() bool {
		_, err := server.try(t.Context(), "POST", sessionPath("acme/chat")+"/resolve", "")
		return regexp.MustCompile(`status 50.*provider_unavailable.*unschedulable.*node_selector`).MatchString(fmt.Sprint(err))
	})
	if events := server.call("GET", "/events?type=sandbox.create_failed", ""); !strings.Contains(events, "node affinity/selector") {
		t.Errorf("the history holds %s", events)
	}
	if left := ns.Contents(t); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func checksAndWatchesPods(t *testing.T, cluster *kubetest.Cluster) {
	const theirs = "theirs/chat-9"
	open := kubetest.Namespace{Kubeconfig: cluster.Admin}
	in := install(t, "providers:\n"+open.Provider("theirs", "namespace: default", "watch: {session_label: chat}"))
	if out := in.succeeds("check", "theirs"); strings.Count(out, " ok ") != 9 {
		t.Errorf("check printed:\n%s", out)
	}
	cluster.Kubectl(t, "run", "agent", "--image", kubetest.Image, "--labels", "chat=chat-9",
		"--", "sh", "-c", "mkdir /workspace; printf theirs > /workspace/a.txt; exec sleep 1000000")
	server := in.start()
	testenv.Eventually(t, patience, "the watched session's file", func() bool {
		server.scan()
		content, _ := server.try(t.Context(), "GET", filePath(theirs, "a.txt"), "")
		return string(content) == "theirs"
	})
	if _, err := server.try(t.Context(), "PUT", filePath(theirs, "a.txt"), "ours"); !strings.Contains(fmt.Sprint(err), "session_read_only") {
		t.Errorf("a write gave %v", err)
	}
}

func servesE2BFromPods(t *testing.T, cluster *kubetest.Cluster) {
	const profiles = `profiles: [{name: ready, memory: 128MiB, env: {FLAVOUR: plain}, setup: "echo once >> /tmp/set-up"}]`
	server := install(t, profiles+"\nproviders:\n"+cluster.Namespace(t).Provider("cluster", "internet: false")).start("--e2b-listen", "127.0.0.1:0")
	key := ask[struct{ Token string }](server.api, "POST", "/tokens", `{"name": "agent", "role": "app", "tenants": ["acme"], "format": "e2b"}`).Token
	env := testenv.E2BEnv(server.e2bURL(), key)
	if output, err := testenv.Node(t, env, "served.js", "e2b-newest", "fresh").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

// A real cluster would take many minutes to hold so many.
func TestAScanOfKubernetesMakesNoCallForEachSandbox(t *testing.T) {
	t.Parallel()
	const sandboxes = 5000
	var calls atomic.Int64
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("watch") {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			return
		}
		calls.Add(1)
		from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
		limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
		var pods corev1.PodList
		var claims corev1.PersistentVolumeClaimList
		for i := from; i < min(from+limit, sandboxes); i++ {
			name, session := fmt.Sprintf("sandboard-%016x", i), fleet.Session{Key: fleet.SessionKey{Tenant: "acme", ID: fleet.SessionID(strconv.Itoa(i))}}
			about := metav1.ObjectMeta{Name: name, Labels: map[string]string{"sandboard.kubernetes.sandbox": name}, Annotations: fleet.Deployment("blue").Labels(session, "first")}
			claims.Items = append(claims.Items, corev1.PersistentVolumeClaim{ObjectMeta: about})
			if i%2 == 0 {
				running := []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
				pods.Items = append(pods.Items, corev1.Pod{ObjectMeta: about, Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: running}})
			}
		}
		if from+limit < sandboxes {
			pods.Continue, claims.Continue = strconv.Itoa(from+limit), strconv.Itoa(from+limit)
		}
		if strings.HasSuffix(r.URL.Path, "/pods") {
			_ = json.NewEncoder(w).Encode(pods)
		} else {
			_ = json.NewEncoder(w).Encode(claims)
		}
	}))
	t.Cleanup(cluster.Close)
	ns := kubetest.Namespace{Kubeconfig: kubetest.Kubeconfig(t, cluster.URL, "sandboxes")}
	found := install(t, "policy: {scan_every: 1h}\nproviders:\n"+ns.Provider("cluster")).start("--deployment", "blue").scan()
	if running := count(found, func(s sandbox) bool { return s.State == "running" }); count(found, ofClass("unrecorded")) != sandboxes || running != sandboxes/2 {
		t.Errorf("the scan found %d sandboxes, %d of them running", len(found), running)
	}
	// The scan at start and this one take 20 pages each, and each watch begins with a list.
	if calls.Load() > 42 {
		t.Errorf("it made %d calls", calls.Load())
	}
}
