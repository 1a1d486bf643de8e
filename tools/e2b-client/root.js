// Acts as root, in a template that allows it and in one that does not.
import assert from "node:assert/strict";
import { Sandbox, TimeoutError } from "e2b-newest";
import { until } from "./steps.js";

const root = { user: "root" };
const box = await Sandbox.create("rooted");
const out = async (line, options) => (await box.commands.run(line, options)).stdout;

assert.equal(await out("id -u"), "1000\n");
assert.equal(await out("id -u; echo installed > /etc/tool; echo made > /workspace/by-root", root), "0\n");
await assert.rejects(box.files.write("/etc/settings", "x"), /permission denied/);
await box.files.write("/etc/settings", "as root", root);
assert.equal(await out("chmod 600 /etc/settings; cat /etc/tool", root), "installed\n");
assert.equal(await box.files.read("/etc/settings", root), "as root");
assert.equal(await box.files.read("by-root"), "made\n");

await assert.rejects(box.commands.run("setsid sleep 907 & sleep 907", { ...root, timeoutMs: 500 }), TimeoutError);
await until("root's processes to be gone", async () => !(await out("ps")).includes("sleep 907"));

const plain = await Sandbox.create();
await assert.rejects(plain.commands.run("true", root), /allow_root/);
await Promise.all([box.kill(), plain.kill()]);
