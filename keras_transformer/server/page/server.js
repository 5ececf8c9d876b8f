// Requests to the server. Each failure becomes an error whose message is meant for a person.
import { element } from "./common.js";

export const settings = {}; // What /frontend/settings says.
const UNREACHABLE = "The server cannot be reached. Check that it is running, and try again.";

export async function fetched(path, options = {}) {
  let response;
  try {
    response = await fetch(path, options);
  } catch (error) {
    throw options.signal?.aborted ? error : new Error(UNREACHABLE);
  }
  if (!response.ok) throw await failure(response);
  return response;
}

export async function call(path, options) {
  const reply = await (await fetched(path, options)).json().catch(() => null);
  if (!reply) throw new Error("The reply did not come from the translation server. Reload the page.");
  return reply;
}

// `body` is an object or a form. It gets the API key.
export function post(path, body, signal) {
  const key = element("key").value.trim();
  if (settings.keyRequired && !key) return Promise.reject(keyFailure());
  if (body instanceof FormData) body.set("api_key", key);
  else body = JSON.stringify({ ...body, api_key: key });
  return call(path, { method: "POST", body, signal });
}

async function failure(response) {
  const { status } = response;
  // The server explains its errors in JSON. Any other page comes from a proxy.
  const own = (await response.json().catch(() => null))?.error;
  if (own?.includes("API key. Send")) return keyFailure();
  if (status === 429) return new Error("The server is busy. Try again in a moment.");
  if (own) return new Error(own.replace(/^Invalid request: /, ""));
  if (status === 413) return new Error("This is too large for the proxy in front of the server. Send it in parts.");
  if (status === 504) return new Error("The proxy in front of the server stopped waiting for it. Send less at once.");
  return new Error(`The translation server is not answering (error ${status}). Try again in a moment.`);
}

function keyFailure() {
  element("key-label").hidden = false;
  element("key").setAttribute("aria-invalid", true);
  return new Error(
    element("key").value.trim()
      ? "The server does not accept this API key. Check it, or ask whoever runs the server."
      : "This server needs an API key. Enter it above.",
  );
}
