// One turn of a data agent, written for E2B's cloud. Only its environment points it at Sandboard.
// Run it with: npm install e2b && node agent.mjs
import { createInterface } from "node:readline/promises";
import { Sandbox } from "e2b";

const sandbox = await Sandbox.create({
  // Optional. Support searches by these two.
  metadata: { "sandboard.user": "ana@example.com", "sandboard.title": "Sales by region" },
});

await sandbox.files.write("sales.csv", "region,amount\nNorth,120\nSouth,80\nNorth,45\n");

// A model would write this.
const analysis = `awk -F, 'NR > 1 { sum[$1] += $2 } END { for (region in sum) print region, sum[region] }' sales.csv | sort | tee report.txt`;
await sandbox.commands.run(analysis, { onStdout: (text) => process.stdout.write(text) });

await sandbox.commands.run("python3 -m http.server 3000", { background: true, timeoutMs: 0 });
const prompt = createInterface(process.stdin, process.stdout);
await prompt.question(`The report is at ${sandbox.getHost(3000)}/report.txt\nPress Enter to end the session. `);
prompt.close();

await sandbox.kill();
