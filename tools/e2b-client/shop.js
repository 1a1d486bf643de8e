// A backend whose users each get a web app: "build VERSION" makes its template, and "open USER" prints a user's link.
import { Sandbox, Template, waitForPort } from "e2b-newest";

const [, , action, name] = process.argv;

if (action === "build") {
  const template = Template()
    .fromBaseImage()
    .runCmd(`echo ${name} > /etc/version`, { user: "root" })
    .runCmd("echo empty > index.html")
    .setStartCmd("cp /etc/version version.txt; exec httpd -f -p 3000", waitForPort(3000));
  await Template.build(template, "shop");
} else {
  const sandbox = await Sandbox.create("shop", {
    timeoutMs: 3_600_000,
    metadata: { "sandboard.session": name, "sandboard.user": `${name}@example.com`, "sandboard.title": "A small shop" },
  });
  await sandbox.files.write("index.html", `<link rel="icon" href="data:,"><h1>The shop of ${name}</h1>`);
  const reply = await fetch(`${process.env.SANDBOARD_URL}/api/v1/tenants/acme/sessions/${name}/links`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.E2B_API_KEY}` },
    body: JSON.stringify({ port: 3000, wake: true }),
  });
  console.log((await reply.json()).url);
}
