// Makes a model's file readable without waiting, as the engine's loader needs it, and without
// holding the model twice.
import { Gpt2Error } from "./engine.js";

/** @import * as api from "./libgpt2.d.ts" */

/**
 * @typedef {object} ModelFile
 * @property {string} name
 * @property {number} size
 * @property {(offset: number, into: Uint8Array) => void} read
 * @property {() => void} close
 */

/**
 * Gets the start of a file whose rest is still to come, and throws to end the download.
 * @typedef {(start: { name: string, size: number, read: Function }) => void} Check
 */

export const isNode = typeof Reflect.get(globalThis, "process")?.versions?.node === "string";

/** @param {string} name A module of Node's. Computed, so that a bundler leaves it alone. */
export const fromNode = (name) => import(`node:${name}`);

/** Larger than the header and vocabulary of most models. */
const partBytes = 4 << 20;
const signature = /^\{"__metadata__":\{"format":"libgpt2","format_version":"(\d+)"/;
const signatureEnd = 128;

/**
 * @param {string} name
 * @param {Uint8Array} start
 */
function formatVersion(name, start) {
  const found = signature.exec(String.fromCharCode(...start.subarray(8, signatureEnd)));
  if (found) return Number(found[1]);
  throw new Gpt2Error("bad_model", `${name} is not a converted model; make one with ` +
    "`gpt2-convert --model FOLDER --output FILE`");
}

/**
 * @param {string} name
 * @param {unknown} cause
 */
function cannotRead(name, cause) {
  const reason = cause instanceof Error ? cause.message : cause;
  return new Gpt2Error("bad_model", `cannot read ${name}: ${reason}; check it, and try again`);
}

/** A file in parts. As the loader passes each, its memory goes back to the system. */
class Parts {
  size = 0;
  /** @type {(Uint8Array<ArrayBuffer> | undefined)[]} */
  #parts = [];
  #released = 0;

  /** @param {string} name */
  constructor(name) {
    this.name = name;
  }

  /** @param {Uint8Array} bytes */
  append(bytes) {
    while (bytes.length > 0) {
      const used = this.size % partBytes;
      if (used === 0) {
        this.#parts.push(new Uint8Array(new ArrayBuffer(partBytes, { maxByteLength: partBytes })));
      }
      const taken = bytes.subarray(0, partBytes - used);
      this.#parts.at(-1)?.set(taken, used);
      this.size += taken.length;
      bytes = bytes.subarray(taken.length);
    }
  }

  /**
   * False unless all those bytes are here.
   * @param {number} offset
   * @param {Uint8Array} into
   */
  copy(offset, into) {
    if (offset + into.length > this.size) return false;
    for (let done = 0; done < into.length; ) {
      const part = this.#parts[Math.floor((offset + done) / partBytes)];
      if (!part) return false;
      const start = (offset + done) % partBytes;
      const taken = part.subarray(start, start + into.length - done);
      into.set(taken, done);
      done += taken.length;
    }
    return true;
  }

  /** @param {number} end */
  releaseBefore(end) {
    for (; this.#released < Math.min(this.#parts.length, Math.floor(end / partBytes)); ) {
      // Shrinking frees it at once. In an older browser, it waits for the garbage collector.
      this.#parts[this.#released]?.buffer.resize?.(0);
      this.#parts[this.#released++] = undefined;
    }
  }

  version() {
    const start = new Uint8Array(Math.min(this.size, signatureEnd));
    this.copy(0, start);
    return formatVersion(this.name, start);
  }

  /** @returns {ModelFile} */
  asFile() {
    // The loader reads each byte once, from front to back, unless the file is of format 1.
    const inOrder = this.version() > 1;
    const read = (/** @type {number} */ offset, /** @type {Uint8Array} */ into) => {
      // It turns back only to tell a damaged weight from one that is out of range.
      if (!this.copy(offset, into)) {
        throw new Gpt2Error("bad_model", `${this.name} is damaged; copy or convert it again`);
      }
      if (inOrder) this.releaseBefore(offset);
    };
    return { name: this.name, size: this.size, read, close: () => this.releaseBefore(Infinity) };
  }
}

/**
 * @param {{ name: string, size: number, stream: ReadableStream<Uint8Array> }} from Its size is NaN
 *   where unknown, and may be that of a compressed download.
 * @param {api.Options} options
 * @param {Check} check
 */
async function readStream({ name, size, stream }, { signal, onProgress }, check) {
  const parts = new Parts(name);
  const reader = stream.getReader();
  const stop = () => void reader.cancel().catch(() => {});
  signal?.addEventListener("abort", stop);
  try {
    for (let checked = false; ; ) {
      signal?.throwIfAborted();
      const { value } = await reader.read().catch((cause) => {
        signal?.throwIfAborted();
        throw cannotRead(name, cause);
      });
      signal?.throwIfAborted();
      if (!value) return parts.asFile();
      parts.append(value);
      if (!checked && parts.size >= partBytes) {
        checked = true;
        parts.version();
        if (size >= parts.size) check({ name, size, read: parts.copy.bind(parts) });
      }
      onProgress?.({ stage: "read", done: Math.min(1, parts.size / size), bytes: parts.size });
    }
  } catch (error) {
    stop();
    parts.releaseBefore(Infinity);
    throw error instanceof RangeError
      ? new Gpt2Error("out_of_memory", `${name} does not fit the memory; try a smaller model`)
      : error;
  } finally {
    signal?.removeEventListener("abort", stop);
  }
}

/**
 * @param {Uint8Array} bytes
 * @returns {ModelFile}
 */
function readBytes(bytes) {
  const name = "the model's file";
  formatVersion(name, bytes);
  return {
    name,
    size: bytes.length,
    read: (offset, into) => into.set(bytes.subarray(offset, offset + into.length)),
    close: () => {},
  };
}

/**
 * @param {string | URL} location
 * @returns {Promise<ModelFile>}
 */
async function readDisk(location) {
  const [fs, url] = await Promise.all([fromNode("fs"), fromNode("url")]);
  const name = /^file:/.test(String(location)) ? url.fileURLToPath(location) : String(location);
  /** @type {number | undefined} */
  let handle;
  const close = () => handle === undefined || fs.closeSync(handle);
  const read = (/** @type {number} */ offset, /** @type {Uint8Array} */ into) => {
    if (fs.readSync(handle, into, 0, into.length, offset) === into.length) return;
    throw cannotRead(name, "it has shrunk");
  };
  try {
    handle = fs.openSync(name);
    const { size } = fs.fstatSync(handle);
    const start = new Uint8Array(Math.min(size, signatureEnd));
    read(0, start);
    formatVersion(name, start);
    return { name, size, read, close };
  } catch (error) {
    close();
    throw error instanceof Gpt2Error ? error : cannotRead(name, error);
  }
}

/**
 * @param {api.Source} source
 * @param {api.Options} options
 * @param {Check} check
 * @returns {Promise<ModelFile>}
 */
export async function readModel(source, options, check) {
  if (ArrayBuffer.isView(source)) {
    return readBytes(new Uint8Array(source.buffer, source.byteOffset, source.byteLength));
  }
  if (source instanceof ArrayBuffer) return readBytes(new Uint8Array(source));
  if (source instanceof Blob) {
    const name = Reflect.get(source, "name") || "the model's file";
    return readStream({ name, size: source.size, stream: source.stream() }, options, check);
  }
  if (typeof source === "string" || source instanceof URL) {
    const location = source;
    if (isNode && !/^(https?|blob|data):/i.test(String(location))) return readDisk(location);
    source = await fetch(location, { signal: options.signal }).catch((cause) => {
      options.signal?.throwIfAborted();
      throw cannotRead(String(location), cause);
    });
  }
  if (!(source instanceof Response)) {
    throw new Gpt2Error("invalid_input", "give `open` a URL, a Response, a File or bytes");
  }
  const name = source.url || "the model's file";
  if (!source.ok || !source.body || source.bodyUsed) {
    if (!source.bodyUsed) await source.body?.cancel();
    throw cannotRead(name, source.ok ? "its body is gone" : `the status is ${source.status}`);
  }
  const encoded = source.headers.has("content-encoding");
  const size = encoded ? NaN : Number(source.headers.get("content-length") ?? NaN);
  return readStream({ name, size, stream: source.body }, options, check);
}
