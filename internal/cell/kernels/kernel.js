// Runs JavaScript and TypeScript cells for Sandboard's guest. It speaks as kernel.py does.
// The inspector's REPL mode gives top-level await, and lets a later cell declare a name again.
{
  const fs = require("node:fs");
  const modules = require("node:module");
  const util = require("node:util");
  const vm = require("node:vm");
  const inspector = new (require("node:inspector").Session)();
  inspector.connect();

  /** @type {(message: object) => void} */
  const send = (message) => fs.writeFileSync(4, `${JSON.stringify(message)}\n`);

  /** @type {(value: unknown, isMain?: boolean) => void} */
  const show = (value, isMain = false) => {
    /** @type {Record<string, unknown>} */
    const bundle = { "text/plain": util.inspect(value, { maxArrayLength: null, maxStringLength: null }) };
    if (Array.isArray(value) || value?.constructor === Object) {
      try {
        bundle["application/json"] = JSON.parse(JSON.stringify(value));
      } catch {
        // Its text stands for one that JSON cannot hold.
      }
    }
    send({ type: "result", is_main_result: isMain, bundle });
  };

  /** A cell is no module, so its import statements become calls. @type {(code: string) => string} */
  const withoutImports = (code) =>
    code
      .replace(/(?<![.\w$])import\(/g, "__import(")
      .replace(/^import\s+(?:([\w$\s{},*]+?)\s+from\s+)?(["'][^"'\n]+["'])/gm, (_, names = "", from) => {
        const module = `await __import(${from})`;
        const parts = names.match(/\{[^}]*\}|\*\s*as\s+[\w$]+|[\w$]+/g) ?? [];
        const bind = (/** @type {string} */ part) => {
          if (part.startsWith("{")) return `const ${part.replace(/\sas\s/g, ": ")} = ${module};`;
          return part.startsWith("*") ? `const ${part.split(/\s/).pop()} = ${module};` : `const ${part} = (${module}).default;`;
        };
        return parts.map(bind).join(" ") || `void (${module});`;
      });

  /** Returns the value that the inspector has only described. @type {(remote: any) => unknown} */
  const valueOf = ({ objectId, value, unserializableValue }) => {
    if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
    inspector.post("Runtime.callFunctionOn", { objectId, functionDeclaration: "function () { globalThis.__value = this; }" });
    inspector.post("Runtime.releaseObject", { objectId });
    return globalThis.__value;
  };

  /** @type {(error: unknown) => void} */
  let interrupt = () => {};
  const interrupted = () => Object.assign(new Error("the cell was interrupted"), { name: "Interrupted", stack: "Interrupted" });
  const onSignal = () => interrupt(interrupted());

  /** @type {(expression: string) => Promise<unknown>} */
  const evaluate = (expression) =>
    new Promise((resolve, reject) => {
      interrupt = reject;
      globalThis.__evaluate = () =>
        inspector.post("Runtime.evaluate", { expression, replMode: true, awaitPromise: true }, (failure, answer) => {
          if (failure) return reject(interrupted());
          answer.exceptionDetails ? reject(valueOf(answer.exceptionDetails.exception ?? {})) : resolve(valueOf(answer.result));
        });
      // Only this can end a loop that never lets the signal's handler run.
      vm.runInThisContext("__evaluate()", { breakOnSigint: true });
    });

  /** @type {(cell: {code: string, language: string}) => Promise<string>} */
  const run = async ({ code, language }) => {
    try {
      if (language === "typescript") {
        if (!modules.stripTypeScriptTypes) throw new Error(`TypeScript needs Node 22.13 or later, and this is ${process.version}`);
        code = modules.stripTypeScriptTypes(code);
      }
      const value = await evaluate(withoutImports(code));
      if (value !== undefined) show(value, true);
      return "";
    } catch (thrown) {
      const error = thrown?.code === "ERR_SCRIPT_EXECUTION_INTERRUPTED" ? interrupted() : thrown;
      const name = String(error?.name ?? "Error");
      const traceback = String(error?.stack ?? error).replace(/\n\s+at .*(node:|\[eval\]|evalmachine|eval at ).*/g, "");
      send({ type: "error", name, value: String(error?.message ?? error), traceback });
      return name;
    }
  };

  Object.assign(globalThis, { display: (/** @type {unknown} */ value) => show(value), __import: (/** @type {string} */ name) => import(name) });
  process.removeAllListeners("warning");
  process.on("SIGINT", onSignal);
  process.on("uncaughtException", (error) => console.error(error));
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);

  const requests = new (require("node:net").Socket)({ fd: 3, writable: false });
  require("node:readline")
    .createInterface({ input: requests })
    .on("close", () => process.exit())
    .on("line", async (line) => {
      const cell = JSON.parse(line);
      const before = Object.keys(cell.env_vars).map((name) => [name, process.env[name]]);
      Object.assign(process.env, cell.env_vars);
      const error = await run(cell);
      for (const [name, value] of before) value === undefined ? delete process.env[name] : (process.env[name] = value);
      send({ type: "done", status: error ? 1 : 0, error });
    });
}
