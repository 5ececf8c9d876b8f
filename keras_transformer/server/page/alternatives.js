// The menu of a translated sentence: why it is flagged, and its other wordings.
import { capitalized, element, make } from "./common.js";
import { haveSameTags } from "./sentences.js";
import { post } from "./server.js";

const COUNT = 4;
const menu = element("alternatives");
let opener = null;
let request = new AbortController();

export function closeMenu(returnsFocus = false) {
  request.abort();
  menu.hidden = true;
  opener?.setAttribute("aria-expanded", false);
  if (returnsFocus) opener?.focus();
  opener = null;
}

// `sentence` has the elements `source` and `translation`, and its `problems`.
export async function openMenu(sentence, direction, onChoice) {
  closeMenu();
  const { signal } = (request = new AbortController());
  opener = sentence.translation;
  opener.setAttribute("aria-expanded", true);
  const reasons = sentence.problems.map(({ message }) => make("p", capitalized(message)));
  show([...reasons, make("p", "Looking for other wordings…")]);
  try {
    // The reply is kept, so that the first wording is still on offer after a swap.
    const fields = { ...direction, q: sentence.source.textContent, alternatives: COUNT };
    sentence.reply ??= await post("translate", fields, signal);
    if (signal.aborted) return;
    const now = sentence.translation.textContent;
    const wordings = [sentence.reply.translatedText, ...sentence.reply.alternatives];
    const choices = wordings
      .filter((text) => text !== now && haveSameTags(text, now))
      .map((text) => choice(text, direction.target, onChoice));
    show([...reasons, ...(choices.length ? choices : [make("p", "The model has no other wording.")])]);
    choices[0]?.focus();
  } catch (error) {
    if (!signal.aborted) show([make("p", error.message, { className: "failed" })]);
  }
}

function choice(text, lang, onChoice) {
  const button = make("button", text, { role: "menuitem", lang, dir: "auto" });
  button.addEventListener("click", () => {
    closeMenu(true);
    onChoice(text);
  });
  return button;
}

function show(items) {
  menu.replaceChildren(...items);
  menu.hidden = false;
  menu.style.left = "0";
  const { left, bottom } = opener.getBoundingClientRect();
  const lowest = opener.closest(".scroller").getBoundingClientRect().bottom;
  const room = document.documentElement.clientWidth - menu.offsetWidth - 8;
  menu.style.left = `${scrollX + Math.max(8, Math.min(left, room))}px`;
  menu.style.top = `${scrollY + Math.min(bottom, lowest) + 4}px`;
  menu.scrollIntoView({ block: "nearest" });
}

document.addEventListener("keydown", (event) => {
  if (menu.hidden) return;
  const buttons = [...menu.querySelectorAll("button")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    buttons.at((buttons.indexOf(document.activeElement) + step) % buttons.length)?.focus();
  } else if (event.key === "Escape" || event.key === "Tab") closeMenu(true);
});
document.addEventListener("pointerdown", ({ target }) => menu.contains(target) || closeMenu());
