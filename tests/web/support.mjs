// What the web module's tests share. `./run test --full web` builds what they need.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

import { Gpt2Error, open } from "../../build/web/libgpt2.js";

export { open };

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const moduleUrl = new URL("../../build/web/libgpt2.js", import.meta.url).href;
export const MiB = 1 << 20;

export const scratch = mkdtempSync(join(tmpdir(), "gpt2-web-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

/** Runs one of the native programs, and returns its output. */
export function native(program, args, options = {}) {
  const settings = { encoding: "utf8", stdio: "pipe", ...options };
  return execFileSync(join(root, "build/bin", program), args.map(String), settings);
}

export const jsonLines = (text) => text.trim().split("\n").map((line) => JSON.parse(line));

let made = 0;

export function convert(folder, precision = "int8") {
  const file = join(scratch, `${made++}-${precision}.safetensors`);
  native("convert", ["--model", folder, "--precision", precision, "--output", file]);
  return file;
}

/** A folder with random weights. */
export function makeModel(...flags) {
  const folder = join(scratch, `model-${made++}`);
  native("make_model", [folder, ...flags]);
  return folder;
}

/** GPT-2 124M's folder, if it is there. */
export const realModel = [process.env.GPT2_TEST_MODELS ?? join(root, "models")]
  .map((models) => join(models, "openai-community/gpt2"))
  .find(existsSync);

/** Opens an engine, which is closed when the test ends. */
export async function openFor(test, source, options = {}) {
  const engine = await open(source, { threads: 1, ...options });
  test.after(() => engine.close());
  return engine;
}

export async function collect(events) {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

export const textOf = (events) => events.map((event) => event.text).join("");
export const tokensOf = (events) => events.flatMap((event) => event.token ?? []);

/** For `assert.throws` and `assert.rejects`. */
export const refusal = (code, message) => (error) => {
  assert.ok(error instanceof Gpt2Error, error);
  assert.match(error.message, message);
  assert.equal(error.code, code);
  return true;
};

/** Runs a module's source in a new Node, and returns the JSON that it prints. */
export function inNewNode(source, ...flags) {
  const script = `import { open } from "${moduleUrl}";\n${source}`;
  const args = [...flags, "--input-type=module", "--eval", script];
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
  return JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8", env }));
}
