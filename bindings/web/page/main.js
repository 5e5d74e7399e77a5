// Connects the page's controls, and starts it where the visitor left it.
import { useLastModel, useOwnModel, usePageModel } from "./models.js";
import { shadeSwitch, updateShading } from "./shading.js";
import { keepSetting, readSetting, watchSetting } from "./storage.js";
import { updateSuggestions } from "./suggestions.js";
import { draft, element, hideProblem } from "./view.js";

function update() {
  updateShading();
  updateSuggestions();
}

function onInput() {
  keepSetting("draft", draft.value);
  update();
}

draft.addEventListener("input", onInput);
shadeSwitch.addEventListener("change", () => {
  keepSetting("shade", shadeSwitch.checked ? "on" : "off");
  updateShading();
});
// Without this, the next key here would overwrite what was written in another tab.
watchSetting("draft", (text) => {
  draft.value = text;
  update();
});

/** @type {HTMLInputElement} */
const picker = element("file");
element("choose").onclick = () => picker.click();
element("back").onclick = usePageModel;
element("dismiss").onclick = hideProblem;
picker.onchange = () => {
  const file = picker.files?.[0];
  if (file) void useOwnModel(file);
  // The same file can then be chosen again.
  picker.value = "";
};

for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  addEventListener(type, (event) => {
    // Dragged text is the text area's business.
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    const file = event.dataTransfer.files[0];
    if (type === "drop" && file) void useOwnModel(file);
  });
}

element("unstarted").remove();
// On a slow connection, the visitor may have begun before this script came.
draft.value = readSetting("draft") + draft.value;
shadeSwitch.checked = readSetting("shade") === "on";
onInput();
// On a phone, the focus would bring up a keyboard over half of the page.
if (matchMedia("(pointer: fine)").matches) draft.focus();
void useLastModel();
