// Holds one engine, off the page's thread. worker_engine.js is the other end.
import { open } from "../libgpt2.js";

/** @typedef {import("../libgpt2.js").Engine} Engine */
/** @typedef {import("./worker_engine.js").Tasks} Tasks */
/**
 * @template {keyof Tasks} Name
 * @typedef {(input: Tasks[Name]["input"], signal: AbortSignal,
 *   report: (update: Tasks[Name]["update"]) => void) => Promise<Tasks[Name]["result"]>} Task
 */

/** @type {Engine} */
let engine;

/**
 * The part of a sample that is fit to insert: printable, and in whole words.
 * @param {string} text
 * @param {boolean} complete False if the last word may lack its end.
 */
function presentable(text, complete) {
  const end = text.search(/[\p{Cc}\uFFFD]/u);
  if (end >= 0) return text.slice(0, end);
  return complete || /[.!?,;:]$/.test(text) ? text : text.replace(/(\S)\s+\S*$/, "$1");
}

/** @type {{[Name in keyof Tasks]: Task<Name>}} */
const tasks = {
  async open({ file, batchSize }, signal, report) {
    engine = await open(file, { batchSize, signal, onProgress: report });
    return { plan: engine.plan, notices: engine.notices, memoryBytes: engine.memoryBytes };
  },

  async suggest({ prompt, samples }, signal, report) {
    const events = engine.stream({
      prompt,
      samples,
      signal,
      maxTokens: 9,
      temperature: 0,
      // The likeliest words often repeat the text.
      noRepeatNgram: 4,
      stop: ["\n"],
      endAtSentence: true,
      heal: true,
      distinct: true,
      specialTokens: false,
    });
    const written = Array.from({ length: samples }, () => "");
    const texts = [...written];
    const started = new Set();
    let firstMs = NaN;
    let lastMs = NaN;
    let tokens = 0;
    for await (const { sample, text, token, finish, elapsedMs } of events) {
      if (started.size === 0) firstMs = elapsedMs;
      // A sample's first token comes from the prompt's pass, so it does not count as speed.
      if (started.has(sample) && token !== undefined) tokens += 1;
      started.add(sample);
      lastMs = elapsedMs;
      const whole = (written[sample] += text);
      texts[sample] = presentable(whole, finish === "stop" || finish === "eos");
      report(texts);
    }
    const tokensPerSecond = (1000 * tokens) / (lastMs - firstMs);
    return { texts, firstMs, tokensPerSecond, memoryBytes: engine.memoryBytes };
  },

  async score({ context, text }, signal) {
    const { words } = await engine.score({
      context,
      text,
      signal,
      splitPunctuation: true,
      specialTokens: false,
      priority: -1,
    });
    // The context's words have no score. Without a context, only the first word has none.
    return context ? words.filter((word) => !Number.isNaN(word.surprisalBits)) : words;
  },
};

/** @type {Map<number, AbortController>} */
const running = new Map();

/** @param {MessageEvent<import("./worker_engine.js").Order>} message */
self.onmessage = async ({ data: { id, task, input } }) => {
  if (!task) return running.get(id)?.abort();
  const controller = new AbortController();
  running.set(id, controller);
  try {
    const run = /** @type {Task<keyof Tasks>} */ (tasks[task]);
    const result = await run(input, controller.signal, (update) => postMessage({ id, update }));
    postMessage({ id, result });
  } catch (error) {
    postMessage({ id, error: error instanceof Error ? error.message : String(error) });
  } finally {
    running.delete(id);
  }
};
