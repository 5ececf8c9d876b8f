// Text from a user or from the server enters the page only as `value` or `textContent`.

export const element = (id) => document.getElementById(id);

export function make(tag, text = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

export function say(place, text, hasFailed = false) {
  place.textContent = text;
  place.classList.toggle("failed", hasFailed);
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const megabytes = (bytes) => `${(Math.ceil(bytes / 1e5) / 10).toLocaleString("en")} MB`;
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function problemItem({ place, source, message }) {
  const item = make("li", capitalized(message));
  const quotation = source && `“${source.length > 120 ? `${source.slice(0, 120)}…` : source}”`;
  const where = [place && capitalized(place), quotation].filter(Boolean).join(": ");
  if (where) item.append(make("small", where, { dir: "auto" }));
  return item;
}

// A browser may forbid storage, and the page then only forgets its settings.
export function remembered(storage, name, value) {
  try {
    if (value !== undefined) window[storage].setItem(name, value);
    return window[storage].getItem(name);
  } catch {
    return null;
  }
}
