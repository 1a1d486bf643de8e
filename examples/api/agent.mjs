// One turn of a data agent, on Sandboard's own API. It needs nothing but Node.
// Run it with: SANDBOARD_URL=http://127.0.0.1:8080 SANDBOARD_TOKEN=… node agent.mjs
const session = `${process.env.SANDBOARD_URL}/api/v1/tenants/acme/sessions/sales-by-region`;

async function call(method, path, body) {
  const answer = await fetch(session + path, {
    method,
    headers: { authorization: `Bearer ${process.env.SANDBOARD_TOKEN}` },
    body: typeof body === "object" ? JSON.stringify(body) : body,
  });
  if (!answer.ok) throw new Error((await answer.json()).detail);
  return answer;
}

// Every turn may repeat this. The first write makes the sandbox, and later turns get it back.
await call("PUT", "", { user: "ana@example.com", title: "Sales by region" });
await call("PUT", "/file?path=/workspace/sales.csv", "region,amount\nNorth,120\nSouth,80\nNorth,45\n");

// A model would write this.
const command = `awk -F, 'NR > 1 { sum[$1] += $2 } END { for (region in sum) print region, sum[region] }' sales.csv | sort > report.txt`;
const result = await (await call("POST", "/exec", { command })).json();
if (result.exit_code !== 0) throw new Error(result.stderr);
if (result.outcome === "replaced") console.log("The files of earlier turns are gone.");

process.stdout.write(await (await call("GET", "/file?path=/workspace/report.txt")).text());
