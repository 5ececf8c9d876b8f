// The page's start, its two tabs, and the controls that both tabs share.
import { element, remembered, say } from "./common.js";
import { addFile, describeKinds } from "./files.js";
import { choose, direction, knownSource, offer } from "./languages.js";
import { call, settings } from "./server.js";
import { translatedText, translateText } from "./text.js";

const PAUSE_BEFORE_RETRYING = 2000; // In milliseconds.
const TABS = ["text", "files"];
let isReady = false;

function showTab(chosen) {
  for (const name of TABS) {
    Object.assign(element(`${name}-tab`), { ariaSelected: name === chosen, tabIndex: name === chosen ? 0 : -1 });
    element(`${name}-panel`).hidden = name !== chosen;
  }
  element("files").hidden = chosen !== "files";
  element("report").hidden = isReady && chosen !== "text";
}

async function start() {
  say(element("status"), "Waiting for the server to load its models…");
  while (!isReady) {
    try {
      const [languages, own] = await Promise.all([call("languages"), call("frontend/settings")]);
      Object.assign(settings, own);
      offer(languages, settings.language);
      isReady = true;
    } catch (error) {
      say(element("status"), error.message, true);
      await new Promise((resume) => setTimeout(resume, PAUSE_BEFORE_RETRYING));
    }
  }
  element("key-label").hidden = !settings.keyRequired;
  describeKinds();
  showTab(element("text-panel").hidden ? "files" : "text");
  translateText();
}

async function takeFiles(files) {
  showTab("files");
  await started;
  files.forEach(addFile);
}

for (const [index, name] of TABS.entries()) {
  element(`${name}-tab`).addEventListener("click", () => showTab(name));
  element(`${name}-tab`).addEventListener("keydown", ({ key }) => {
    if (key !== "ArrowLeft" && key !== "ArrowRight") return;
    showTab(TABS[1 - index]);
    element(`${TABS[1 - index]}-tab`).focus();
  });
}
for (const id of ["from", "into"]) {
  element(id).addEventListener("change", () => {
    const { source, target } = direction();
    choose(source, target);
    translateText();
  });
}
element("swap").addEventListener("click", () => {
  const isFresh = translatedText() && !element("translation").classList.contains("stale");
  if (isFresh) element("source").value = translatedText();
  choose(direction().target, knownSource());
  translateText();
});
element("key").value = remembered("sessionStorage", "key") ?? "";
element("key").addEventListener("input", ({ target }) => {
  target.removeAttribute("aria-invalid");
  remembered("sessionStorage", "key", target.value);
});
element("key").addEventListener("change", () => translatedText() || translateText());
element("choose").addEventListener("click", () => element("file").click());
element("file").addEventListener("change", ({ target }) => {
  takeFiles([...target.files]);
  target.value = ""; // Choosing the same file again must count as a change.
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") takeFiles([...event.dataTransfer.files]);
  });
}
showTab("text");
const started = start();
