// Makes the calls that standard input lists, and prints the tools and the results as JSON.
import { json } from "node:stream/consumers";

const clients = {
  1: async () => ({
    ...(await import("@modelcontextprotocol/sdk/client/index.js")),
    ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
  }),
  2: () => import("@modelcontextprotocol/client"),
};

const [generation, url] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } = await clients[generation]();
const client = new Client({ name: "test", version: "1" });
const headers = { Authorization: `Bearer ${process.env.SANDBOARD_TOKEN}` };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
const { tools } = await client.listTools();
const results = [];
for (const call of await json(process.stdin)) results.push(await client.callTool(call));
console.log(JSON.stringify({ tools, results }));
await client.close();
