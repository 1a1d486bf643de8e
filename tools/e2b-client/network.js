// Narrows a template's outbound rules, and guards a sandbox's ports. The arguments are the addresses of two hosts.
import assert from "node:assert/strict";
import http from "node:http";
import { Sandbox } from "e2b-newest";
import { until } from "./steps.js";

const [plain, secure] = process.argv.slice(2);
const hostOf = (address) => address.split(":")[0];
const fetchIn = async (box, url) => (await box.commands.run(`curl -sS ${url} 2>&1; true`)).stdout;

const box = await Sandbox.create({
  network: {
    allowOut: [hostOf(secure)],
    denyOut: ["0.0.0.0/0"],
    rules: { [hostOf(secure)]: [{ transform: { headers: { Authorization: "Bearer sample-key-of-a-session" } } }] },
  },
});
assert.match(await fetchIn(box, `https://${secure}/key`), /ends in "ion"/);
assert.match(await fetchIn(box, `http://${plain}/key`), /the session's own list/);
const { network } = await box.getInfo();
assert.deepEqual([network.allowOut, network.denyOut], [[hostOf(secure)], ["0.0.0.0/0"]]);
assert.doesNotMatch(JSON.stringify(network), /sample-key/);

await box.updateNetwork({ denyOut: [hostOf(secure)] });
assert.match(await fetchIn(box, `http://${plain}/key`), /ends in ""/);
assert.match(await fetchIn(box, `https://${secure}/key`), /403/);
await assert.rejects(box.updateNetwork({ allowOut: ["10.0.0.0/8"] }), /can only narrow/);

const closed = await Sandbox.create({
  allowInternetAccess: false,
  network: { allowPublicTraffic: false, maskRequestHost: "localhost:${PORT}" },
});
assert.match(await fetchIn(closed, `http://${plain}/key`), /the session's own list/);
const echo = `require("http").createServer((q, a) => a.end(JSON.stringify(q.headers))).listen(3000)`;
await closed.commands.run(`node -e '${echo}'`, { background: true });
const visit = (headers) => new Promise((resolve, reject) => {
  http.get(process.env.E2B_SANDBOX_URL, { headers: { host: closed.getHost(3000), ...headers } }, async (answer) => {
    resolve({ status: answer.statusCode, body: (await answer.toArray()).join("") });
  }).on("error", reject);
});
const token = { "e2b-traffic-access-token": closed.trafficAccessToken };
await until("the port to open", async () => (await visit(token)).status === 200);
const seen = JSON.parse((await visit(token)).body);
assert.deepEqual([seen.host, seen["e2b-traffic-access-token"]], ["localhost:3000", undefined]);
assert.equal((await visit({})).status, 403);
assert.equal((await visit({ "e2b-traffic-access-token": box.trafficAccessToken })).status, 403);
await Promise.all([box.kill(), closed.kill()]);
