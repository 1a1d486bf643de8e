// The main stories, in Firefox. internal/testing/e2e/firefox_test.go starts the server and sets the scene.
import assert from "node:assert/strict";
import puppeteer from "puppeteer-core";

const { FIREFOX, LINK, TOKEN, SCREENSHOTS } = process.env;
const site = new URL(LINK).origin;
const session = "/sessions/acme/report";

const browser = await puppeteer.launch({
  browser: "firefox",
  executablePath: FIREFOX,
  timeout: 60000,
  defaultViewport: { width: 1440, height: 900 },
  extraPrefsFirefox: {
    // The server has an address and no name, and with no names Firefox can call nobody else.
    "network.dns.disabled": true,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
    "dom.push.connection.enabled": false,
    "media.gmp-manager.updateEnabled": false,
    "dom.ipc.processPrelaunch.enabled": false,
  },
});
const [page] = await browser.pages();
const errors = [];
page.on("pageerror", (error) => errors.push(error.message));
page.on("console", (message) => message.type() === "error" && !message.text().includes("htmx:ws:error") && errors.push(message.text()));

// A page that is being left fails whatever is asked of it, so that is asked again.
const until = async (holds, ...args) => {
  for (const deadline = Date.now() + 60000; Date.now() < deadline; await new Promise((done) => setTimeout(done, 30))) {
    if (await page.evaluate(`document.readyState === "complete" && (${holds})(...${JSON.stringify(args)})`).catch(() => false)) return;
  }
  throw new Error(`gave up waiting for ${holds} ${args}\n${await page.evaluate(() => `${location.href}\n${document.body.innerText.slice(0, 1500)}`)}`);
};
const shows = (selector, text = "") =>
  until((selector, text) => [...document.querySelectorAll(selector)].some((e) => e.checkVisibility() && e.innerText.includes(text)), selector, text);
const open = (path) => page.goto(site + path);
const click = async (text) => {
  const find = (text) =>
    [...(document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button")].find((e) => e.checkVisibility() && e.innerText.trim().split("\n")[0] === text);
  await until(`text => Boolean((${find})(text))`, text);
  await (await page.evaluateHandle(find, text)).click();
};
const send = async (selector, text) => {
  await shows(selector);
  await page.$eval(selector, (field) => (field.focus(), field.select()));
  await page.keyboard.type(`${text}\n`);
};
const run = async (command) => {
  const answer = await fetch(`${site}/api/v1/tenants/acme/sessions/report/exec`, {
    method: "POST",
    headers: { Authorization: `Bearer ${TOKEN}`, "Content-Type": "application/json" },
    body: JSON.stringify({ command }),
  });
  assert.equal(answer.status, 200);
};

const stories = {
  async "find a customer by keyboard"() {
    await page.goto(LINK);
    await shows("#connection", "Live");
    await open("/sessions");
    await page.keyboard.type("/lena");
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    await shows("#session-user", "lena@example.com");
  },

  async "read and stop a command that hangs"() {
    await page.click("#running [data-row]");
    await send("#give-reason [name=reason]", "SUP-1");
    await shows("#output", "waiting for the lock");
    await click("Stop…");
    await send("dialog[open] [name=reason]", " ");
    await shows("dialog:modal [name=reason] ~ #refusal", "Reason is required");
    await until(() => document.activeElement.name === "reason");
    await send("dialog[open] [name=reason]", "It hangs");
    await shows("#command", "admin stopped it");
  },

  async "bring back a file that was right"() {
    await click("Summary");
    await click("changed report.md");
    await shows(".diff-lines", "North 1200");
    await click("Bring back…");
    await send("dialog[open] [name=reason]", "The totals were cut");
    await shows("#history", "The totals were cut");
  },

  async "open files, a line and the end of a log"() {
    await open(`${session}/files?path=/workspace/reports/q3-sales.xlsx`);
    await shows("#preview", "$136,044");
    await open(`${session}/files?path=/workspace/README.md`);
    await until(() => document.querySelector("#preview img")?.naturalWidth > 0);
    await page.evaluate((to) => void setTimeout(() => location.assign(to)), `${session}/files?path=/workspace/long.log#L1500`);
    await shows(":target", "step-1500-done");
    await until(() => (({ top, bottom }) => top > 0 && bottom < innerHeight)(document.querySelector(":target").getBoundingClientRect()));
    await click("Follow");
    await shows("#file-position", "Following");
    await run("echo appended >> long.log");
    await shows("#L60001", "appended");
  },

  async "use a terminal"() {
    await click("Terminal");
    await send("#open-terminal [name=reason]", "A look");
    await shows("#terminal-status", "Connected");
    await page.keyboard.type("echo $((6*7))x; exit\n");
    await shows("#terminal", "42x");
    await shows("#terminal-status", "The shell has exited");
  },

  async "reclaim, and undo that"() {
    await click("Summary");
    await shows("#facts");
    await page.click("#more summary");
    await click("Reclaim…");
    await send("#apply [name=reason]", "Trial ended");
    await shows("#facts", "1 of 1 done");
    await click("Undo…");
    await shows("h1", "Restore 1 sandbox");
    await send("#apply [name=reason]", "They signed");
    await shows("#facts", "1 of 1 done");
  },

  async "make a token once"() {
    await open("/access/token");
    await page.type("[name=name]", "backend");
    await send("[name=tenants]", "acme");
    await shows("#secret", "sandboard_token");
    await page.evaluate(() => void setTimeout(() => location.reload()));
    await shows("#tokens", "backend");
  },
};

try {
  for (const [name, story] of Object.entries(stories)) {
    const began = Date.now();
    await story();
    assert.deepEqual(errors, [], name);
    console.log(`${name}: ${Date.now() - began} ms`);
    if (SCREENSHOTS) await page.screenshot({ path: `${SCREENSHOTS}/firefox-${name.split(" ")[0]}.png` });
  }
} finally {
  await browser.close();
}
