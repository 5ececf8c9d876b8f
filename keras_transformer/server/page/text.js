// Translating the text in the editor, and marking its sentences on both sides.
import { closeMenu, openMenu } from "./alternatives.js";
import { capitalized, counted, element, megabytes, problemItem, say } from "./common.js";
import { direction, knownSource, nameOf, showDetected } from "./languages.js";
import { showMarked, spansOf } from "./sentences.js";
import { post, settings } from "./server.js";

const PAUSE_IN_TYPING = 600; // In milliseconds.
const [source, translation, status] = ["source", "translation", "status"].map(element);
let request = new AbortController();
let typing;
let problems = [];

export const translatedText = () => translation.textContent;

export async function translateText() {
  const signal = dropEarlierWork();
  const [text, languages] = [source.value, direction()];
  if (!languages.target) return; // The page translates once it has the server's languages.
  if (!text.trim()) return showNothing("");
  const [size, limit] = [new Blob([JSON.stringify(text)]).size, settings.bytesLimits.text];
  if (size > limit) {
    return showNothing(`This text has ${megabytes(size)}, and the limit is ${megabytes(limit)}. Translate it in parts.`);
  }
  say(status, "Translating…");
  try {
    show(text, await post("translate", { ...languages, q: text, sentences: true }, signal), languages);
  } catch (error) {
    if (!signal.aborted) showNothing(error.message);
  }
}

// Drops the running request, and the marks that no longer fit the text.
function dropEarlierWork() {
  clearTimeout(typing);
  request.abort();
  closeMenu();
  showSource([]);
  element("length").textContent = source.value ? counted(source.value.length, "character") : "";
  translation.classList.add("stale");
  return (request = new AbortController()).signal;
}

// A text area shows an empty last line, and the copy behind it needs a space to do the same.
const showSource = (spans) => showMarked(element("source-marks"), `${source.value} `, spans);

function showNothing(error) {
  translation.replaceChildren();
  element("problems").replaceChildren();
  element("copy").disabled = element("hint").hidden = true;
  showDetected(null);
  say(status, error, Boolean(error));
}

function show(text, reply, languages) {
  showDetected(reply.detectedLanguage);
  const spans = (whole, side) => spansOf(whole, reply.sentences.map((each) => each[side]));
  const sources = showSource(spans(text, "source"));
  const translations = showMarked(translation, reply.translatedText, spans(reply.translatedText, "translation"));
  translation.classList.remove("stale");
  translation.lang = languages.target;
  problems = reply.problems;
  const sentences = reply.sentences.map((pair, index) => ({
    source: sources[index],
    translation: translations[index],
    problems: problems.filter((problem) => problem.source === pair.source),
  }));
  const own = { ...languages, source: knownSource() ?? languages.source };
  for (const sentence of sentences) activate(sentence, sentences, own);
  element("copy").disabled = false;
  element("hint").hidden = !sentences.some((each) => each.source && each.translation);
  showProblems();
  if (knownSource() === languages.target) say(status, `The text is already in ${nameOf(languages.target)}.`);
}

function showProblems() {
  element("problems").replaceChildren(...problems.map(problemItem));
  say(status, problems.length ? `${counted(problems.length, "problem")} to check` : "The checks found no problem.");
}

function activate(sentence, sentences, languages) {
  const sides = [sentence.source, sentence.translation].filter(Boolean);
  const mark = () => {
    for (const side of sides) {
      side.classList.toggle("flagged", sentence.problems.length > 0);
      side.title = sentence.problems.map(({ message }) => capitalized(message)).join(" ");
    }
  };
  mark();
  if (sides.length < 2) return;

  function swapIn(wording) {
    const own = sentence.translation;
    const swapped = sentence.problems;
    sentence.first ??= { wording: own.textContent, problems: swapped };
    own.textContent = wording;
    sentence.problems = wording === sentence.first.wording ? sentence.first.problems : [];
    // A repeated sentence shares its problem with the others that have the same words.
    const stays = (problem) => !swapped.includes(problem) || sentences.some((each) => each.problems.includes(problem));
    problems = [...new Set([...problems.filter(stays), ...sentence.problems])];
    mark();
    showProblems();
    say(status, "The sentence was replaced. Other wordings are not checked.");
  }

  const own = Object.assign(sentence.translation, { role: "button", tabIndex: 0, ariaHasPopup: "menu" });
  const open = () => translation.classList.contains("stale") || openMenu(sentence, languages, swapIn);
  // A click that ends a selection is meant to copy those words.
  own.addEventListener("click", () => getSelection().isCollapsed && open());
  own.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    open();
  });
  for (const [type, isOn] of Object.entries({ pointerenter: true, focus: true, pointerleave: false, blur: false })) {
    own.addEventListener(type, () => sides.forEach((side) => side.classList.toggle("chosen", isOn)));
  }
}

async function copy() {
  try {
    await navigator.clipboard.writeText(translatedText());
  } catch {
    // A page that is not served over HTTPS has only the older command.
    getSelection().selectAllChildren(translation);
    if (!document.execCommand("copy")) return say(status, "The translation is selected. Press Ctrl+C to copy it.");
    getSelection().removeAllRanges();
  }
  say(status, "The translation was copied.");
}

source.addEventListener("input", () => {
  dropEarlierWork();
  typing = setTimeout(translateText, PAUSE_IN_TYPING);
});
source.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translateText();
});
element("translate").addEventListener("click", translateText);
element("copy").addEventListener("click", copy);
element("clear").addEventListener("click", () => {
  source.value = "";
  source.focus();
  translateText();
});
