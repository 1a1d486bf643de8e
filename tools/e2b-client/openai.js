// Uses the OpenAI Agents SDK's own E2B adapter, unchanged, against a server on loopback. No model is called.
import assert from "node:assert/strict";
import { Manifest } from "@openai/agents-core/sandbox";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";

const client = new E2BSandboxClient({ pauseOnExit: true });
const manifest = new Manifest({ entries: { "notes.txt": { type: "file", content: "from the manifest" } } });

const first = await client.create(manifest);
assert.match(await first.execCommand({ cmd: "cat notes.txt; echo more >> notes.txt" }), /from the manifest/);
assert.match(await first.execCommand({ cmd: "exit 4" }), /code 4/);
await first.close();

const second = await client.resume(first.state);
assert.match(await second.execCommand({ cmd: "cat notes.txt" }), /from the manifestmore/);
await second.delete();
