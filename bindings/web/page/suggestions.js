// Ways to go on from the caret: three buttons, and the chosen one in grey after the text.
import { draft, element, mebibytes, show, showProblem } from "./view.js";

const openers = ["The lighthouse keeper", "Dear committee,", "To make good bread,"];
export const suggestionCount = openers.length;

/** @type {import("./worker_engine.js").WorkerEngine | undefined} */
let engine;
/** @type {AbortController | undefined} The request that is under way. */
let request;
/** @type {string | undefined} The text before the caret, if the caret is at the end of a line. */
let prompt;
/** @type {string[]} */
let offered = [];
let chosen = 0;
/** Whether Tab takes a suggestion. Someone who only tabs through the page is never held. */
let armed = true;

const buttons = openers.map((_, index) => {
  const button = document.createElement("button");
  // The text area keeps the focus, and a phone keeps its keyboard.
  button.onmousedown = (event) => event.preventDefault();
  button.onclick = () => insert(labels()[index] ?? "");
  element("suggestions").append(button);
  return button;
});

const labels = () => (draft.value === "" ? openers : offered);
const caretIsAtEnd = () => draft.selectionStart === draft.value.length;

/** What the tray says in place of suggestions. */
function remark() {
  if (labels().length > 0) return "";
  if (!engine) return "Suggestions need a model.";
  if (request) return "Reading your text…";
  return prompt === undefined ? "Suggestions come at the end of a line." : "No suggestion here.";
}

function draw() {
  const current = armed ? offered[chosen] : undefined;
  // A suggestion that starts without a space joins the last word, so its button shows that too.
  const stem = /\S{0,20}$/u.exec(prompt?.slice(-48) ?? "")?.[0] ?? "";
  buttons.forEach((button, index) => {
    const text = labels()[index] ?? "";
    button.hidden = text === "";
    button.textContent = /^\S/.test(text) ? stem + text : text;
    button.classList.toggle("chosen", current !== undefined && index === chosen);
  });
  // Anywhere but at the end, it would run into the text that follows.
  show("ghost", (caretIsAtEnd() && current) || "");
  show("remark", remark());
  element("remark").classList.toggle("waiting", request !== undefined);
  element("suggestions").setAttribute("aria-busy", String(request !== undefined));
}

function announce() {
  const label = armed && offered.length > 0 ? buttons[chosen]?.textContent : "";
  show("announcement", label ? `Suggestion: ${label}` : "");
}

/** @param {string[]} texts */
function offer(texts) {
  offered = texts.filter((text) => text.trim() !== "");
  if (chosen >= offered.length) chosen = 0;
  draw();
}

/**
 * @param {import("./worker_engine.js").WorkerEngine} from
 * @param {string} text
 * @param {string} kept What is left of a suggestion that the writer is typing out.
 */
async function ask(from, text, kept) {
  const { signal } = (request = new AbortController());
  offer([kept]);
  try {
    const input = { prompt: text, samples: suggestionCount };
    const result = await from.run("suggest", input, signal, ([first = "", ...others]) =>
      offer([kept.startsWith(first) ? kept : first, ...others]),
    );
    request = undefined;
    offer(result.texts);
    announce();
    const speed = Math.round(result.tokensPerSecond);
    if (speed > 0 && speed < Infinity) show("speed", `${speed} tokens/s`);
    show("latency", `${Math.round(result.firstMs)} ms`);
    show("memory", mebibytes(result.memoryBytes));
  } catch (error) {
    if (signal.aborted) return;
    request = undefined;
    offer([]);
    showProblem("The model could not go on from this text.", error);
  }
}

/** Follows a change of the text or the caret. */
export function updateSuggestions() {
  const { value, selectionStart, selectionEnd } = draft;
  const endsLine = selectionStart === selectionEnd && (value[selectionEnd] ?? "\n") === "\n";
  const next = endsLine ? value.slice(0, selectionEnd) : undefined;
  if (next === prompt) return draw();

  const promised = (prompt ?? "") + (offered[chosen] ?? "");
  const typesItOut = next?.startsWith(prompt ?? "") && promised.startsWith(next);
  request?.abort();
  request = undefined;
  prompt = next;
  chosen = 0;
  if (engine && next?.trim()) void ask(engine, next, typesItOut ? promised.slice(next.length) : "");
  else offer([]);
}

/** @param {import("./worker_engine.js").WorkerEngine} opened */
export function suggestWith(opened) {
  engine = opened;
  prompt = undefined;
  offered = [];
  updateSuggestions();
}

/** @param {string} text */
function insert(text) {
  draft.focus();
  // This is the only way to insert text that Undo can take back.
  document.execCommand("insertText", false, text);
}

/** @param {boolean} value */
function arm(value) {
  armed = value;
  draw();
}

draft.addEventListener("input", () => (armed = true));
draft.addEventListener("click", () => arm(true));
// When only the window loses the focus, the text area stays its active element.
draft.addEventListener("blur", () => arm(armed && document.activeElement === draft));
document.addEventListener("selectionchange", updateSuggestions);

draft.addEventListener("keydown", (event) => {
  if (event.isComposing || event.shiftKey || event.ctrlKey || event.altKey || event.metaKey) return;
  if (event.key === "Escape") return arm(false);
  // The caret may have moved since the last `selectionchange`.
  updateSuggestions();
  if (!armed) return;

  const current = offered[chosen];
  // While a suggestion is on its way, Tab waits for it, and does not leave.
  if (event.key === "Tab" && (current || request)) {
    if (current) insert(current);
  } else if (event.key === "ArrowRight" && current && caretIsAtEnd()) {
    insert(/^\s*\S+/.exec(current)?.[0] ?? current);
  } else if (event.key === "ArrowDown" && current && caretIsAtEnd()) {
    chosen = (chosen + 1) % offered.length;
    draw();
    announce();
  } else {
    return;
  }
  event.preventDefault();
});
