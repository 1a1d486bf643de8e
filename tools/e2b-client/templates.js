// Builds templates with an official client, against a server on loopback whose provider is Docker.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { step } from "./steps.js";

const { Sandbox, Template, waitForPort } = await import(process.argv[2]);
const [, , , context, permitted, mirror, othersKey] = process.argv;
const { equal, deepEqual, match, doesNotMatch, rejects } = assert;

const out = async (box, line) => (await box.commands.run(line)).stdout;

async function build(template, name, options) {
  const lines = [];
  const info = await Template.build(template, name, { ...options, onBuildLogs: (entry) => lines.push(entry.message) }).catch((error) => {
    throw new Error(`${error.message}, after:\n${lines.join("\n")}`);
  });
  return { ...info, log: lines.join("\n") };
}

mkdirSync(join(context, "site"));
writeFileSync(join(context, "site", "index.html"), "first");
writeFileSync(join(context, "tool.sh"), "echo tool");

const app = () =>
  Template({ fileContextPath: context })
    .fromBaseImage()
    .runCmd("echo installed > /etc/marker && cat /proc/sys/kernel/random/uuid > /etc/stamp", { user: "root" })
    .setEnvs({ GREETING: "hello", API_TOKEN: "a-secret-of-the-build" })
    .copy("tool.sh", "/usr/local/bin/tool", { mode: 0o755 })
    .setWorkdir("/home/user/site")
    .copy("site", ".")
    .runCmd(`echo "$GREETING $API_TOKEN" && wget -qO fetched http://${mirror}/apt/Packages`)
    .setStartCmd("httpd -f -p 3000", waitForPort(3000));

let first;
await step("steps, files, logs and a service", async () => {
  first = await build(app(), "app", { tags: ["default", "v1"] });
  match(first.log, /^\[masked: GREETING\] \[masked: API_TOKEN\]$/m);
  doesNotMatch(first.log, /a-secret-of-the-build/);
  const box = await Sandbox.create("app");
  equal(await out(box, "wget -Y off -qO- 127.0.0.1:3000"), "first");
  equal(await out(box, "cat /etc/marker; /usr/local/bin/tool; pwd -P; echo $GREETING; head -1 fetched; id -un"),
    "installed\ntool\n/workspace/site\nhello\nPackage: greeting\nagent\n");
  await box.files.write("site/index.html", "changed");
  equal(await out(box, "wget -Y off -qO- 127.0.0.1:3000"), "changed");
  await box.kill();
});

await step("the cache and tags", async () => {
  writeFileSync(join(context, "site", "index.html"), "second");
  const second = await build(app(), "app");
  match(second.log, /CACHED RUN echo installed/);
  doesNotMatch(second.log, /CACHED COPY site/);
  const boxes = await Promise.all([Sandbox.create("app:v1"), Sandbox.create("app")]);
  deepEqual(await Promise.all(boxes.map((box) => out(box, "cat index.html"))), ["first", "second"]);
  equal(await out(boxes[0], "cat /etc/stamp"), await out(boxes[1], "cat /etc/stamp"));

  await Template.assignTags("app:v1", ["stable"]);
  await Template.removeTags("app", ["v1"]);
  deepEqual((await Template.getTags("app")).map((each) => [each.tag, each.buildId]), [["default", second.buildId], ["stable", first.buildId]]);
  await rejects(Sandbox.create("app:v1"), /not found/);
  equal(await out(boxes[0], "cat index.html"), "first");
  await Promise.all(boxes.map((box) => box.kill()));
});

await step("another tenant has none of it", async () => {
  deepEqual([await Template.exists("app"), await Template.exists("app", { apiKey: othersKey })], [true, false]);
  await rejects(Sandbox.create("app", { apiKey: othersKey }), /not found/);
  await rejects(Sandbox.create("acme/app:default", { apiKey: othersKey }), /not found/);
  await rejects(Template.build(Template().fromTemplate("app"), "copy", { apiKey: othersKey }), /not found/);
});

await step("a failed build leaves the template as it was", async () => {
  await rejects(build(Template().fromImage(permitted).runCmd("exit 7"), "app"), /exit code 7/);
  await rejects(build(Template().fromTemplate("app").runCmd("wget -q http://elsewhere.example.test/"), "app"), /exit code/);
  await rejects(build(Template().fromTemplate("app").setStartCmd("exit 3", waitForPort(1)), "app"), /start command/);
  await rejects(build(Template().fromImage("elsewhere.invalid/app"), "app"), /does not permit/);
  await rejects(build(Template().fromBaseImage(), "base"), /that of a profile/);
  const box = await Sandbox.create("app");
  equal(await out(box, "wget -Y off -qO- 127.0.0.1:3000"), "second");
  await box.kill();
});
