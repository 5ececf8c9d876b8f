// Finding the server's sentences in a text, and showing the text with its sentences marked.
import { make } from "./common.js";

const TAG = /<\/?[A-Za-z][^<>]*>/g;
// The server reports a sentence without its formatting, and with plain spaces.
const BETWEEN = String.raw`(?:\s|<[^<>]*>|[*_\x60~\u00ad\u200b]){0,40}?`;
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

// The [start, end] of each sentence in the text, or null for one that cannot be found.
export function spansOf(text, sentences) {
  let cursor = 0;
  return sentences.map((sentence) => {
    let [start, length] = [text.indexOf(sentence, cursor), sentence.length];
    // An exact match that is not the next text may be a later sentence with the same words.
    if (start < 0 || /\p{L}/u.test(text.slice(cursor, start).replace(TAG, ""))) {
      const words = sentence.match(/[\p{L}\p{M}\p{N}]+|\S/gu) ?? [];
      const pattern = new RegExp(words.map(escaped).join(BETWEEN), "gu");
      pattern.lastIndex = cursor;
      const match = words.length && pattern.exec(text);
      if (!match) return null;
      [start, length] = [match.index, match[0].length];
    }
    cursor = start + length;
    return length ? [start, cursor] : null;
  });
}

// Fills the place with the text. Returns the element of each span, or null where there is none.
export function showMarked(place, text, spans) {
  const parts = document.createDocumentFragment();
  let cursor = 0;
  const elements = spans.map((span) => {
    if (!span) return null;
    const own = make("span", text.slice(...span));
    parts.append(text.slice(cursor, span[0]), own);
    cursor = span[1];
    return own;
  });
  parts.append(text.slice(cursor));
  place.replaceChildren(parts);
  return elements;
}

// A sentence's wording may replace another only if no tag gets lost or doubled.
export function haveSameTags(first, second) {
  const tags = (text) => (text.match(TAG) ?? []).sort().join("");
  return tags(first) === tags(second);
}
