// Uses Mastra's own E2B adapter, unchanged, against a server on loopback.
import assert from "node:assert/strict";
import { E2BSandbox } from "@mastra/e2b";

// With no template, the adapter builds one.
const template = process.argv[2];
const open = () => new E2BSandbox({ id: "chat-7", template, env: { WHO: "mastra" } });

const first = open();
await first._start();
await first.writeFiles([{ path: "/home/user/notes.txt", content: "kept" }]);
const result = await first.executeCommand("sh", ["-c", "cat notes.txt; echo \" by $WHO\""]);
assert.deepEqual([result.exitCode, result.stdout], [0, "kept by mastra\n"]);
assert.equal((await first.executeCommand("sh", ["-c", "exit 4"])).exitCode, 4);

const echo = await first.processes.spawn("head -n 1");
await echo.sendStdin("typed\n");
assert.equal((await echo.wait()).stdout, "typed\n");
await first._stop();

// It finds the paused sandbox again by its metadata.
const second = open();
await second._start();
assert.equal((await second.executeCommand("cat", ["notes.txt"])).stdout, "kept");
await second._destroy();
