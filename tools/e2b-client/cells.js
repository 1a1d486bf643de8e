// Takes the official code interpreter client through what any image with Python can do.
import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";
import { step, until } from "./steps.js";

const { equal, deepEqual, match, ok, rejects } = assert;
const box = await Sandbox.create({ envs: { GREETING: "hello there" } });
const text = async (code, options) => {
  const run = await box.runCode(code, options);
  equal(run.error, undefined);
  return run.text;
};

await step("state, output and errors", async () => {
  const first = await box.runCode("import os, sys\nx = 41\nprint('out')\nprint('err', file=sys.stderr)\nx + 1");
  deepEqual([first.text, first.logs, first.executionCount], ["42", { stdout: ["out\n"], stderr: ["err\n"] }, 1]);
  equal(await text("os.getcwd() in ('/home/user', '/workspace') and os.environ['GREETING']"), "hello there");
  equal(await text("x;"), undefined);
  deepEqual((await box.runCode("{'a': [1, 2]}")).results[0].json, { a: [1, 2] });
  const { error } = await box.runCode("def f():\n    return 1 / 0\nf()");
  deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);
  match(error.traceback, /return 1 \/ 0/);
  equal((await box.runCode("def (")).error.name, "SyntaxError");
  equal((await box.runCode("sys.exit(3)")).error.name, "SystemExit");
  equal((await box.runCode("input()")).error.name, "EOFError");
  equal(await text("x"), "41");
});

await step("displays, shell lines, await and env", async () => {
  const shown = await box.runCode(`class Rich:
    def _repr_html_(self): return "<b>bold</b>"
    def _repr_markdown_(self): return "**bold**"
display(Rich())
"last"`);
  deepEqual(shown.results.map((r) => [r.isMainResult, r.html, r.markdown]), [[false, "<b>bold</b>", "**bold**"], [true, undefined, undefined]]);
  equal((await box.runCode("!echo from a shell")).logs.stdout.join("").trim(), "from a shell");
  equal(await text("import asyncio\nawait asyncio.sleep(0.01, 'woke')"), "woke");
  equal(await text("os.environ['GREETING'] + os.environ['ONCE']", { envs: { GREETING: "hi ", ONCE: "only" } }), "hi only");
  equal(await text("os.environ['GREETING'] + os.environ.get('ONCE', '')"), "hello there");
});

await step("large output and results", async () => {
  const run = await box.runCode("for _ in range(3000): print('é' * 999)\n'x' * 6_000_000");
  deepEqual([run.logs.stdout.join("").length, run.text.length], [3_000_000, 6_000_000]);
});

await step("streaming, and a timeout that keeps the state", async () => {
  let seen = "";
  const stuck = box.runCode("import time\nprint('begun')\ntime.sleep(600)", { timeoutMs: 3000, onStdout: ({ line }) => (seen += line) });
  await rejects(stuck, /timed out|timeout/i);
  equal(seen, "begun\n");
  equal(await text("x"), "41");
});

await step("contexts", async () => {
  const context = await box.createCodeContext({ cwd: "/tmp" });
  equal(await text("import os\ny = 1\n(os.getcwd(), 'x' in globals())", { context }), "('/tmp', False)");
  ok((await box.listCodeContexts()).some(({ id }) => id === context.id));
  await box.restartCodeContext(context);
  const fresh = await box.runCode("y", { context });
  deepEqual([fresh.error.name, fresh.logs.stderr], ["NameError", []]);
  await box.removeCodeContext(context);
  await rejects(box.runCode("1", { context }), /not found/i);
  await rejects(box.runCode("1", { language: "r" }), /cells in r are not supported/);
});

await step("bash", async () => {
  await box.runCode("kept='in a shell'; cd /tmp", { language: "bash" });
  equal((await box.runCode('echo "$kept $PWD $ONCE"', { language: "bash", envs: { ONCE: "a'b\nc" } })).logs.stdout.join(""), "in a shell /tmp a'b\nc\n");
  equal((await box.runCode("false", { language: "bash" })).error.value, "1");
  await rejects(box.runCode("sleep 600", { language: "bash", timeoutMs: 500 }), /timed out|timeout/i);
  equal((await box.runCode('echo "$kept$ONCE"', { language: "bash" })).logs.stdout.join(""), "in a shell\n");
});

await step("a pause keeps the state, unless it is to keep no memory", async () => {
  await box.pause();
  await box.connect();
  equal(await text("x"), "41");
  await box.files.write("kept.txt", "kept");
  await box.pause({ keepMemory: false });
  await box.connect();
  const after = await box.runCode("open('kept.txt').read(), 'x' in globals()");
  equal(after.text, "('kept', False)");
  match(after.logs.stderr.join(""), /earlier variables are gone/);
});

await step("a crash", async () => {
  match((await box.runCode("import os\nos.kill(os.getpid(), 11)")).error.value, /kernel ended .*segmentation fault/);
  match((await box.runCode("1")).logs.stderr.join(""), /earlier variables are gone/);
  deepEqual((await box.runCode("1")).logs.stderr, []);
});

await step("a kill under a cell", async () => {
  let begun = false;
  const ended = rejects(box.runCode("import time\nprint()\ntime.sleep(600)", { onStdout: () => (begun = true) }), /killed|not found|no longer running/i);
  await until("the cell", () => begun);
  await box.kill();
  await ended;
});
