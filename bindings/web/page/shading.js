// The copy of the text behind the text area, where each word is shaded by its surprisal.
import { create, draft, element, show, showProblem } from "./view.js";

/** A word of so many bits, one chance in a million, gets the full colour. */
const fullBits = 20;
/** A long text is shaded in pieces of at least so many characters, so that it shows progress. */
const pieceLength = 300;
const pauseMs = 200;

/** @type {HTMLInputElement} */
export const shadeSwitch = element("shade");

/** @type {import("./worker_engine.js").WorkerEngine | undefined} */
let engine;
let request = new AbortController();
let text = "";
/** @type {{start: number, end: number, bits: number}[]} The words of `text` up to `scoredEnd`. */
let words = [];
let scoredEnd = 0;

function draw() {
  const copy = document.createDocumentFragment();
  let copied = 0;
  for (const { start, end, bits } of shadeSwitch.checked ? words : []) {
    const span = create("span", text.slice(start, end));
    // Squared, so that ordinary words stay pale.
    span.style.setProperty("--surprise", String(Math.min(bits / fullBits, 1) ** 2));
    if (end === text.length && /\p{L}$/u.test(text.slice(start))) span.className = "unfinished";
    copy.append(text.slice(copied, start), span);
    copied = end;
  }
  copy.append(text.slice(copied));
  element("copy").replaceChildren(copy);
  element("legend").hidden = !shadeSwitch.checked;
  drawReading();
}

/** Gives the figure for the word at the caret, which colour alone does not tell everyone. */
function drawReading() {
  const caret = draft.selectionStart;
  const word = words.find(({ start, end }) => start <= caret && caret <= end);
  const reading = word && `“${text.slice(word.start, word.end)}”: ${word.bits.toFixed(1)} bits`;
  show("reading", reading ?? "Put the caret in a word for its surprisal in bits.");
}

/**
 * The first index from `from` on where the pattern matches, or the text's end.
 * @param {RegExp} pattern
 * @param {number} from
 */
function find(pattern, from) {
  const found = text.slice(from).search(pattern);
  return found < 0 ? text.length : from + found;
}

/**
 * @param {import("./worker_engine.js").WorkerEngine} by
 * @param {AbortSignal} signal
 */
async function scoreTheRest(by, signal) {
  await new Promise((resolve) => setTimeout(resolve, pauseMs));
  try {
    while (find(/\S/, scoredEnd) < text.length) {
      const pieceEnd = Math.min(find(/\S\s/, scoredEnd + pieceLength) + 1, text.length);
      const input = { context: text.slice(0, scoredEnd), text: text.slice(scoredEnd, pieceEnd) };
      // Words are placed by their lengths, since a tokenizer may change case and spacing.
      let end = scoredEnd;
      for (const word of await by.run("score", input, signal)) {
        const start = Math.min(find(/\P{White_Space}/u, end), pieceEnd);
        end = Math.min(start + word.text.length, pieceEnd);
        if (!Number.isNaN(word.surprisalBits)) words.push({ start, end, bits: word.surprisalBits });
      }
      scoredEnd = pieceEnd;
      draw();
    }
  } catch (error) {
    if (!signal.aborted) showProblem("The model could not score this text.", error);
  }
}

/** Follows a change of the text or the switch. Words before the change keep their scores. */
export function updateShading() {
  request.abort();
  request = new AbortController();
  const { value } = draft;
  if (value !== text) {
    let same = 0;
    while (same < scoredEnd && value[same] === text[same]) same += 1;
    text = value;
    // Scoring goes on from the end of a word, where the tokens before and after are independent.
    while (same > 0 && !/^\S\s$/.test(text.slice(same - 1, same + 1))) same -= 1;
    scoredEnd = same;
    words = words.filter((word) => word.end <= scoredEnd);
  }
  draw();
  if (engine && shadeSwitch.checked) void scoreTheRest(engine, request.signal);
}

/** @param {import("./worker_engine.js").WorkerEngine} opened */
export function shadeWith(opened) {
  engine = opened;
  words = [];
  scoredEnd = 0;
  updateShading();
}

document.addEventListener("selectionchange", drawReading);
