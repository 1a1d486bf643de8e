// An agent's first cell, and the page that shows its result. The sandbox needs only Python.
// Run it with: npm install @e2b/code-interpreter && node agent.mjs
import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create({
  metadata: { "sandboard.user": "ana@example.com", "sandboard.title": "A first cell" },
});
const { text } = await sandbox.runCode("total = 6 * 7\nopen('report.txt', 'w').write(f'The total is {total}')\ntotal");
console.log(`The cell gave ${text}`);

// The cell returns once the server listens.
await sandbox.runCode(`import http.server, threading
server = http.server.ThreadingHTTPServer(('127.0.0.1', 3000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()`);
const page = await fetch(`https://${sandbox.getHost(3000)}/report.txt`);
console.log(await page.text());
await sandbox.kill();
