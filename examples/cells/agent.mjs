// One turn of a data agent, written for E2B's cloud. Only its environment points it at Sandboard.
// Its sandbox needs pandas and matplotlib. Run it with: npm install @e2b/code-interpreter && node agent.mjs
import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create({
  metadata: { "sandboard.user": "ana@example.com", "sandboard.title": "Sales by region, charted" },
});
await sandbox.files.write("sales.csv", "region,amount\nNorth,120\nSouth,80\nNorth,45\n");

// A model would write these. The fourth is a mistake, which the fifth runs into.
const cells = [
  "import pandas as pd\nsales = pd.read_csv('sales.csv')\nsales",
  "totals = sales.groupby('region').amount.sum()\nprint(totals.to_dict())",
  "import matplotlib.pyplot as plt\nplt.bar(totals.index, totals.values)\nplt.title('Sales by region')\nplt.show()",
  "totals.to_frame('total').to_csv('sales.csv')",
  "pd.read_csv('sales.csv')['amount'].mean()",
];
for (const code of cells) {
  const { logs, results, error } = await sandbox.runCode(code);
  process.stdout.write(logs.stdout.join(""));
  for (const { chart } of results.filter((result) => result.chart)) console.log(`A ${chart.type} chart: ${chart.title}`);
  if (error) console.log(`${error.name}: ${error.value}`);
}
