"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const range = (count) => [...Array(count).keys()];
const dark = matchMedia("(prefers-color-scheme: dark)");
const shade = (weight) => `rgba(${dark.matches ? "140, 194, 255" : "8, 69, 148"}, ${weight})`;
const named = (token) => (token.trim() ? `“${token.trim()}”` : "a space");
const panel = () => data.panels[byId("kind").value];
let chosen = 0;
let isPinned = false; // After a click, the word stays chosen while the mouse crosses others.

for (const each of Object.values(data.panels)) {
  const bytes = Uint8Array.from(atob(each.weights), (character) => character.charCodeAt(0));
  each.weights = new DataView(bytes.buffer);
}

function weight(head, query, key) {
  const { queries, keys, weights } = panel();
  const map = Number(byId("layer").value) * data.heads + head;
  return weights.getUint16(2 * ((map * queries.length + query) * keys.length + key), true) / 65535;
}

// Sentences enter the page only through textContent, so they are never read as markup.
function make(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function token(tag, text) {
  const element = make(tag, text.trim() || "␣");
  element.className = text.startsWith(" ") ? "token starts-word" : "token";
  return element;
}

function queryButton(text, index) {
  const button = token("button", text);
  let wasPinned = false;
  if (!text.trim()) button.ariaLabel = "a space";
  button.addEventListener("pointermove", () => !isPinned && index !== chosen && show(index));
  button.addEventListener("pointerdown", () => (wasPinned = isPinned && index === chosen));
  button.addEventListener("focus", () => choose(index, true));
  // A second mouse click unpins the word. A click made with the keyboard has `detail` 0.
  button.addEventListener("click", (event) => choose(index, !(event.detail && wasPinned)));
  return button;
}

function choose(query, pins) {
  isPinned = pins;
  byId("queries").classList.toggle("pinned", pins);
  show(query);
}

function headButton(head) {
  const button = make("button", `head ${head + 1}`);
  button.append(make("canvas", ""));
  button.addEventListener("click", () => {
    byId("head").value = byId("head").value === String(head) ? "all" : head;
    show(chosen);
  });
  return button;
}

function drawHead(canvas, head) {
  const { queries, keys } = panel();
  const cell = Math.max(2, Math.round(200 / keys.length));
  Object.assign(canvas, { width: cell * keys.length, height: cell * queries.length });
  const context = canvas.getContext("2d");
  for (const query of range(queries.length)) {
    for (const key of range(keys.length)) {
      context.fillStyle = shade(weight(head, query, key));
      context.fillRect(key * cell, query * cell, cell, cell);
    }
  }
  context.strokeStyle = "#d99a00";
  context.strokeRect(0.5, chosen * cell + 0.5, canvas.width - 1, cell - 1);
}

function show(query) {
  chosen = query;
  const { queries, keys } = panel();
  const heads = byId("head").value === "all" ? range(data.heads) : [Number(byId("head").value)];
  const row = keys.map(
    (_, key) => heads.reduce((sum, head) => sum + weight(head, query, key), 0) / heads.length,
  );
  byId("keys").replaceChildren(...keys.map((text, key) => {
    const element = token("span", text);
    element.append(make("small", `${(100 * row[key]).toFixed(1)}%`));
    element.style.background = shade(row[key]);
    // A strong shade is the opposite of the page's colour, so its text must be too.
    element.style.color = (row[key] > 0.55) === dark.matches ? "#000" : "#fff";
    return element;
  }));
  const strongest = keys[row.indexOf(Math.max(...row))];
  byId("summary").textContent = `${named(queries[query]).replace(/^a/, "A")} looks most at ${named(strongest)}`;
  [...byId("queries").children].forEach((button, index) => {
    button.setAttribute("aria-pressed", index === query);
    button.tabIndex = index === query ? 0 : -1;
  });
  [...byId("heads").children].forEach((button, head) => {
    button.setAttribute("aria-pressed", byId("head").value === String(head));
    drawHead(button.lastChild, head);
  });
}

function showKind() {
  // The encoder may have more layers than the decoder, or fewer.
  const { layers } = panel();
  const layer = Math.min(byId("layer").value || layers, layers - 1);
  byId("layer").replaceChildren(...range(layers).map((index) => new Option(index + 1, index)));
  byId("layer").value = layer;
  byId("queries").replaceChildren(...panel().queries.map(queryButton));
  show(Math.min(chosen, panel().queries.length - 1));
}

byId("queries").addEventListener("keydown", (event) => {
  const buttons = byId("queries").children;
  const next = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: buttons.length - 1 };
  if (event.key in next) {
    event.preventDefault();
    buttons[next[event.key]]?.focus();
  }
});

for (const id of ["title", "source", "translation"]) byId(id).textContent = data[id];
byId("head").append(...range(data.heads).map((index) => new Option(index + 1, index)));
byId("heads").append(...range(data.heads).map(headButton));
byId("kind").addEventListener("change", showKind);
for (const id of ["layer", "head"]) byId(id).addEventListener("change", () => show(chosen));
dark.addEventListener("change", () => show(chosen));
showKind();
