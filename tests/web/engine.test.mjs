// An open engine's calls, against the native programs where those can say what is right.
import assert from "node:assert/strict";
import { test } from "node:test";

import * as support from "./support.mjs";

const { collect, convert, jsonLines, makeModel, native, openFor, refusal, textOf, tokensOf } =
  support;

const file = convert(makeModel());
const flags = ["--model", file, "--precision", "int8", "--device", "cpu", "--json"];
const endless = { prompt: "The", maxTokens: 1e6, ignoreEos: true };

const snake = (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

function nativeSamples(...requests) {
  const lines = requests.map((request) =>
    JSON.stringify(Object.fromEntries(Object.entries(request).map(([k, v]) => [snake(k), v]))));
  return jsonLines(native("generate", [...flags, "--input", "-"], { input: lines.join("\n") }));
}

test("each field of a request does what it does natively", async (t) => {
  const engine = await openFor(t, file, { batchSize: 4 });
  const plain = { prompt: "The old ma", seed: 5, maxTokens: 40, temperature: 3 };
  const [{ text, tokens }] = nativeSamples(plain);
  const requests = [
    {}, { temperature: 0 }, { topK: 3 }, { topP: 0.3 }, { minP: 0.8 }, { repetitionPenalty: 5 },
    { noRepeatNgram: 1 }, { stop: [text.match(/[a-z]/g).at(3)] }, { heal: true },
    { samples: 3, firstSample: 2 }, { samples: 3, distinct: true }, { endAtWord: true },
    { endAtSentence: true, minTokens: 2 }, { resume: tokens.slice(0, 4) }, { ban: ["the", "a"] },
    { maxTokens: 200, ignoreEos: true, keep: 2 }, { prompt: undefined, tokens: [5, 6, 7] },
    { choices: [" yes", " no", " never"] }, { prompt: "\uFEFFé\0🙂 <|endoftext|>", priority: 2 },
  ].map((fields) => ({ ...plain, ...fields }));

  // All at once, which must change nothing.
  const streams = await Promise.all(requests.map((request) => collect(engine.stream(request))));
  for (const expected of nativeSamples(...requests)) {
    const events = streams[expected.index].filter((event) => event.sample === expected.sample);
    const last = events.at(-1);
    assert.deepEqual(
      [textOf(events), tokensOf(events), last.finish, last.promptTokens, last.choice, last.seed],
      [expected.text, expected.tokens, expected.finish, expected.prompt_tokens, expected.choice, 5],
      JSON.stringify(requests[expected.index]));
    assert.equal(events.filter((event) => event.finish).length, 1);
  }
  assert.ok(engine.idle);
});

test("events carry log-probabilities only on request", async (t) => {
  const engine = await openFor(t, file);
  const request = { prompt: "The", seed: 1, maxTokens: 1, ignoreEos: true };
  const [expected] = nativeSamples({ ...request, logprobs: 2 });
  const [event] = await collect(engine.stream({ ...request, logprobs: 2 }));
  assert.equal(event.logprob, Math.fround(expected.logprobs[0]));
  assert.deepEqual(event.topLogprobs, expected.top_logprobs[0].map(([token, logprob]) =>
    ({ token, logprob: Math.fround(logprob) })));
  assert.ok(event.elapsedMs > 0);
  assert.equal((await collect(engine.stream(request)))[0].logprob, undefined);

  const choosing = { prompt: "The", seed: 1, choices: [" cat", " dog"] };
  assert.deepEqual((await collect(engine.stream(choosing))).at(-1).choiceLogprobs,
    Float32Array.from(nativeSamples(choosing)[0].choice_logprobs));
});

test("a seed of any size comes back as it was, and a chosen one replays the text", async (t) => {
  const engine = await openFor(t, file);
  for (const seed of [0, Number.MAX_SAFE_INTEGER, 2n ** 64n - 2n]) {
    assert.equal((await collect(engine.stream({ seed, maxTokens: 1 })))[0].seed, seed);
  }
  const first = await collect(engine.stream({ maxTokens: 20 }));
  const again = await collect(engine.stream({ maxTokens: 20, seed: first[0].seed }));
  assert.deepEqual(tokensOf(again), tokensOf(first));
  assert.notEqual((await collect(engine.stream({ maxTokens: 1 })))[0].seed, first[0].seed);
});

test("a bias or a callback steers the text, and the callback's exception is kept", async (t) => {
  const engine = await openFor(t, file);
  const request = { tokens: [1, 2], maxTokens: 3 };
  const biased = engine.stream({ ...request, logitBias: [{ token: 70, bias: 1000 }] });
  assert.deepEqual(tokensOf(await collect(biased)), [70, 70, 70]);
  const onLogits = (inView, logits) => (logits[inView.at(-1) + 1] = 1000);
  assert.deepEqual(tokensOf(await collect(engine.stream({ ...request, onLogits }))), [3, 4, 5]);

  const cause = new Error("mine");
  const failing = engine.stream({ ...request, onLogits: () => { throw cause; } });
  await assert.rejects(collect(failing), { code: "internal", cause });
  assert.equal(tokensOf(await collect(engine.stream({ ...request, ignoreEos: true }))).length, 3);
});

test("scores are the native ones, and their pieces and words spell the text", async (t) => {
  const engine = await openFor(t, file);
  const text = "\uFEFFThe café 🙂 said: 日本 is far. ".repeat(8);
  const [expected] = jsonLines(native("score", [...flags, "--text", text, "--bos", "--entropy"]));
  const scores = await engine.score({ text, bos: true, entropy: true, words: true });
  const floats = (values) => Float32Array.from(values, (value) => value ?? NaN);
  assert.deepEqual([...scores.tokens], expected.tokens);
  assert.deepEqual([...scores.logprobs], [...floats(expected.logprobs)]);
  assert.deepEqual([...scores.entropies], [...floats(expected.entropies)]);
  assert.deepEqual([...scores.ranks], expected.ranks.map((rank) => rank ?? 0));
  assert.equal(scores.scored, expected.scored);
  assert.equal(scores.text, text);
  assert.equal(scores.pieces.length, scores.tokens.length);
  assert.equal(scores.pieces[0], "");
  assert.deepEqual(scores.words.map((word) => word.text), text.split(" ").slice(0, -1));
  for (const word of scores.words) assert.equal(text.slice(word.start, word.end), word.text);

  const short = await engine.score({ context: "The", text: " cat", hiddenLayers: [0, -1] });
  assert.equal(short.scored, engine.encode(" cat").length);
  const values = short.tokens.length * engine.plan.model.width;
  assert.deepEqual(short.hidden.map((layer) => layer.length), [values, values]);
  assert.equal((await engine.score("The cat")).text, "The cat");
});

test("text goes to the native tokens and back", async (t) => {
  const engine = await openFor(t, file);
  const text = "é 🙂<|endoftext|>";
  const expected = (...more) =>
    JSON.parse(native("tokenize", ["--model", file, "--text", text, ...more]));
  assert.deepEqual([...engine.encode(text)], expected());
  assert.deepEqual([...engine.encode(text, { specialTokens: false })], expected("--no-special"));
  assert.equal(engine.decode(expected()), text);
  assert.equal(engine.decode(engine.encode("a\uD83Db")), "a\uFFFDb");
  assert.throws(() => engine.decode([1e9]), refusal("invalid_input", /token/));
});

test("step returns the events of submitted requests alone, and loses none", async (t) => {
  const engine = await openFor(t, file, { batchSize: 2 });
  const request = { prompt: "The", seed: 2, maxTokens: 30, ignoreEos: true };
  const id = engine.submit(request);
  const scoring = engine.submitScore({ text: "The cat" });
  const streamed = await collect(engine.stream(request));
  const events = [];
  while (!engine.idle) events.push(...engine.step(1));
  assert.deepEqual(new Set(events.map((event) => event.request)), new Set([id, scoring]));
  assert.deepEqual(tokensOf(events.filter((event) => event.request === id)), tokensOf(streamed));
  assert.equal(events.find((event) => event.scores).scores.text, "The cat");
});

test("more scores than the engine's queue holds all get their turn", async (t) => {
  const engine = await openFor(t, file, { batchSize: 8 });
  const texts = Array.from({ length: 1500 }, (_, i) => `No. ${i}`);
  const scores = await Promise.all(texts.map((text) => engine.score(text)));
  assert.deepEqual(scores.map(({ text }) => text), texts);
});

test("cancel, leaving a loop and a signal each end a request, and free its place", async (t) => {
  const engine = await openFor(t, file);
  const id = engine.submit(endless);
  engine.step(1);
  engine.cancel(id);
  const events = [];
  while (!engine.idle) events.push(...engine.step(1));
  assert.equal(events.at(-1).finish, "cancelled");

  for await (const event of engine.stream(endless)) if (event.token !== undefined) break;
  assert.ok(engine.idle);
  // The timer fires only if the stream gives way.
  const stream = engine.stream({ ...endless, signal: AbortSignal.timeout(20) });
  await assert.rejects(collect(stream), { name: "TimeoutError" });
  const controller = new AbortController();
  const scores = engine.score({ text: "The cat. ".repeat(1e4), signal: controller.signal });
  controller.abort();
  await assert.rejects(scores, { name: "AbortError" });
  assert.equal((await collect(engine.stream({ maxTokens: 1, ignoreEos: true }))).at(-1).finish,
    "length");
});

test("a signal ends a request that still waits for a place in the queue", async (t) => {
  const engine = await openFor(t, file);
  const ids = Array.from({ length: 1024 }, () => engine.submit(endless));
  const first = engine.score("The cat");
  const controller = new AbortController();
  const second = engine.score({ text: "The dog", signal: controller.signal });
  setTimeout(() => controller.abort());
  await assert.rejects(second, { name: "AbortError" });

  for (const id of ids) engine.cancel(id);
  assert.equal((await first).text, "The cat");
  const ended = [];
  while (!engine.idle) ended.push(...engine.step(1).filter((event) => event.finish));
  assert.equal(ended.length, ids.length);
});

test("closing ends what is running, from a callback too", async (t) => {
  const closed = refusal("cancelled", /closed/);
  const engine = await openFor(t, file, { threads: 2 });
  const running = collect(engine.stream(endless));
  engine.close();
  await assert.rejects(running, closed);
  assert.throws(() => engine.submit({}), closed);

  const other = await openFor(t, file, { threads: 2 });
  await assert.rejects(collect(other.stream({ onLogits: () => other.close() })), closed);
});

test("a wrong request is refused by its field's name, and the engine goes on", async (t) => {
  const engine = await openFor(t, file);
  for (const [request, message] of [
    [{ max_tokens: 3 }, /`max_tokens` is not a field of a request.* maxTokens/],
    [{ maxTokens: 1.5 }, /`maxTokens` must be a whole/],
    [{ maxTokens: 2 ** 32 + 1 }, /`maxTokens` must be a whole/],
    [{ maxTokens: "3" }, /`maxTokens` must be a whole/],
    [{ topP: 7 }, /topP/],
    [{ temperature: NaN }, /temperature/],
    [{ prompt: 7 }, /`prompt` must be a string/],
    [{ prompt: null }, /`prompt` must be a string/],
    [{ heal: 1 }, /`heal` must be true or false/],
    [{ stop: "\n" }, /`stop` must be an array/],
    [{ stop: ["a", 1] }, /`stop\[1\]` must be a string/],
    [{ logitBias: [{ token: 1 }] }, /`logitBias\[0\].bias`/],
    [{ logitBias: { 1: 2 } }, /`logitBias` must be an array/],
    [{ tokens: [1e9] }, /token/],
    [{ samples: 0 }, /samples/],
    [{ onLogits: 1 }, /`onLogits`/],
    [{ signal: new AbortController() }, /`signal` must be/],
    ...[-1, 0.5, 2 ** 53, 2n ** 64n, "1"].map((seed) => [{ seed }, /`seed`/]),
    ...["regex", "jsonSchema", "grammar"].map((name) => [{ [name]: "a" }, /takes grammars/]),
    ["The map", /a request is an object/],
  ]) {
    await assert.rejects(collect(engine.stream(request)), refusal("invalid_input", message));
  }
  await assert.rejects(engine.score({ prompt: "a" }), refusal("invalid_input", /`prompt`/));
  assert.throws(() => engine.encode("a", false), refusal("invalid_input", /are an object/));
  assert.throws(() => engine.step(), refusal("invalid_input", /milliseconds/));
  assert.throws(() => engine.submit({ tokens: { length: 2 ** 31 } }),
    refusal("out_of_memory", /does not fit/));
  assert.ok(engine.idle);
  assert.equal((await engine.score("The cat")).text, "The cat");
});
