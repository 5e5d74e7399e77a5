// What outlives a reload. A browser may refuse to keep things, and the page then says so.
import { showNotices } from "./view.js";

/** Copies of the page in several folders of one host each keep their own. */
const scope = `libgpt2 ${new URL("..", import.meta.url).pathname}`;

/** @typedef {"draft" | "shade"} Setting */

/** @param {Setting} name */
export function readSetting(name) {
  try {
    return localStorage.getItem(`${scope} ${name}`) ?? "";
  } catch {
    return "";
  }
}

/**
 * @param {Setting} name
 * @param {string} value
 */
export function keepSetting(name, value) {
  try {
    localStorage.setItem(`${scope} ${name}`, value);
    showNotices(name, []);
  } catch {
    if (name !== "draft") return;
    showNotices(name, ["This browser is not keeping your draft, so copy it before you leave."]);
  }
}

/**
 * @param {Setting} name
 * @param {(value: string) => void} listener Hears of the changes that other tabs make.
 */
export function watchSetting(name, listener) {
  addEventListener("storage", ({ key, newValue }) => {
    if (key === `${scope} ${name}` && newValue !== null) listener(newValue);
  });
}

/**
 * @template Result
 * @param {IDBTransactionMode} mode
 * @param {(store: IDBObjectStore) => IDBRequest<Result>} work
 * @returns {Promise<Result>}
 */
async function withModels(mode, work) {
  /** @type {IDBDatabase} */
  const database = await new Promise((resolve, reject) => {
    const opening = indexedDB.open(scope);
    opening.onupgradeneeded = () => opening.result.createObjectStore("models");
    opening.onsuccess = () => resolve(opening.result);
    opening.onerror = () => reject(opening.error);
  });
  return new Promise((resolve, reject) => {
    const transaction = database.transaction("models", mode);
    const request = work(transaction.objectStore("models"));
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
    database.close();
  });
}

/** @typedef {{name: string, file: Blob, version?: string}} Model */
/** @typedef {"page" | "own"} Slot The model that comes with the page, and the visitor's. */

/**
 * @param {Slot} slot
 * @returns {Promise<Model | undefined>}
 */
export const readModel = (slot) =>
  withModels("readonly", (store) => store.get(slot)).catch(() => undefined);

/** @type {Map<Slot, symbol>} Copying takes seconds, in which the visitor may choose again. */
const latest = new Map();

/** @param {Slot} slot */
export function forgetModel(slot) {
  latest.delete(slot);
  return withModels("readwrite", (store) => store.delete(slot)).catch(() => undefined);
}

/**
 * @param {Slot} slot
 * @param {Model} model
 */
export async function keepModel(slot, model) {
  const choice = Symbol();
  latest.set(slot, choice);
  try {
    // Of a visitor's file, a browser may keep only the path, which fails once the file changes.
    const { file } = model;
    const copy = file instanceof File ? await new Response(file.stream()).blob() : file;
    if (latest.get(slot) !== choice) return;
    await withModels("readwrite", (store) => store.put({ ...model, file: copy }, slot));
    showNotices(slot, []);
  } catch {
    if (latest.get(slot) !== choice) return;
    // An older model must not come back in its place.
    await forgetModel(slot);
    showNotices(slot, [`This browser is not keeping ${model.name}, so a reload will lose it.`]);
  }
}
