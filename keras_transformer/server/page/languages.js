// The two menus of languages, and the button that swaps them.
import { element, remembered } from "./common.js";

const AUTO = "auto";
const DETECT = "Detect language";
const [from, into] = [element("from"), element("into")];
const names = new Map();
const targetsOf = new Map();
let detected = null;

export const nameOf = (code) => (code === AUTO ? "Any language" : (names.get(code) ?? code));
export const direction = () => ({ source: from.value, target: into.value });
export const knownSource = () => (from.value === AUTO ? detected : from.value);

export function offer(languages, first) {
  for (const { code, name, targets } of languages) {
    names.set(code, name);
    if (targets.length) targetsOf.set(code, targets);
  }
  const sources = [...targetsOf.keys()];
  from.replaceChildren(...options(sources));
  if (sources.length > 1) {
    from.prepend(new Option(DETECT, AUTO));
    targetsOf.set(AUTO, [...new Set([...targetsOf.values()].flat())]);
  }
  const [source, target] = remembered("localStorage", "direction")?.split(" ") ?? [];
  if (targetsOf.has(source)) choose(source, target);
  else choose(first.source.code, first.target.code);
}

// Sets the menus. If the source cannot be translated into `target`, it gets its first target.
export function choose(source, target) {
  const targets = targetsOf.get(source);
  from.value = source;
  into.replaceChildren(...options(targets));
  into.value = targets.includes(target) ? target : targets[0];
  remembered("localStorage", "direction", `${from.value} ${into.value}`);
  showDetected(null);
}

export function showDetected(found) {
  detected = found?.confidence ? found.language : null;
  const option = from.querySelector(`[value="${AUTO}"]`);
  if (option) option.textContent = detected ? `${nameOf(detected)} (detected)` : DETECT;
  const canSwap = Boolean(targetsOf.get(into.value)?.includes(knownSource()));
  element("swap").disabled = !canSwap;
  element("swap").title = canSwap ? "Swap the languages" : "The other direction is not available";
}

function options(codes) {
  const sorted = codes.toSorted((a, b) => nameOf(a).localeCompare(nameOf(b)));
  return sorted.map((code) => new Option(nameOf(code), code));
}
