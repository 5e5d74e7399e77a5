// The page's elements, and the ways in which it reports. All text goes in through `textContent`.

/**
 * @template {HTMLElement} [Kind=HTMLElement]
 * @param {string} id
 * @returns {Kind}
 */
export const element = (id) => /** @type {Kind} */ (document.getElementById(id));

/** @type {HTMLTextAreaElement} */
export const draft = element("draft");

/**
 * @param {string} id
 * @param {string} text
 */
export function show(id, text) {
  element(id).textContent = text;
}

/**
 * @param {string} tag
 * @param {string} text
 */
export const create = (tag, text) =>
  Object.assign(document.createElement(tag), { textContent: text });

/** @param {number} bytes */
export const mebibytes = (bytes) => `${Math.ceil(bytes / 2 ** 20)} MiB`;

/**
 * @param {string} text
 * @param {number} [done] From 0 to 1, if it is known.
 */
export function showLoading(text, done = NaN) {
  show("loading-text", text);
  if (Number.isNaN(done)) element("progress").removeAttribute("value");
  else element("progress").setAttribute("value", String(done));
  element("loading").hidden = false;
}

/**
 * @param {string} what What failed, as a sentence.
 * @param {unknown} error
 * @param {() => void} [retry]
 */
export function showProblem(what, error, retry) {
  const cause = error instanceof Error ? error.message || error.name : String(error);
  element("problem").hidden = false;
  // The library puts commands and fields in backticks.
  const parts = cause.split("`").map((part, index) => (index % 2 ? create("code", part) : part));
  element("problem-text").replaceChildren(`${what}\n`, ...parts);
  element("retry").hidden = !retry;
  element("retry").onclick = retry ?? null;
  element("problem").scrollIntoView({ block: "nearest" });
}

export function hideProblem() {
  // A hidden button would drop the keyboard's place.
  if (element("problem").contains(document.activeElement)) draft.focus();
  element("problem").hidden = true;
}

/** @type {Map<string, readonly string[]>} */
const notices = new Map();

/**
 * Replaces the notices on one topic.
 * @param {string} topic
 * @param {readonly string[]} texts
 */
export function showNotices(topic, texts) {
  notices.set(topic, texts);
  const items = [...notices.values()].flat().map((text) => create("li", text));
  element("notices").replaceChildren(...items);
}
