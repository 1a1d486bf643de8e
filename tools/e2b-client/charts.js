// Takes the official code interpreter client through what needs pandas, matplotlib, IPython or Node.
import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";
import { step } from "./steps.js";

const { equal, deepEqual, match, ok, rejects } = assert;
const box = await Sandbox.create();
const result = async (code, options) => {
  const run = await box.runCode(code, options);
  equal(run.error, undefined);
  equal(run.results.length, 1);
  return run.results[0];
};
const chart = async (code) => {
  const { png, chart } = await result(`${code}\nplt.show()`);
  equal(Buffer.from(png, "base64").subarray(1, 4).toString(), "PNG");
  return chart;
};

await step("tables and magics", async () => {
  await box.runCode("%matplotlib inline\nimport pandas as pd, matplotlib.pyplot as plt");
  const table = await result("pd.DataFrame({'n': [1, None], 'day': pd.to_datetime(['2026-01-02', None])})");
  deepEqual(table.data, { n: [1, null], day: ["2026-01-02T00:00:00", null] });
  match(table.html, /<table/);
  match((await box.runCode("%time 1")).logs.stdout.join(""), /Wall time/);
  equal((await result("from IPython.display import Markdown\nMarkdown('# Title')")).markdown, "# Title");
});

await step("charts", async () => {
  const line = await chart("plt.plot([1, 2, 3], [4, 6, 5], label='sales'); plt.title('Up'); plt.xlabel('Time (s)')");
  deepEqual([line.type, line.title, line.x_unit, line.y_label, line.x_scale], ["line", "Up", "s", null, "linear"]);
  deepEqual(line.elements, [{ label: "sales", points: [[1, 4], [2, 6], [3, 5]] }]);
  const dated = await chart("plt.plot(pd.date_range('2026-01-01', periods=3), [1, 10, 100]); plt.yscale('log')");
  deepEqual([dated.x_scale, dated.y_scale, dated.elements[0].label], ["datetime", "log", "Line 0"]);
  match(dated.elements[0].points[1][0], /^2026-01-02T00:00:00/);
  const scatter = await chart("plt.scatter([1, 2], [3, 4], label='dots')");
  deepEqual([scatter.type, scatter.elements], ["scatter", [{ label: "dots", points: [[1, 3], [2, 4]] }]]);
  for (const draw of ["bar", "barh"]) {
    const bars = await chart(`plt.${draw}(['a', 'b'], [3, 5], label='g')`);
    deepEqual([bars.type, bars.elements], ["bar", [{ label: "a", group: "g", value: 3 }, { label: "b", group: "g", value: 5 }]]);
  }
  const pie = await chart("plt.pie([1, 3], labels=['a', 'b'])");
  deepEqual([pie.type, pie.elements], ["pie", [{ label: "a", angle: 90, radius: 1 }, { label: "b", angle: 270, radius: 1 }]]);
  for (const filled of ["True", "False"]) {
    const boxes = await chart(`plt.boxplot([[1, 2, 3, 4, 50], [2, 4, 6, 8, 10]], labels=['a', 'b'], patch_artist=${filled})`);
    equal(boxes.type, "box_and_whisker");
    deepEqual(boxes.elements[0], { label: "a", min: 1, first_quartile: 2, median: 3, third_quartile: 4, max: 4, outliers: [50] });
  }
  const several = await chart("figure, (a, b) = plt.subplots(2); figure.suptitle('Both'); a.plot([1, 3, 2]); b.imshow([[1]])");
  deepEqual([several.type, several.title, several.elements.map(({ type }) => type)], ["superchart", "Both", ["line", "unknown"]]);
  ok((await result("plt.plot([1, 3, 2]);")).png, "a figure that is left open is shown");
});

await step("javascript", async () => {
  const js = { language: "js" };
  await box.runCode("import path from 'node:path'\nconst n = 1", js);
  deepEqual((await result("const n = await Promise.resolve(2); [n, path.sep]", js)).json, [2, "/"]);
  equal((await box.runCode("null.x", js)).error.name, "TypeError");
  await rejects(box.runCode("while (true) {}", { ...js, timeoutMs: 500 }), /timed out|timeout/i);
  equal((await box.runCode("console.log(n, process.env.ONCE)", { ...js, envs: { ONCE: "only" } })).logs.stdout.join(""), "2 only\n");
});

await box.kill();
