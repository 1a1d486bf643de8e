// Takes an official client, named by the first argument, through every call that
// Sandboard serves or refuses. The environment points it at a server on loopback. A second
// argument, "fresh", is for a provider whose sandboxes lose their processes in a pause.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { step, until } from "./steps.js";

const sdk = await import(process.argv[2]);
const { Sandbox, Template, Volume } = sdk;
const { equal, deepEqual, match, ok, rejects } = assert;

const out = async (box, line, options) => (await box.commands.run(line, options)).stdout;
const ids = async (options) => (await Sandbox.list(options).nextItems()).map((info) => info.sandboxId);

// visit dials loopback, whatever the host's name resolves to.
const visit = (host, path) =>
  new Promise((resolve, reject) => {
    const { hostname, port } = new URL(process.env.E2B_SANDBOX_URL);
    http.get({ hostname, port, path, headers: { host } }, async (answer) => {
      resolve({ status: answer.statusCode, text: Buffer.concat(await answer.toArray()).toString() });
    }).on("error", reject);
  });

const odd = "a+b & c=d 100% 日本";
const box = await Sandbox.create({ metadata: { odd, kind: "main" }, envs: { GREETING: "hello there" } });

await step("info", async () => {
  const info = await box.getInfo();
  deepEqual([info.state, info.templateId, info.metadata], ["running", "base", { odd, kind: "main" }]);
  ok(info.memoryMB > 0 && info.endAt - info.startedAt >= 300_000);
  ok(await box.isRunning());
  await box.setTimeout(900_000);
  ok((await box.getInfo()).endAt - Date.now() > 800_000);
  const [metric] = await box.getMetrics();
  ok(metric.memUsed > 0 && metric.memTotal >= metric.memUsed && Math.abs(metric.timestamp - Date.now()) < 600_000);
  deepEqual(await box.getMetrics({ end: new Date(1000) }), []);
});

await step("commands", async () => {
  equal(await out(box, 'echo "$GREETING|$MORE|$HOME"; pwd', { envs: { MORE: "x" } }), "hello there|x|/home/user\n/home/user\n");
  equal(await out(box, "pwd", { cwd: "/tmp", user: "user" }), "/tmp\n");
  await rejects(box.commands.run("echo out; echo err >&2; exit 3"), { name: "CommandExitError", exitCode: 3, stdout: "out\n", stderr: "err\n" });
  await rejects(box.commands.run("true", { cwd: "/nowhere" }), sdk.InvalidArgumentError);
  await rejects(box.commands.run("true", { user: "nobody" }), /user "nobody" is not available/);
  await rejects(box.commands.run("sleep 60", { timeoutMs: 500 }), sdk.TimeoutError);
  await until("the command to be killed", async () => (await box.commands.list()).length === 0);
});

await step("large output, read slowly", async () => {
  let slow = true;
  const onStdout = async () => slow && ((slow = false), await sleep(1500));
  equal((await out(box, "yes 123456789 | head -c 20000000", { onStdout })).length, 20_000_000);
});

await step("background, list, connect, input and kill", async () => {
  let seen = "";
  const line = "echo early $$; read -r word; echo got $word; cat";
  const job = await box.commands.run(line, { background: true, stdin: true, onStdout: (text) => (seen += text) });
  await until("streamed output", () => seen === `early ${job.pid}\n`);
  deepEqual((await box.commands.list()).map((p) => [p.pid, p.args.at(-1)]), [[job.pid, line]]);
  await job.disconnect();
  const again = await box.commands.connect(job.pid);
  await box.commands.sendStdin(job.pid, "one\n");
  if (box.commands.streamInput) {
    const input = box.commands.streamInput(job.pid);
    await input.send("two\n");
    await input.close();
  } else {
    await box.commands.sendStdin(job.pid, "two\n");
  }
  await box.commands.closeStdin(job.pid);
  equal((await again.wait()).stdout, "got one\ntwo\n");

  const hung = await box.commands.run("sleep 60", { background: true });
  ok(await box.commands.kill(hung.pid));
  await rejects(hung.wait(), { exitCode: -1 });
  equal(await box.commands.kill(hung.pid), false);
  await rejects(box.commands.connect(hung.pid), sdk.NotFoundError);
});

await step("terminals", async () => {
  let screen = "";
  const type = (text) => box.pty.sendInput(shell.pid, new TextEncoder().encode(text));
  const shell = await box.pty.create({ cols: 80, rows: 24, onData: (data) => (screen += Buffer.from(data)) });
  await type("stty size\n");
  await until("the size", () => screen.includes("24 80"));
  await box.pty.resize(shell.pid, { cols: 100, rows: 40 });
  await shell.disconnect();
  const again = await box.pty.connect(shell.pid, { onData: (data) => (screen += Buffer.from(data)) });
  await type("stty size\n");
  await until("the new size", () => screen.includes("40 100"));
  ok(await box.pty.kill(shell.pid));
  await rejects(again.wait(), sdk.CommandExitError);
});

await step("reading and writing", async () => {
  const noise = randomBytes(700_000);
  for (const dir of ["data", "/tmp/data", "/workspace/other"]) {
    const name = `${dir}/sp ace+é日本.txt`;
    equal((await box.files.write(name, "text")).path, dir === "data" ? `/home/user/${name}` : name);
    equal(await box.files.read(name), "text");
    for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
      await box.files.write(`${dir}/noise`, new Blob([noise]), options);
      ok(noise.equals(await box.files.read(`${dir}/noise`, { format: "bytes", gzip: true })));
    }
    await box.files.write(`${dir}/empty`, "");
    equal(await box.files.read(`${dir}/empty`), "");
  }
  const written = await box.files.write([{ path: "many/a/1.txt", data: "1" }, { path: "~/many/2.txt", data: "2" }]);
  deepEqual(written.map((file) => file.path), ["/home/user/many/a/1.txt", "/home/user/many/2.txt"]);
  equal(await out(box, "cat /workspace/many/a/1.txt ~/many/2.txt; ln -s /tmp/data outside"), "12");
  equal(await box.files.read("outside/sp ace+é日本.txt"), "text");
  match(await box.files.read("/proc/version"), /^Linux/);
  await rejects(box.files.read("missing"), sdk.FileNotFoundError);
  await rejects(box.files.read("many"), sdk.InvalidArgumentError);
  await rejects(box.files.write("/proc/nope", "x"));
  await rejects(box.files.read("many/2.txt", { user: "nobody" }), /not available/);
});

await step("folders", async () => {
  const list = async (options) => (await box.files.list("many", options)).map((e) => `${e.type} ${e.path}`);
  deepEqual(await list(), ["file /home/user/many/2.txt", "dir /home/user/many/a"]);
  equal((await list({ depth: 2 })).at(-1), "file /home/user/many/a/1.txt");
  const info = await box.files.getInfo("many/2.txt");
  deepEqual([info.name, info.size, info.mode, info.permissions], ["2.txt", 1, 0o644, "-rw-r--r--"]);
  ok(info.owner && Math.abs(info.modifiedTime - Date.now()) < 600_000);
  equal((await box.files.getInfo("outside")).symlinkTarget, "/tmp/data");
  deepEqual([await box.files.makeDir("new/deep"), await box.files.makeDir("new/deep")], [true, false]);
  equal((await box.files.rename("many/2.txt", "moved/two.txt")).name, "two.txt");
  await box.files.rename("many", "/tmp/many");
  deepEqual([await box.files.exists("many"), await box.files.read("/tmp/many/a/1.txt")], [false, "1"]);
  await box.files.remove("new");
  await box.files.remove("new");
  await rejects(box.files.list("new"), sdk.FileNotFoundError);
  await rejects(box.files.rename("new", "old"), sdk.FileNotFoundError);
  await rejects(box.files.remove("/home/user"), /cannot itself/);
});

await step("links in the home folder", async () => {
  await box.commands.run("ln -s moved/two.txt near");
  equal((await box.files.getInfo("near")).symlinkTarget, "/home/user/moved/two.txt");
});

await step("metadata", async () => {
  if (process.argv[2] !== "e2b-newest") return;
  for (const name of ["noted/a.txt", "/tmp/noted/a.txt"]) {
    deepEqual((await box.files.write(name, "1", { metadata: { Kind: "report" } })).metadata, { kind: "report" });
    deepEqual((await box.files.getInfo(name)).metadata, { kind: "report" });
    deepEqual((await box.files.rename(name, `${name}.old`)).metadata, { kind: "report" });
    await box.files.write(`${name}.old`, "2");
    equal((await box.files.getInfo(`${name}.old`)).metadata, undefined);
  }
  const events = [];
  const watch = await box.files.watchDir("noted", (event) => events.push(event), { includeEntry: true });
  await box.commands.run("echo -n 123 > noted/b.txt");
  await until("an event with its entry", () => events.some(({ entry }) => entry?.size === 3 && entry.path === "/home/user/noted/b.txt"));
  await watch.stop();
});

await step("watching", async () => {
  const events = [];
  await box.files.makeDir("watched");
  const watch = await box.files.watchDir("watched", (e) => events.push(`${e.type} ${e.name}`), { recursive: true });
  await box.files.write("watched/up.txt", "1");
  await box.commands.run("cd watched; mkdir -p a/b; echo > a/b/c; mv up.txt down.txt; chmod 600 down.txt; rm down.txt");
  await until("the events", () => events.includes("remove down.txt"));
  for (const event of ["create up.txt", "write up.txt", "create a/b/c", "rename up.txt", "create down.txt", "chmod down.txt"]) {
    ok(events.includes(event), `no ${event} in ${events}`);
  }
  ok(!events.join().includes("sandboard"), `${events}`);
  await watch.stop();
  await rejects(box.files.watchDir("unwatched", () => {}), sdk.FileNotFoundError);
});

await step("signed URLs", async () => {
  const body = new FormData();
  body.append("file", new Blob(["signed"]), "any");
  const upload = await box.uploadUrl("signed.txt", { useSignatureExpiration: 600 });
  equal((await fetch(upload, { method: "POST", body })).status, 200);
  const url = await box.downloadUrl("signed.txt");
  equal(await (await fetch(url)).text(), "signed");
  const expired = await box.downloadUrl("signed.txt", { useSignatureExpiration: -10 });
  for (const wrong of [upload, url.replace("signed.txt", "moved%2Ftwo.txt"), expired]) {
    const answer = await fetch(wrong);
    deepEqual([answer.status, Object.keys(await answer.json())], [401, ["code", "message"]]);
  }
});

await step("ports, pause and resume", async () => {
  const host = box.getHost(3000);
  match((await visit(host, "/")).text, /port is not open/);
  await box.commands.run("busybox httpd -f -p 127.0.0.1:3000", { background: true, timeoutMs: 0 }).then((job) => job.disconnect());
  await until("the page", async () => (await visit(host, "/signed.txt")).text === "signed");

  const download = await box.downloadUrl("signed.txt");
  deepEqual([await box.pause(), await box.pause(), await box.isRunning(), (await box.getInfo()).state], [true, false, false, "paused"]);
  equal((await visit(host, "/signed.txt")).status, 502);
  await rejects(box.commands.run("true"), sdk.SandboxNotRunningError ?? sdk.SandboxNotFoundError);
  match(await (await fetch(download)).text(), /is paused/);
  await rejects(box.setTimeout(60_000), sdk.SandboxNotFoundError);
  deepEqual(await ids({ query: { state: ["paused"] } }), [box.sandboxId]);
  equal(await (await Sandbox.connect(box.sandboxId)).files.read("signed.txt"), "signed");
  match((await visit(host, "/signed.txt")).text, process.argv[3] === "fresh" ? /port is not open/ : /^signed$/);
});

await step("snapshots, forks, templates and lists", async () => {
  const { snapshotId, names } = await box.createSnapshot({ name: "prepared" });
  deepEqual(names, ["prepared"]);
  await box.files.write("signed.txt", "later");
  const copy = await Sandbox.create("prepared", { metadata: { kind: "copy" } });
  deepEqual([await copy.files.read("signed.txt"), (await copy.getInfo()).metadata], ["signed", { kind: "copy" }]);
  const [fork] = await box.fork();
  equal(await out(fork, "cat signed.txt; echo $GREETING"), "laterhello there\n");
  const set = await Sandbox.create("ready");
  equal(await out(set, "cat /tmp/set-up; echo $FLAVOUR"), "once\nplain\n");

  const all = [set, fork, copy, box].map((each) => each.sandboxId);
  const pages = Sandbox.list({ limit: 3 });
  deepEqual([(await pages.nextItems()).length, (await pages.nextItems())[0].sandboxId, pages.hasNext], [3, box.sandboxId, false]);
  deepEqual(await ids(), all);
  deepEqual(await ids({ query: { metadata: { odd, kind: "main" } } }), [fork.sandboxId, box.sandboxId]);
  deepEqual(await ids({ query: { metadata: { kind: "copy" } } }), [copy.sandboxId]);

  deepEqual((await box.listSnapshots().nextItems()).map((each) => each.snapshotId), [snapshotId]);
  deepEqual([await Template.exists("ready"), await Template.exists("other")], [true, false]);
  deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false]);
  await rejects(Sandbox.create(snapshotId), /404.*not found/);
  await Promise.all([set, fork, copy].map((each) => each.kill()));
});

await step("refusals", async () => {
  await rejects(Sandbox.create({ network: { allowOut: ["example.com"] } }), /can only narrow/);
  await rejects(Sandbox.create({ volumeMounts: { "/data": "shared" } }), /does not support volumeMounts/);
  await rejects(Sandbox.create({ mcp: { search: {} } }), /does not support mcp/);
  await rejects(box.updateNetwork({ allowOut: ["example.com"] }), /can only narrow/);
  await rejects(Volume.create("shared"), /does not support volumes/);
  await rejects(Template.build(Template().fromImage("elsewhere.invalid/app"), "built"), /not support template builds|not permit builds from/);
  await rejects(Sandbox.create({ apiKey: "e2b_" + "0".repeat(40) }), sdk.AuthenticationError);
});

await step("timeouts", async () => {
  const ending = await Sandbox.create({ timeoutMs: 1000 });
  const pausing = await Sandbox.create({ timeoutMs: 1000, lifecycle: { onTimeout: "pause", autoResume: true } });
  await until("both timeouts", async () => !(await ending.isRunning()) && !(await pausing.isRunning()));
  await rejects(ending.getInfo(), sdk.SandboxNotFoundError);
  equal(await out(pausing, "echo awake"), "awake\n");
  await pausing.kill();
});

await step("kill", async () => {
  const job = await box.commands.run("sleep 60", { background: true });
  const ended = rejects(job.wait(), /killed|not found|no longer running/i);
  deepEqual([await box.kill(), await box.kill(), await box.isRunning()], [true, false, false]);
  await ended;
  await rejects(box.files.read("signed.txt"), sdk.TimeoutError);
  await rejects(Sandbox.connect(box.sandboxId), sdk.SandboxNotFoundError);
  deepEqual(await ids(), []);
});
