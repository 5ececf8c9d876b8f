// Translating files. Each has a card of its own, which nothing but its own button removes.
import { counted, element, megabytes, problemItem, say } from "./common.js";
import { direction, nameOf } from "./languages.js";
import { call, fetched, post, settings } from "./server.js";

const PAUSE_IN_POLLING = 500; // In milliseconds.
const MOST_PROBLEMS_TO_LIST = 200;
const list = element("files");
let unfinished = 0;

export function describeKinds() {
  const { file, ".docx": word } = settings.bytesLimits;
  element("file").accept = settings.supportedFilesFormat.join(",");
  element("kinds").textContent =
    `${settings.supportedFilesFormat.join(" ")}. Up to ${megabytes(file)}, or ${megabytes(word)} for Word.`;
}

export function addFile(file) {
  const card = element("file-card").content.firstElementChild.cloneNode(true);
  const part = (name) => card.querySelector(name);
  const request = new AbortController();
  const languages = direction();
  part(".name").textContent = file.name;
  part(".direction").textContent = `${nameOf(languages.source)} to ${nameOf(languages.target)}`;
  part(".retry").addEventListener("click", () => translateFile(file, languages, part, request.signal));
  part(".remove").addEventListener("click", () => {
    request.abort();
    URL.revokeObjectURL(part(".download").href);
    card.remove();
    showCount();
    element("choose").focus();
  });
  list.prepend(card);
  showCount();
  card.scrollIntoView({ block: "nearest" });
  translateFile(file, languages, part, request.signal);
}

function showCount() {
  element("file-count").textContent = list.children.length ? `(${list.children.length})` : "";
}

// Why the server would refuse the file, or null.
function refusal(file) {
  const suffix = file.name.match(/\.[^.]+$/)?.[0].toLowerCase();
  if (!settings.supportedFilesFormat.includes(suffix)) {
    return `This kind of file cannot be translated. Choose one of: ${settings.supportedFilesFormat.join(" ")}`;
  }
  const limit = settings.bytesLimits[suffix] ?? settings.bytesLimits.file;
  if (file.size <= limit) return null;
  return `This file has ${megabytes(file.size)}, and the limit for ${suffix} files is ${megabytes(limit)}. Split it.`;
}

async function translateFile(file, languages, part, signal) {
  const reason = refusal(file);
  const job = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const form = new FormData();
  for (const [name, value] of Object.entries({ ...languages, job, file })) form.append(name, value);
  part(".retry").hidden = true;
  part("progress").hidden = false;
  part("progress").removeAttribute("value");
  part(".remove").textContent = "Cancel";
  say(part(".state"), "Sending…");
  const polling = setInterval(() => showProgress(job, part), PAUSE_IN_POLLING);
  unfinished += 1;
  try {
    if (reason) throw new Error(reason);
    await showResult(await post("translate_file", form, signal), part);
  } catch (error) {
    say(part(".state"), error.message, true);
    part(".retry").hidden = Boolean(reason);
  } finally {
    unfinished -= 1;
    clearInterval(polling);
    part("progress").hidden = true;
    part(".remove").textContent = "Remove";
  }
}

async function showProgress(job, part) {
  const { done, total } = await call(`progress/${job}`).catch(() => ({}));
  if (!total || part("progress").hidden) return;
  Object.assign(part("progress"), { max: total, value: done });
  say(part(".state"), `Translating… ${done.toLocaleString("en")} of ${counted(total, "segment")}`);
}

async function showResult({ translatedFileUrl, segments, problems }, part) {
  // The page takes the file at once, because the server's link expires. The address is made
  // relative, so that it also works behind a proxy.
  const [token, name] = translatedFileUrl.split("/").slice(-2);
  const content = await (await fetched(`download_file/${token}/${name}`)).blob();
  const link = { href: URL.createObjectURL(content), download: decodeURIComponent(name), hidden: false };
  Object.assign(part(".download"), link, { ariaLabel: `Download ${link.download}` });
  part(".problems").replaceChildren(...problems.slice(0, MOST_PROBLEMS_TO_LIST).map(problemItem));
  const { translated, reused, leftAlone, flagged } = segments;
  const counts = [`${counted(translated, "segment")} translated`];
  for (const [count, words] of [[reused, "from the memory"], [leftAlone, "left alone"], [flagged, "to check"]]) {
    if (count) counts.push(`${count.toLocaleString("en")} ${words}`);
  }
  const why = leftAlone ? "Its texts are translated already, or are not meant to be." : "It has no text.";
  const isEmpty = !translated && !reused;
  say(part(".state"), isEmpty ? `Nothing in this file was translated. ${why}` : `${counts.join(", ")}.`, isEmpty);
}

addEventListener("beforeunload", (event) => unfinished && event.preventDefault());
