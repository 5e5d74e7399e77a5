// Emscripten pastes this into each build's own script, where these names hide the global ones.
/* global Module */
/* exported Worker, Atomics */

// libgpt2.js starts the threads' workers, so that it learns when one fails.
var Worker = Module.Worker;

// Emscripten would wait on its memory for ever, and so keep a closed engine from being collected.
// Without `waitAsync`, it posts messages.
var Atomics = Object.create(globalThis.Atomics, { waitAsync: { value: undefined } });
