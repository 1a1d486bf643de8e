// Times each call of the SDK in an existing session, and prints a line of name and milliseconds for each.
import { Sandbox } from "@e2b/code-interpreter";

const metadata = { "sandboard.session": process.argv[2] };
const sandbox = await Sandbox.create({ metadata });
const { files, commands, sandboxId } = sandbox;
await files.write("sdk.txt", "x".repeat(1024));
let fresh;
const calls = {
  "create, of a session that runs": () => Sandbox.create({ metadata }),
  "create, run and kill": async () => {
    fresh = await Sandbox.create();
    await fresh.commands.run("true");
    await fresh.kill();
  },
  connect: () => Sandbox.connect(sandboxId),
  list: () => Sandbox.list().nextItems(),
  getInfo: () => sandbox.getInfo(),
  isRunning: () => sandbox.isRunning(),
  getMetrics: () => sandbox.getMetrics(),
  setTimeout: () => sandbox.setTimeout(3_600_000),
  "commands.run": () => commands.run("true"),
  "commands.list": () => commands.list(),
  "pty.create and kill": async () => sandbox.pty.kill((await sandbox.pty.create({ cols: 80, rows: 24, onData() {} })).pid),
  runCode: () => sandbox.runCode("6 * 7"),
  "files.write": () => files.write("sdk.txt", "x".repeat(1024)),
  "files.read": () => files.read("sdk.txt"),
  "files.getInfo": () => files.getInfo("sdk.txt"),
  "files.list": () => files.list("src"),
  "files.makeDir, rename and remove": async () => {
    await files.makeDir("a");
    await files.rename("a", "b");
    await files.remove("b");
  },
  "files.watchDir": async () => (await files.watchDir("src", () => {})).stop(),
  createSnapshot: async () => Sandbox.deleteSnapshot((await sandbox.createSnapshot()).snapshotId),
  "pause and connect": async () => {
    await sandbox.pause();
    await Sandbox.connect(sandboxId, { timeoutMs: 3_600_000 });
  },
};
for (const [name, call] of Object.entries(calls)) {
  const times = [];
  for (let turn = 0; turn < 5; turn++) {
    const began = performance.now();
    await call();
    times.push(performance.now() - began);
  }
  console.log(`${name}\t${times.sort((a, b) => a - b)[2]}`);
}
