// Times cells beside Jupyter's server, with the same Python in the same sandbox. Its argument is that Python's folder.
import { randomUUID } from "node:crypto";
import { Sandbox } from "@e2b/code-interpreter";
import { until } from "./steps.js";

const box = await Sandbox.create({ envs: { PATH: `${process.argv[2]}:/usr/bin:/bin` } });
const sandboxUrl = process.env.E2B_SANDBOX_URL;
const headers = { "E2b-Sandbox-Id": box.sandboxId, "E2b-Sandbox-Port": "8888" };
const jupyter = (method, path) => fetch(sandboxUrl + path, { method, headers, body: method === "POST" ? "{}" : undefined });

const timed = async (work) => {
  const began = performance.now();
  await work();
  return performance.now() - began;
};
const median = (times) => times.sort((a, b) => a - b)[times.length >> 1];
const memory = async (pattern) => {
  const line = `for p in /proc/[0-9]*; do grep -qaE '${pattern}' $p/cmdline && grep VmRSS $p/status; done | awk '{n += $2} END {print n / 1024}'`;
  return Number((await box.commands.run(line)).stdout);
};

async function ourKernel() {
  const context = await box.createCodeContext();
  return { run: (code) => box.runCode(code, { context }), end: () => box.removeCodeContext(context) };
}

async function theirKernel() {
  const { id } = await (await jupyter("POST", "/api/kernels")).json();
  const socket = new WebSocket(`${sandboxUrl.replace("http", "ws")}/api/kernels/${id}/channels`, { headers });
  await new Promise((resolve, reject) => Object.assign(socket, { onopen: resolve, onerror: reject }));
  const run = (code) =>
    new Promise((resolve) => {
      const header = { msg_id: randomUUID(), msg_type: "execute_request", session: "timing", version: "5.3" };
      socket.onmessage = ({ data }) => {
        const { parent_header, content } = JSON.parse(data);
        if (parent_header.msg_id === header.msg_id && content.execution_state === "idle") resolve();
      };
      socket.send(JSON.stringify({ header, parent_header: {}, metadata: {}, channel: "shell", content: { code, silent: false } }));
    });
  return { run, end: () => (socket.close(), jupyter("DELETE", `/api/kernels/${id}`)) };
}

const serverStart = await timed(async () => {
  const flags = "--IdentityProvider.token= --ServerApp.disable_check_xsrf=True --ServerApp.allow_remote_access=True";
  await box.commands.run(`HOME=/tmp exec ${process.argv[2]}/jupyter-server ${flags}`, { background: true, timeoutMs: 0 });
  await until("Jupyter", async () => (await jupyter("GET", "/api")).ok);
});

const sides = [
  { open: ourKernel, processes: "exec.ope[n]", first: [], warm: [] },
  { open: theirKernel, processes: "jupyter-serve[r]|ipykerne[l]", first: [], warm: [] },
];
for (let turn = 0; turn < 7; turn++) {
  for (const side of sides) {
    let kernel;
    side.first.push(await timed(async () => (kernel = await side.open()).run("1+1")));
    for (let i = 0; i < 30; i++) side.warm.push(await timed(() => kernel.run("1+1")));
    side.memory = await memory(side.processes);
    await kernel.end();
  }
}
const [ours, theirs] = sides.map(({ first, warm, memory }) => ({ first: median(first), warm: median(warm), memory }));
console.log(JSON.stringify({ ours, theirs, serverStart }));
await box.kill();
process.exit();
