// The page's end of worker.js. Each model gets its own worker, since ending that frees its memory.

/**
 * What the worker does, with each task's input, its updates along the way, and its result.
 * @typedef {object} Tasks
 * @property {{
 *   input: {file: Blob, batchSize: number},
 *   update: import("../libgpt2.js").Progress,
 *   result: {plan: import("../libgpt2.js").Plan, notices: readonly string[], memoryBytes: number},
 * }} open
 * @property {{
 *   input: {prompt: string, samples: number},
 *   update: string[],
 *   result: {texts: string[], firstMs: number, tokensPerSecond: number, memoryBytes: number},
 * }} suggest
 * @property {{
 *   input: {context: string, text: string},
 *   update: never,
 *   result: import("../libgpt2.js").Word[],
 * }} score
 */
/**
 * Without a task, an order cancels the one with that id.
 * @typedef {{id: number, task?: keyof Tasks, input: Tasks[keyof Tasks]["input"]}} Order
 */
/** @typedef {{update?: unknown, result?: unknown, error?: string}} Reply */

export class WorkerEngine {
  #worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  /** @type {Map<number, (reply: Reply) => void>} */
  #listeners = new Map();
  #lastId = 0;

  constructor() {
    this.#worker.onmessage = ({ data }) => this.#listeners.get(data.id)?.(data);
    this.#worker.onerror = ({ message }) => {
      const error = message || "the engine's scripts did not load; check the connection";
      for (const listener of this.#listeners.values()) listener({ error });
    };
  }

  /**
   * When the signal aborts, the promise is rejected at once, and no more updates come.
   * @template {keyof Tasks} Name
   * @param {Name} task
   * @param {Tasks[Name]["input"]} input
   * @param {AbortSignal} signal
   * @param {(update: Tasks[Name]["update"]) => void} [onUpdate]
   * @returns {Promise<Tasks[Name]["result"]>}
   */
  async run(task, input, signal, onUpdate) {
    signal.throwIfAborted();
    const id = ++this.#lastId;
    let cancel = () => {};
    try {
      return await new Promise((resolve, reject) => {
        cancel = () => {
          this.#worker.postMessage({ id });
          reject(signal.reason);
        };
        signal.addEventListener("abort", cancel);
        this.#listeners.set(id, ({ update, result, error }) => {
          if (error !== undefined) reject(new Error(error));
          else if (result) resolve(/** @type {Tasks[Name]["result"]} */ (result));
          else onUpdate?.(/** @type {Tasks[Name]["update"]} */ (update));
        });
        this.#worker.postMessage({ id, task, input });
      });
    } finally {
      signal.removeEventListener("abort", cancel);
      this.#listeners.delete(id);
    }
  }

  close() {
    this.#worker.terminate();
  }
}
