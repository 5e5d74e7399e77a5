// Opens an engine: chooses the build and the threads that this machine can run, gets the model's
// file, and loads it. libgpt2.d.ts describes the API.
import { Engine, Gpt2Error, asObject, checkCallbacks, checkSignal, unwrap } from "./engine.js";
import { fromNode, isNode, readModel } from "./model_file.js";

export { Gpt2Error };

/** @import * as api from "./libgpt2.d.ts" */
/** @import { Binding } from "./engine.js" */

const mostDefaultThreads = 8;
const mostThreads = 256;
/** Some of Node's own flags would keep a worker from starting. A worker needs almost no heap. */
const nodeWorkerOptions = { execArgv: [], resourceLimits: { maxYoungGenerationSizeMb: 1 } };

/** @param {string} name */
const beside = (name) => new URL(name, import.meta.url);

/**
 * Whether this machine runs a set of relaxed primitives, and gets the exact results from them.
 * @param {string} weights
 */
async function isExact(weights) {
  const url = beside(`probe_${weights}.wasm`);
  const bytes = isNode ? await (await fromNode("fs/promises")).readFile(url) : await download(url);
  if (!WebAssembly.validate(bytes)) return false;
  const { instance } = await WebAssembly.instantiate(/** @type {ArrayBuffer} */ (bytes));
  return /** @type {() => number} */ (instance.exports.isExact)() === 1;
}

/** @param {URL} url */
async function download(url) {
  const response = await fetch(url).catch(() => undefined);
  if (response?.ok) return response.arrayBuffer();
  throw new Gpt2Error("internal", `cannot fetch ${url}; serve all the files of the web build`);
}

/**
 * @param {api.Path | undefined} wanted
 * @param {(message: string) => void} notice
 * @returns {Promise<{ path: api.Path, build: string }>}
 */
async function choosePath(wanted, notice) {
  if (wanted === "simd") return { path: "simd", build: "simd" };
  if (wanted !== undefined && wanted !== "relaxed-simd") {
    throw new Gpt2Error("invalid_input", "`path` must be relaxed-simd or simd");
  }
  for (const weights of ["unsigned", "signed"]) {
    if (await isExact(weights)) return { path: "relaxed-simd", build: `relaxed_${weights}` };
  }
  const cause = "relaxed SIMD is missing here, or does not give exact results";
  if (wanted) throw new Gpt2Error("device", `${cause}; leave out \`path\``);
  notice(`${cause}, so the slower path simd serves; the text is the same`);
  return { path: "simd", build: "simd" };
}

/**
 * @param {number | undefined} wanted
 * @param {(message: string) => void} notice
 */
async function chooseThreads(wanted = 0, notice) {
  if (!Number.isInteger(wanted) || wanted < 0 || wanted > mostThreads) {
    throw new Gpt2Error("invalid_input", `\`threads\` must be from 0 to ${mostThreads}`);
  }
  if (globalThis.crossOriginIsolated === false && wanted !== 1) {
    const cause =
      "threads need a page that is served with Cross-Origin-Opener-Policy: same-origin and " +
      "Cross-Origin-Embedder-Policy: require-corp";
    if (wanted > 1) throw new Gpt2Error("device", `${cause}; leave out \`threads\``);
    notice(`one thread serves, as ${cause}`);
    return 1;
  }
  if (wanted > 0) return wanted;
  const logical = isNode
    ? (await fromNode("os")).availableParallelism()
    : navigator.hardwareConcurrency;
  // The others are a core's second thread, or slow cores. Neither adds much.
  return Math.min(logical, Math.max(2, logical >> 1), mostDefaultThreads);
}

/**
 * @param {string} build
 * @param {number} threads
 * @returns {Promise<Binding>}
 */
async function instantiate(build, threads) {
  const encoder = new TextEncoder();
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const Thread = isNode ? (await fromNode("worker_threads")).Worker : globalThis.Worker;
  /** @type {Worker[]} */
  const workers = [];
  try {
    const { default: create } = await import(beside(`${build}.js`).href);
    return await new Promise((resolve, reject) => create({
      workers: threads - 1,
      Worker: function (/** @type {URL} */ script, /** @type {object} */ options) {
        const worker = new Thread(script, { ...options, ...nodeWorkerOptions });
        worker.addEventListener?.("error", () => reject("a worker did not start"));
        workers.push(worker);
        return worker;
      },
      encode: (/** @type {string} */ text) => encoder.encode(text),
      decode: (/** @type {Uint8Array} */ bytes) => decoder.decode(bytes),
      printErr: () => {},
    }).then(resolve, reject));
  } catch (cause) {
    for (const worker of workers) worker.terminate();
    const message = `cannot start ${beside(`${build}.wasm`)} (${cause})`;
    if (cause instanceof RangeError) throw new Gpt2Error("out_of_memory", message);
    throw new Gpt2Error("device", `${message}; serve all the files of the web build from ` +
      "the page's own origin, to a browser that has WebAssembly's SIMD");
  }
}

/** @type {typeof api.open} */
export async function open(source, options = {}) {
  asObject(options, "the options are an object, such as { threads: 1 }");
  const { path: wantedPath, signal, onProgress, onLog, ...settings } = options;
  checkCallbacks({ onProgress, onLog });
  checkSignal(signal);
  /** @type {string[]} */
  const notices = [];
  const notice = (/** @type {string} */ message) => {
    notices.push(message);
    onLog?.("info", message);
  };
  const threads = await chooseThreads(settings.threads, notice);
  const { path, build } = await choosePath(wantedPath, notice);
  const binding = await instantiate(build, threads);

  // No exception may pass through the engine, so the first one waits here.
  /** @type {unknown[]} */
  const thrown = [];
  const guarded = (/** @type {() => void} */ call) => {
    try {
      call();
    } catch (error) {
      thrown.push(error);
    }
    return thrown.length === 0;
  };
  let opening = true;
  let bytes = 0;
  const native = {
    ...settings,
    threads,
    onLog: (/** @type {"debug" | "info" | "warning"} */ level, /** @type {string} */ message) => {
      if (opening && level !== "debug") notices.push(message);
      guarded(() => onLog?.(level, message));
      if (!opening) thrown.length = 0;
    },
    onProgress: (/** @type {number} */ done) => guarded(() => {
      onProgress?.({ stage: "load", done, bytes });
      signal?.throwIfAborted();
    }),
  };

  /** @type {import("./model_file.js").Check} */
  const check = (start) => {
    const answer = binding.check(start, native);
    // An error in the file may only mean that too little of it has arrived.
    if (answer.error?.code !== "bad_model") unwrap(answer, settings);
  };

  try {
    // With a file of which nothing has arrived, this refuses a wrong option before the download.
    check({ name: "model.safetensors", size: 1, read: () => false });
    const file = await readModel(source, { signal, onProgress }, check);
    bytes = file.size;
    const read = (/** @type {number} */ offset, /** @type {Uint8Array} */ into) =>
      guarded(() => file.read(offset, into));
    const answer = binding.open({ name: file.name, size: file.size, read }, native);
    file.close();
    if (thrown.length > 0) throw thrown[0];
    opening = false;
    return new Engine(binding, unwrap(answer, settings), path, notices);
  } catch (error) {
    binding.close();
    binding.PThread.terminateAllThreads();
    throw error;
  }
}
