// The web module's speed and memory beside the native `bench`, at int8 on two threads.
// usage: figures.mjs MODEL_FOLDER [ROUNDS]
import { cpus } from "node:os";

import { MiB, convert, inNewNode, native, open } from "./support.mjs";

const [folder, rounds = 3] = process.argv.slice(2);
const file = convert(folder);

function nativeRate(work, isa = "") {
  const flags = ["--model", file, "--device", "cpu", "--threads", 2, "--work", work];
  const options = { env: { ...process.env, GPT2_ISA: isa } };
  const report = native("bench", [...flags, "--rounds", 1, "--no-limits", "--json"], options);
  return JSON.parse(report)[`${work}_tokens_per_second`];
}

/** The same work as `bench`. It runs in a Node of its own, where the peak is the module's alone. */
async function measure(model, path) {
  const { existsSync, readFileSync } = await import("node:fs");
  const status = "/proc/self/status";
  const mapped = () =>
    existsSync(status) ? readFileSync(status, "utf8").match(/RssFile:\s*(\d+)/)[1] * 1024 : NaN;
  const [before, mappedBefore] = [process.memoryUsage.rss(), mapped()];
  const engine = await open(model, { threads: 2, path });
  async function times(prompt, maxTokens) {
    const tokens = Array.from({ length: prompt }, () => Math.floor(Math.random() * 50_000));
    const elapsed = [];
    for await (const event of engine.stream({ tokens, maxTokens, ignoreEos: true })) {
      elapsed.push(event.elapsedMs / 1000);
    }
    return { first: elapsed[0], rest: elapsed.at(-1) - elapsed[0] };
  }
  // A JavaScript engine optimises the code that has run for a while.
  await times(128, 64);
  return {
    generation: 128 / (await times(1, 129)).rest,
    prompt: 512 / (await times(512, 1)).first,
    beyondPlan: process.resourceUsage().maxRSS * 1024 - before - engine.plan.totalBytes,
    program: mapped() - mappedBefore,
    heapBeyondPlan: engine.memoryBytes - engine.plan.totalBytes,
  };
}

const fastest = await open(file, { threads: 1, context: 16 });
fastest.close();
const paths = [...new Set([fastest.path, "simd"])];

const results = Array.from({ length: Number(rounds) }, () => ({
  native: { generation: nativeRate("generation"), prompt: nativeRate("prompt", "avx2") },
  ...Object.fromEntries(paths.map((path) => [path, inNewNode(
    `console.log(JSON.stringify(await (${measure})(${JSON.stringify(file)}, "${path}")));`)])),
}));

const median = (figure) =>
  results.map(figure).sort((a, b) => a - b)[Math.floor((results.length - 1) / 2)];

function speed(path, work) {
  const rate = median((result) => result[path][work]).toFixed(0);
  const share = median((result) => result[path][work] / result.native[work]);
  return path === "native" ? rate : `${rate} (${(100 * share).toFixed(0)}%)`;
}

const memory = (path, kind) =>
  path === "native" ? "" : `${(median((result) => result[path][kind]) / MiB).toFixed(0)} MiB`;

console.log(`${cpus()[0].model}, Node ${process.version}, medians of ${rounds} rounds.`);
console.log("Speeds are in tokens a second. The native prompt is AVX2's.\n");
console.log("| path | generation | prompt | peak beyond the plan | of it, Node's code | " +
  "WebAssembly's memory beyond the plan |");
console.log("|---|---|---|---|---|---|");
for (const path of ["native", ...paths]) {
  const cells = [path, speed(path, "generation"), speed(path, "prompt"),
    ...["beyondPlan", "program", "heapBeyondPlan"].map((kind) => memory(path, kind))];
  console.log(`| ${cells.join(" | ")} |`);
}
