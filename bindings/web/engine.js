// An open engine. `stream` and `score` are loops over `submit` and `step`, and each event goes to
// the queue of whoever asked for it.

/** @import * as api from "./libgpt2.d.ts" */

/**
 * @template Value
 * @typedef {{ value: Value, error?: { code: api.ErrorCode, message: string } }} Answer
 */

/**
 * @typedef {Omit<api.Scores, "pieces" | "text" | "words"> & {
 *   bytes: Uint8Array,
 *   offsets: Uint32Array,
 *   words: (Omit<api.Word, "text" | "start" | "end"> & { offset: number, size: number })[],
 * }} RawScores
 * @typedef {Omit<api.Event, "scores"> & { scores?: RawScores }} RawEvent
 */

/**
 * An instance of binding.cpp.
 * @typedef {object} Binding
 * @property {(file: object, options: object) => Answer<void>} check
 * @property {(file: object, options: object) => Answer<api.Plan>} open
 * @property {(request: object) => Answer<number>} submit
 * @property {(request: object) => Answer<number>} submitScore
 * @property {(milliseconds: number) => Answer<RawEvent[]>} step
 * @property {(request: number) => Answer<void>} cancel
 * @property {(text: string, options: object) => Answer<Int32Array>} tokenize
 * @property {(tokens: ArrayLike<number>) => Answer<string>} detokenize
 * @property {() => Answer<void>} close
 * @property {WebAssembly.Memory} wasmMemory
 * @property {{ terminateAllThreads(): void }} PThread
 */

/**
 * A request that has not had its last event.
 * @typedef {object} Running
 * @property {api.Event[]} queue
 * @property {number} samples Those that have not ended.
 * @property {boolean} logprobs
 * @property {number} submitted
 * @property {unknown} [thrown] By `onLogits`.
 */

/** How long `stream` and `score` work before they give way: half of a frame. */
const turnMilliseconds = 8;

export class Gpt2Error extends Error {
  name = "Gpt2Error";

  /**
   * @param {api.ErrorCode} code
   * @param {string} message
   */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/**
 * Throws the error, in which the caller's `fields` are spelled as in JavaScript.
 * @template Value
 * @param {Answer<Value>} answer
 * @param {object} fields
 */
export function unwrap({ value, error }, fields = {}) {
  if (!error) return value;
  const message = error.message.replace(/\b[a-z]+(_[a-z]+)+\b/g, (name) => {
    const camel = name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    return camel in fields ? camel : name;
  });
  throw new Gpt2Error(error.code, message);
}

/**
 * @param {RawScores} raw
 * @returns {api.Scores}
 */
function withText({ bytes, offsets, words, ...scores }) {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const pieces = Array.from(scores.tokens, (_, i) =>
    decoder.decode(bytes.subarray(offsets[i], offsets[i + 1]), {
      stream: i + 1 < scores.tokens.length,
    }));
  let byte = 0;
  let end = 0;
  const placed = words.map(({ offset, size, ...word }) => {
    const start = end + decoder.decode(bytes.subarray(byte, offset)).length;
    byte = offset + size;
    const text = decoder.decode(bytes.subarray(offset, byte));
    end = start + text.length;
    return { text, start, end, ...word };
  });
  return { ...scores, pieces, text: pieces.join(""), words: placed };
}

/** Resolves after the tasks that are waiting. A browser would delay a timer by 4 ms or more. */
function giveWay() {
  const immediately = Reflect.get(globalThis, "setImmediate");
  return new Promise((resolve) => {
    if (immediately) return void immediately(resolve);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(undefined);
  });
}

/**
 * @template Fields
 * @param {Fields} fields
 * @param {string} refusal
 */
export function asObject(fields, refusal = 'a request is an object, such as { prompt: "Once" }') {
  if (typeof fields === "object" && fields !== null && !Array.isArray(fields)) return fields;
  throw new Gpt2Error("invalid_input", refusal);
}

/** @param {Record<string, unknown>} callbacks By their fields' names. Each may be left out. */
export function checkCallbacks(callbacks) {
  for (const [name, callback] of Object.entries(callbacks)) {
    if (callback === undefined || typeof callback === "function") continue;
    throw new Gpt2Error("invalid_input", `\`${name}\` must be a function`);
  }
}

/**
 * Throws if it is not a signal, or has aborted. As for `fetch`, null means none.
 * @param {AbortSignal | undefined} signal
 */
export function checkSignal(signal) {
  if (signal === undefined || signal === null) return;
  if (typeof signal.throwIfAborted === "function") return signal.throwIfAborted();
  throw new Gpt2Error("invalid_input", "`signal` must be the `signal` of an AbortController");
}

/** @implements {api.Engine} */
export class Engine {
  /** @type {Binding | undefined} */
  #binding;
  /** @type {Map<number, Running>} */
  #running = new Map();
  /** @type {api.Event[]} Those of submitted requests, for the next `step`. */
  #events = [];
  /** @type {Promise<void> | undefined} */
  #turn;
  /** @type {Promise<unknown>} Settles once each stream and score so far has been submitted. */
  #admission = Promise.resolve();

  /**
   * @param {Binding} binding
   * @param {api.Plan} plan
   * @param {api.Path} path
   * @param {string[]} notices
   */
  constructor(binding, plan, path, notices) {
    this.#binding = binding;
    this.plan = plan;
    this.path = path;
    this.notices = notices;
  }

  get memoryBytes() {
    return this.#binding?.wasmMemory.buffer.byteLength ?? 0;
  }

  get idle() {
    return this.#running.size === 0 && this.#events.length === 0;
  }

  /** @type {api.Engine["stream"]} */
  stream(request) {
    return this.#follow("submit", request);
  }

  /** @type {api.Engine["score"]} */
  async score(request) {
    const fields = typeof request === "string" ? { text: request } : request;
    for await (const { scores } of this.#follow("submitScore", fields)) if (scores) return scores;
    throw new Gpt2Error("cancelled", "the request was cancelled");
  }

  /** @type {api.Engine["submit"]} */
  submit(request) {
    return this.#submit("submit", asObject(request), this.#events);
  }

  /** @type {api.Engine["submitScore"]} */
  submitScore(request) {
    return this.#submit("submitScore", asObject(request), this.#events);
  }

  /** @type {api.Engine["step"]} */
  step(milliseconds) {
    if (typeof milliseconds !== "number" || !(milliseconds >= 0)) {
      throw new Gpt2Error("invalid_input", "give `step` its time in milliseconds, such as 2");
    }
    this.#work(milliseconds);
    return this.#events.splice(0);
  }

  /** @type {api.Engine["cancel"]} */
  cancel(request) {
    if (this.#running.has(request)) this.#binding?.cancel(request);
  }

  /** @type {api.Engine["encode"]} */
  encode(text, options = {}) {
    asObject(options, "the options are an object, such as { specialTokens: false }");
    return unwrap(this.#open().tokenize(text, options));
  }

  /** @type {api.Engine["decode"]} */
  decode(tokens) {
    return unwrap(this.#open().detokenize(tokens));
  }

  close() {
    const binding = this.#binding;
    this.#binding = undefined;
    this.#running.clear();
    this.#events.length = 0;
    binding?.close();
    // Inside a callback, the step that called it still has to join its threads.
    queueMicrotask(() => binding?.PThread.terminateAllThreads());
  }

  #open() {
    if (this.#binding) return this.#binding;
    throw new Gpt2Error("cancelled", "the engine is closed; open another");
  }

  /**
   * @param {"submit" | "submitScore"} call
   * @param {{ samples?: number, logprobs?: number, onLogits?: Function }} request
   * @param {api.Event[]} queue
   */
  #submit(call, { ...request }, queue) {
    const { samples = 1, logprobs, onLogits } = request;
    const submitted = performance.now();
    /** @type {Running} */
    const running = { queue, samples, logprobs: logprobs !== undefined, submitted };
    checkCallbacks({ onLogits });
    if (onLogits) {
      // No exception may pass through the engine.
      request.onLogits = (/** @type {unknown} */ place, /** @type {Float32Array} */ logits) => {
        try {
          onLogits(place, logits);
          return true;
        } catch (error) {
          running.thrown = error;
          return false;
        }
      };
    }
    const id = unwrap(this.#open()[call](request), request);
    this.#running.set(id, running);
    return id;
  }

  /** @param {number} milliseconds */
  #work(milliseconds) {
    for (const { error, scores, ...plain } of unwrap(this.#open().step(milliseconds))) {
      const running = this.#running.get(plain.request);
      if (!running) continue;
      /** @type {api.Event} */
      const event = { ...plain, elapsedMs: performance.now() - running.submitted };
      if (!running.logprobs || event.token === undefined) {
        delete event.logprob;
        delete event.topLogprobs;
      }
      if (scores) event.scores = withText(scores);
      if (error) event.error = new Gpt2Error(error.code, error.message);
      if (event.error && running.thrown) event.error.cause = running.thrown;
      if (event.finish && --running.samples === 0) this.#running.delete(event.request);
      running.queue.push(event);
    }
  }

  /**
   * @param {"submit" | "submitScore"} call
   * @param {(api.Request | api.ScoreRequest) & api.Cancellable} request
   * @returns {AsyncGenerator<api.Event, void, void>}
   */
  async *#follow(call, request) {
    const { signal, ...fields } = asObject(request);
    checkSignal(signal);
    /** @type {api.Event[]} */
    const queue = [];
    let id = NaN;
    let stopWaiting = () => {};
    const abandon = () => {
      stopWaiting();
      this.cancel(id);
      this.#running.delete(id);
    };
    signal?.addEventListener("abort", abandon);
    try {
      await new Promise((resolve, reject) => {
        stopWaiting = () => resolve(undefined);
        this.#whenThereIsRoom(() => {
          if (!signal?.aborted) id = this.#submit(call, fields, queue);
        }).then(resolve, reject);
      });
      for (;;) {
        signal?.throwIfAborted();
        this.#open();
        const event = queue.shift();
        if (event?.error) throw event.error;
        if (event) yield event;
        else if (this.#running.has(id)) await this.#takeTurn();
        else return;
      }
    } finally {
      signal?.removeEventListener("abort", abandon);
      abandon();
    }
  }

  /**
   * Requests beyond the engine's own queue wait here, in order. Only the first keeps trying.
   * @param {() => void} submit
   */
  #whenThereIsRoom(submit) {
    const submitted = this.#admission.then(async () => {
      for (; ; await this.#takeTurn()) {
        try {
          return submit();
        } catch (error) {
          if (!(error instanceof Gpt2Error && error.code === "busy")) throw error;
        }
      }
    });
    this.#admission = submitted.catch(() => {});
    return submitted;
  }

  /** All who wait share one step. */
  #takeTurn() {
    return (this.#turn ??= giveWay().then(() => {
      this.#turn = undefined;
      if (this.#binding) this.#work(turnMilliseconds);
    }));
  }
}
