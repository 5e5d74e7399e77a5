// Every path that this machine can run gives the native bits.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import * as support from "./support.mjs";

const { collect, convert, jsonLines, makeModel, native, open, openFor, textOf, tokensOf } = support;

const precisions = ["int8", "f16", "f32"];
// No size is a whole number of vectors or groups.
const tiny = makeModel("--heads", 2, "--width", 134, "--inner-width", 150);
const fastest = await open(convert(tiny), { threads: 1 });
fastest.close();

async function logitsOf(engine, tokens) {
  const rows = [];
  await engine.score({ tokens, onLogits: (_, logits) => rows.push(logits.slice()) });
  return Buffer.concat(rows.map((row) => new Uint8Array(row.buffer)));
}

/** FNV-1a over the bits, as in tests/cpu/forward_test.cpp. */
function hashOf(bytes) {
  let hash = 0xcbf29ce484222325n;
  for (let i = 0; i < bytes.length; i += 4) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(bytes.readUInt32LE(i))) * 0x100000001b3n);
  }
  return hash;
}

for (const path of ["simd", "relaxed-simd"]) {
  const skip = path !== "simd" && path !== fastest.path && "this Node lacks relaxed SIMD";

  for (const precision of precisions) {
    test(`${path} gives the native logits and text at ${precision}`, { skip }, async (t) => {
      const file = convert(tiny, precision);
      const flags = ["--model", file, "--precision", precision, "--device", "cpu", "--json"];
      const text = "The old map showed a road that nobody had walked";
      const npy = join(support.scratch, "logits.npy");
      const [scores] = jsonLines(native("score", [...flags, "--text", text, "--logits", npy]));
      const stored = readFileSync(npy);
      const logits = stored.subarray(10 + stored.readUInt16LE(8));
      // Long enough to outgrow the context.
      const [story] = jsonLines(native("generate", [
        ...flags, "--prompt", "The old", "--seed", 3, "--max-tokens", 150, "--ignore-eos"]));

      for (const threads of [1, 3]) {
        const engine = await openFor(t, file, { path, precision, threads });
        assert.deepEqual([engine.path, engine.plan.threads], [path, threads]);
        assert.ok(logits.equals(await logitsOf(engine, scores.tokens)));
        const request = { prompt: "The old", seed: 3, maxTokens: 150, ignoreEos: true };
        const events = await collect(engine.stream(request));
        assert.deepEqual(tokensOf(events), story.tokens);
        assert.equal(textOf(events), story.text);
      }
    });
  }
}

const skip = !support.realModel && "GPT-2 124M is not in models/";
for (const [precision, text, hash] of [
  ["int8", " deliberately allowed for an inter-", 0x0da4bda6120e004dn],
  ["f16", " reminded me of the very first", 0xa22dfea1ded9b0a5n],
  ["f32", " reminded me of the very first", 0xb36098d8eb99fb56n],
]) {
  test(`GPT-2 124M gives the recorded tokens and logits at ${precision}`, { skip }, async (t) => {
    const file = convert(support.realModel, precision);
    t.after(() => rmSync(file));
    for (const path of new Set(["simd", fastest.path])) {
      const engine = await openFor(t, file, { path, precision, context: 16, threads: 2 });
      const request = { prompt: "The old map", maxTokens: 6, seed: 1, temperature: 1.2, topK: 0 };
      const events = await collect(engine.stream(request));
      assert.equal(textOf(events), text);
      assert.equal(hashOf(await logitsOf(engine, tokensOf(events))), hash);
    }
  });
}

for (const set of ["simd", "signed"]) {
  test(`the ${set} primitives agree with the portable ones on hard cases`, () => {
    const program = join(support.root, `build/emscripten/bin/primitives_${set}.js`);
    assert.equal(execFileSync(process.execPath, [program], { encoding: "utf8" }), "0 differ\n");
  });
}

test("the slower path says why it serves, and a path that is missing is refused", async (t) => {
  const file = convert(tiny);
  const { validate } = WebAssembly;
  t.after(() => (WebAssembly.validate = validate));
  WebAssembly.validate = () => false;
  const said = [];
  const engine = await openFor(t, file, { onLog: (_, message) => said.push(message) });
  assert.equal(engine.path, "simd");
  assert.match(engine.notices[0], /relaxed SIMD is missing.*slower path/);
  assert.ok(said.includes(engine.notices[0]));
  await assert.rejects(open(file, { path: "relaxed-simd" }), support.refusal("device", /`path`/));
});

test("relaxed SIMD serves where it exists, with one reading of the dot product", async (t) => {
  const probes = ["unsigned", "signed"].map((weights) =>
    readFileSync(join(support.root, `build/web/probe_${weights}.wasm`)));
  if (!WebAssembly.validate(probes[0])) return t.skip("this Node lacks relaxed SIMD");
  const built = await Promise.all(probes.map((bytes) => WebAssembly.instantiate(bytes)));
  assert.deepEqual(built.map(({ instance }) => instance.exports.isExact()).sort(), [0, 1]);
  assert.equal(fastest.path, "relaxed-simd");
  assert.deepEqual(fastest.notices, []);
});

test("a multiply-add that rounds twice is found at start-up", (t) => {
  if (fastest.path === "simd" || process.arch !== "x64") return t.skip("no relaxed SIMD on x86");
  const source = `const engine = await open(${JSON.stringify(convert(tiny))}, { threads: 1 });
    console.log(JSON.stringify(engine.path));`;
  assert.equal(support.inNewNode(source, "--no-enable-fma3"), "simd");
});
