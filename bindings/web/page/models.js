// Gets a model from the host, the browser's storage or the visitor, and starts an engine on it.
import { WorkerEngine } from "./worker_engine.js";
import { shadeWith } from "./shading.js";
import { forgetModel, keepModel, readModel } from "./storage.js";
import { suggestionCount, suggestWith } from "./suggestions.js";
import {
  element, hideProblem, mebibytes, show, showLoading, showNotices, showProblem,
} from "./view.js";

/** @typedef {import("./storage.js").Model} Model */
/** @typedef {{name: string, bytes: number, parts: string[]}} Manifest What model.json holds. */

/** @type {WorkerEngine | undefined} */
let current;
let loading = new AbortController();

/**
 * @param {string} path
 * @param {RequestInit} options
 */
async function get(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error(`${path} could not be fetched; check the connection`);
  });
  if (!response.ok) throw new Error(`the host answered ${response.status} for ${path}`);
  return response;
}

/**
 * @param {Manifest} manifest
 * @param {AbortSignal} signal
 */
async function download({ name, bytes, parts }, signal) {
  let arrived = 0;
  const blobs = [];
  for (const part of parts) {
    // The page keeps the model itself, so the browser's cache need not.
    const { body } = await get(part, { signal, cache: "no-store" });
    const counter = new TransformStream({
      transform(chunk, output) {
        arrived += chunk.length;
        const share = `${mebibytes(arrived)} of ${mebibytes(bytes)}`;
        showLoading(`Downloading ${name}: ${share}`, arrived / bytes);
        output.enqueue(chunk);
      },
    });
    blobs.push(await new Response(body?.pipeThrough(counter)).blob());
  }
  if (arrived === bytes) return new Blob(blobs);
  throw new Error(`the host sent ${arrived} bytes, and model.json says ${bytes}`);
}

/**
 * The kept copy, unless the host has another version.
 * @param {AbortSignal} signal
 * @returns {Promise<Model>}
 */
async function fetchPageModel(signal) {
  /** @type {Manifest} */
  const manifest = await (await get("model.json", { signal, cache: "no-cache" })).json();
  const version = JSON.stringify(manifest);
  const kept = await readModel("page");
  if (kept?.version === version) return kept;
  const model = { name: manifest.name, version, file: await download(manifest, signal) };
  await keepModel("page", model);
  // The kept copy is on disk, which lets the download's memory go.
  return (await readModel("page")) ?? model;
}

/**
 * The engine that is in use stays until the new one has opened, so a bad file costs nothing.
 * @param {Model} model
 * @param {AbortSignal} signal
 */
async function start({ name, file }, signal) {
  const engine = new WorkerEngine();
  showLoading(`Loading ${name}`);
  const { plan, notices, memoryBytes } = await engine
    .run("open", { file, batchSize: suggestionCount }, signal, ({ stage, done }) =>
      showLoading(`${stage === "read" ? "Reading" : "Loading"} ${name}`, done),
    )
    .catch((error) => {
      engine.close();
      throw error;
    });
  current?.close();
  current = engine;
  show("model", `${name}, ${plan.precision}`);
  show("speed", "–");
  show("latency", "–");
  show("memory", mebibytes(memoryBytes));
  show("threads", String(plan.threads));
  showNotices("engine", notices);
  suggestWith(engine);
  shadeWith(engine);
}

/**
 * Runs one load at a time. A new one ends the last.
 * @param {string} failure
 * @param {(signal: AbortSignal) => Promise<void>} work
 * @param {() => void} [retry]
 */
async function load(failure, work, retry) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  hideProblem();
  showLoading("Looking for the model");
  try {
    await work(signal);
  } catch (error) {
    if (!signal.aborted) showProblem(failure, error, retry);
  }
  if (!signal.aborted) element("loading").hidden = true;
}

/** @returns {Promise<void>} */
export function usePageModel() {
  let fetched = false;
  /** @param {AbortSignal} signal */
  async function work(signal) {
    const model = await fetchPageModel(signal);
    fetched = true;
    await start(model, signal);
    await forgetModel("own");
    showNotices("own", []);
    element("back").hidden = true;
  }
  async function retry() {
    // It did not open, so the kept copy may be damaged.
    if (fetched) await forgetModel("page");
    await usePageModel();
  }
  return load("The page’s model did not load.", work, retry);
}

/** @param {File} file */
export function useOwnModel(file) {
  const model = { name: file.name.replace(/\.safetensors$/, ""), file };
  /** @param {AbortSignal} signal */
  async function work(signal) {
    await start(model, signal);
    element("back").hidden = false;
    await keepModel("own", model);
  }
  // This ends the first load, so there must be a way back if the file is bad.
  if (!current) element("back").hidden = false;
  return load(`${file.name} did not open.`, work);
}

/** @returns {Promise<void>} */
export async function useLastModel() {
  const own = await readModel("own");
  if (!own) return usePageModel();
  element("back").hidden = false;
  return load(`${own.name} did not load.`, (signal) => start(own, signal), useLastModel);
}
