// Text from a user or from the server is only ever assigned to `value` or `textContent`.
"use strict";

const element = (id) => document.getElementById(id);
const PAUSE_IN_TYPING = 600; // In milliseconds.
let directions = [];
let running = new AbortController();
let typing;

async function call(path, options) {
  const response = await fetch(path, options);
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

function setStatus(text, hasFailed = false) {
  element("status").textContent = text;
  element("status").classList.toggle("failed", hasFailed);
}

function showProblems(problems) {
  element("problems").replaceChildren();
  for (const { place, source, message } of problems) {
    const item = document.createElement("li");
    const where = [place, source && `“${source.slice(0, 80)}”`].filter(Boolean).join(", ");
    item.textContent = where ? `${where}: ${message}` : message;
    element("problems").append(item);
  }
}

// Sends one request and shows its reply. The server drops an earlier request once it is aborted.
async function translate(path, makeBody, show) {
  clearTimeout(typing);
  running.abort();
  const { signal } = (running = new AbortController());
  element("translation").value = "";
  element("download").hidden = true;
  showProblems([]);
  const direction = directions[element("direction").selectedIndex];
  if (!direction) return;
  const body = makeBody({ ...direction, api_key: element("key").value });
  setStatus(body ? "Translating…" : "");
  if (!body) return;
  try {
    const reply = await call(path, { method: "POST", body, signal });
    const count = reply.problems.length;
    showProblems(reply.problems);
    setStatus(count ? `Problems to check: ${count}` : "The checks found no problem.");
    show(reply, direction);
  } catch (error) {
    if (!signal.aborted) setStatus(error.message, true);
  }
}

function translateText() {
  const q = element("source").value;
  const makeBody = (fields) => q.trim() && JSON.stringify({ ...fields, q });
  translate("translate", makeBody, (reply, { target }) => {
    element("translation").value = reply.translatedText;
    element("translation").lang = target;
  });
}

function translateFile(file) {
  function makeBody(fields) {
    const form = new FormData();
    for (const [name, value] of Object.entries({ ...fields, file })) form.append(name, value);
    return form;
  }
  translate("translate_file", makeBody, (reply) => {
    // The link is relative, so that it also works behind a proxy.
    const [token, name] = reply.translatedFileUrl.split("/").slice(-2);
    const link = element("download");
    link.href = `download_file/${token}/${name}`;
    link.textContent = `Download ${decodeURIComponent(name)}`;
    link.hidden = false;
    link.focus();
  });
}

async function start() {
  try {
    const [languages, settings] = await Promise.all([call("languages"), call("frontend/settings")]);
    const names = new Map(languages.map(({ code, name }) => [code, name]));
    directions = languages.flatMap(({ code, targets }) =>
      targets.map((target) => ({ source: code, target })),
    );
    for (const { source, target } of directions) {
      element("direction").add(new Option(`${names.get(source)} to ${names.get(target)}`));
    }
    element("key-label").hidden = !settings.keyRequired;
    element("file").accept = settings.supportedFilesFormat.join(",");
    translateText();
  } catch (error) {
    setStatus(error.message, true);
    setTimeout(start, 2000); // The server may still be loading its models.
  }
}

element("form").addEventListener("submit", (event) => {
  event.preventDefault();
  translateText();
});
element("direction").addEventListener("change", translateText);
element("source").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(translateText, PAUSE_IN_TYPING);
});
element("source").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translateText();
});
element("file").addEventListener("change", ({ target }) => {
  if (target.files.length) translateFile(target.files[0]);
  target.value = ""; // Choosing the same file again must count as a change.
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type !== "drop") return;
    if (event.dataTransfer.files.length === 1) translateFile(event.dataTransfer.files[0]);
    else setStatus("Drop one file at a time.", true);
  });
}
start();
