// What the scripts share.
import { ok } from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export async function step(name, body) {
  try {
    await body();
  } catch (error) {
    console.error(`FAILED: ${name}: ${error.message}\n`, error);
    process.exitCode = 1;
  }
}

export async function until(what, holds) {
  for (const began = Date.now(); !(await holds()); await sleep(25)) {
    ok(Date.now() - began < 60_000, `gave up waiting for ${what}`);
  }
}
