// Opening: sources, progress, bad files, threads and memory.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";

import * as support from "./support.mjs";

const { MiB, collect, convert, inNewNode, makeModel, open, openFor, refusal, tokensOf } = support;

// Of several parts, as the module holds a download.
const folder = makeModel("--layers", 4, "--heads", 4, "--width", 512);
const file = convert(folder);
const bytes = readFileSync(file);

const server = createServer(({ url }, response) => {
  if (url === "/gzip") response.setHeader("content-encoding", "gzip");
  if (url === "/whole" || url === "/cut") response.setHeader("content-length", bytes.length);
  if (url === "/missing") return response.writeHead(404).end();
  if (url === "/page") return response.end("<!doctype html>");
  if (url === "/cut") return response.write(bytes.subarray(0, MiB), () => response.destroy());
  response.write(url === "/gzip" ? gzipSync(bytes, { level: 1 }) : bytes);
  response.end();
}).listen(0, "127.0.0.1");
await once(server, "listening");
after(() => server.close().closeAllConnections());
const served = (name) => `http://127.0.0.1:${server.address().port}/${name}`;

const storyOf = async (engine) =>
  tokensOf(await collect(engine.stream({ prompt: "The", seed: 1, maxTokens: 8 })));

/** A download of which only the first bytes ever come. */
function stalled(count) {
  const start = (source) => source.enqueue(bytes.subarray(0, count));
  const headers = { "content-length": bytes.length };
  return new Response(new ReadableStream({ start }), { headers });
}

test("every kind of source gives the same model, with progress that rises to 1", async (t) => {
  const expected = await storyOf(await openFor(t, file));
  const shifted = Buffer.concat([Buffer.alloc(3), bytes]).subarray(3);
  for (const source of [
    pathToFileURL(file), shifted, new Uint8Array(bytes).buffer, new Blob([bytes]),
    new File([bytes], "mine.bin"), new Response(bytes), served("whole"), new URL(served("gzip")),
    served("chunked"),
  ]) {
    const steps = [];
    const engine = await openFor(t, source, { onProgress: (step) => steps.push(step) });
    assert.deepEqual(await storyOf(engine), expected);
    assert.deepEqual(steps.at(-1), { stage: "load", done: 1, bytes: bytes.length });
    const read = steps.filter(({ stage }) => stage === "read").map(({ done }) => done);
    if (source === served("whole") || source instanceof Blob) assert.equal(read.at(-1), 1);
    if (source === served("chunked")) assert.ok(read.length > 0 && read.every(Number.isNaN));
    const loaded = steps.slice(read.length).map(({ done }) => done);
    assert.deepEqual(loaded, loaded.toSorted((a, b) => a - b));
  }
});

test("a file of format 1 opens, on several threads too", async (t) => {
  const old = join(support.root, "tests/load/fixtures/version-1-int8.safetensors");
  const [expected] = support.jsonLines(support.native("generate", ["--model", old,
    "--device", "cpu", "--json", "--prompt", "The", "--seed", 1, "--max-tokens", 8]));
  for (const source of [old, new Blob([readFileSync(old)])]) {
    assert.deepEqual(await storyOf(await openFor(t, source, { threads: 3 })), expected.tokens);
  }
});

test("a file that cannot be used is refused with its cause", async () => {
  const flipped = (place) => bytes.map((byte, i) => (i === place ? byte ^ 1 : byte));
  const newer = Buffer.from(bytes);
  newer.write("9", newer.indexOf('"format_version":"') + 18);
  for (const [content, message] of [
    [new Uint8Array(), /not a converted model.*convert/],
    [readFileSync(join(folder, "model.safetensors")), /not a converted model/],
    [bytes.subarray(0, 200), /cut off/],
    [bytes.subarray(0, bytes.length - 1), /cut off|damaged/],
    [Buffer.concat([bytes, Buffer.alloc(1)]), /damaged/],
    [flipped(6 * MiB), /damaged/],
    [Buffer.from(bytes).fill(255, 2 * MiB, 11 * MiB), /damaged/],
    [newer, /newer libgpt2/],
  ]) {
    for (const source of [content, new Blob([content])]) {
      await assert.rejects(open(source, { threads: 1 }), refusal("bad_model", message));
    }
  }
  for (const [source, message] of [
    [served("missing"), /status is 404/],
    [served("page"), /not a converted model/],
    [served("cut"), /cannot read http/],
    [join(folder, "absent"), /cannot read .*absent/],
    [folder, /cannot read/],
  ]) {
    await assert.rejects(open(source, { threads: 1 }), refusal("bad_model", message));
  }
  await assert.rejects(open(7), refusal("invalid_input", /a URL/));
});

test("a wrong option is refused by name", async () => {
  for (const [options, message] of [
    [{ batch_size: 2 }, /`batch_size` is not a field.* batchSize/],
    [{ batchSize: 0 }, /batchSize is 0/],
    [{ threads: 1.5 }, /`threads`/],
    [{ memory: "1G" }, /`memory`/],
    [{ context: 1e6 }, /context is/],
    [{ precision: "int4" }, /`precision`/],
    [{ precision: "f32" }, /holds its weights at int8/],
    [{ path: "avx2" }, /`path`/],
    [{ onLog: true }, /`onLog` must be a function/],
    [{ onProgress: 1 }, /`onProgress` must be a function/],
    [{ signal: new AbortController() }, /`signal` must be/],
    [null, /the options are an object/],
    ["f16", /the options are an object/],
  ]) {
    await assert.rejects(open(bytes, options), refusal("invalid_input", message));
  }
});

test("a misspelt option is refused before anything is downloaded", async (t) => {
  const fetch = t.mock.method(globalThis, "fetch");
  await assert.rejects(open(served("gzip"), { batchsize: 2 }),
    refusal("invalid_input", /`batchsize` is not a field/));
  assert.equal(fetch.mock.callCount(), 0);
});

test("a signal or a callback's exception ends the opening, at any stage", async () => {
  for (const ended of ["read", "load"]) {
    const controller = new AbortController();
    const onProgress = ({ stage }) => stage === ended && controller.abort();
    await assert.rejects(open(served("whole"), { signal: controller.signal, onProgress }),
      { name: "AbortError" });
    const thrower = ({ stage }) => assert.notEqual(stage, ended);
    await assert.rejects(open(served("whole"), { onProgress: thrower }), assert.AssertionError);
  }
  const controller = new AbortController();
  const onProgress = () => setTimeout(() => controller.abort());
  await assert.rejects(open(stalled(10), { signal: controller.signal, onProgress }),
    { name: "AbortError" });
});

test("a budget is kept, or refused before the download ends", async (t) => {
  const { minimumBytes } = (await openFor(t, file)).plan;
  await assert.rejects(open(stalled(5 * MiB), { memory: 8 * MiB }),
    refusal("out_of_memory", /the budget is 8 MiB[^]*try `memory = /));
  const engine = await openFor(t, file, { memory: minimumBytes, batchSize: 64 });
  assert.ok(engine.plan.totalBytes <= minimumBytes);
  assert.match(engine.notices.join(), /the memory allows a batch of/);
  await storyOf(engine);
  assert.ok(engine.memoryBytes < minimumBytes + 4 * MiB, `${engine.memoryBytes}`);
});

test("a cache beyond 32-bit addresses is counted in full, and lowered", async (t) => {
  for (const cacheTokens of [2 ** 23, 2 ** 24, 2 ** 26]) {
    const { plan } = await openFor(t, file, { cacheTokens, memory: 64 * MiB });
    const { layers, width } = plan.model;
    assert.ok(plan.kvBytes >= plan.cacheTokens * layers * width * 4);
    assert.ok(plan.totalBytes <= 64 * MiB);
  }
});

test("a page that is not isolated gets one thread, and is told why", async (t) => {
  t.after(() => delete globalThis.crossOriginIsolated);
  globalThis.crossOriginIsolated = false;
  const engine = await openFor(t, file, { threads: undefined });
  assert.equal(engine.plan.threads, 1);
  assert.match(engine.notices[0], /one thread.*Cross-Origin-Opener-Policy/);
  await assert.rejects(open(file, { threads: 2 }), refusal("device", /leave out `threads`/));
});

const large = convert(makeModel("--layers", 12, "--heads", 12, "--width", 768, "--dtype", "f16"));

test("a stream is never held beside the model, and closing gives the memory back", () => {
  const { plan, peak, left } = inNewNode(`
    import { readSync, openSync } from "node:fs";
    const buffer = new Uint8Array(1 << 16);
    function download(handle = openSync(${JSON.stringify(large)})) {
      const pull = (source, size = readSync(handle, buffer)) =>
        size > 0 ? source.enqueue(buffer.subarray(0, size)) : source.close();
      return new Response(new ReadableStream({ pull }, { highWaterMark: 0 }));
    }
    const settled = async () => {
      for (let i = 0; i < 5; ++i) gc(), await new Promise((done) => setTimeout(done, 50));
      return process.memoryUsage.rss();
    };
    new Response("");
    const before = await settled();
    const engine = await open(download(), { threads: 1 });
    const peak = process.resourceUsage().maxRSS * 1024 - before;
    engine.close();
    for (let i = 0; i < 3; ++i) (await open(download(), { threads: 2 })).close();
    const left = await settled() - before;
    console.log(JSON.stringify({ plan: engine.plan.totalBytes, peak, left }));
  `, "--expose-gc");
  assert.ok(plan > 80 * MiB);
  assert.ok(peak < plan + 32 * MiB, `${peak / MiB} MiB for a plan of ${plan / MiB}`);
  assert.ok(left < plan, `${left / MiB} MiB are left`);
});

test("an engine that is left open does not keep Node running", () => {
  assert.equal(inNewNode(`const engine = await open(${JSON.stringify(file)}, { threads: 2 });
    console.log((await engine.score("The cat")).scored > 0);`), true);
});

test("the manual's samples run", () => {
  const manual = readFileSync(join(support.root, "docs/web.md"), "utf8");
  const samples = [...manual.matchAll(/```js\n([^]*?)```/g)].map(([, sample]) => sample);
  const source = samples.join("").replace(/^import .*/gm, "")
    .replace(/"gpt2-int8.safetensors"/, JSON.stringify(file));
  assert.ok(inNewNode(`const shown = [];
    const show = (value) => shown.push(value);
    ${source}
    console.log(shown.length);`) > samples.length);
});

test("what one browser downloads is at most 600 KB compressed", () => {
  const built = join(support.root, "build/web");
  const sizeOf = (name) => gzipSync(readFileSync(join(built, name)), { level: 9 }).length;
  const common = ["libgpt2.js", "engine.js", "model_file.js"];
  const probes = readdirSync(built).filter((name) => name.startsWith("probe_"));
  for (const build of ["simd", "relaxed_unsigned", "relaxed_signed"]) {
    const sizes = [...common, ...probes, `${build}.js`, `${build}.wasm`].map(sizeOf);
    const total = sizes.reduce((sum, size) => sum + size);
    assert.ok(total <= 600_000, `${build} takes ${total} bytes`);
  }
});
