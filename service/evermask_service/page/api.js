// Calls to the server. Paths are relative, so the page works under a proxy's prefix.

import { $ } from "./dom.js";

export const key = () => sessionStorage.getItem("key");
let asking = null;

function askForKey(reason) {
  $("key-reason").textContent = reason;
  return (asking ??= new Promise((resolve) => {
    const dialog = Object.assign($("key-dialog"), { returnValue: "" });
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem("key", $("key").value.trim());
      $("key").value = "";
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  }));
}

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

/** `body` is a Blob, a FormData, or a value for JSON. An error has the problem's `type` and `status`. */
export async function call(method, path, body) {
  const isJson = body && !(body instanceof Blob || body instanceof FormData);
  for (let tries = 0; ; tries++) {
    const sent = key();
    const headers = { ...(sent && { Authorization: `Bearer ${sent}` }) };
    if (isJson) headers["Content-Type"] = "application/json";
    const reply = await fetch(path, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(() => {
      throw new Error("The server does not answer. Check that it is running, and try again.");
    });
    if (reply.ok) return reply;
    const problem = await reply.json().catch(() => ({ detail: `The server answered ${reply.status}. Try again.` }));
    if (reply.status === 429 && tries < 30) await pause(1);
    else if (!((reply.status === 401 || (reply.status === 403 && sent)) && (await hasAnotherKey(sent, problem)))) {
      throw Object.assign(new Error(problem.detail), { type: problem.type, status: reply.status });
    }
  }
}

const hasAnotherKey = (sent, problem) =>
  sent !== key() || askForKey(sent ? problem.detail : "Ask whoever runs it. The key is kept until this tab closes.");

export const json = async (...request) => (await call(...request)).json();
export const blob = async (...request) => (await call(...request)).blob();

export function form(fields) {
  const data = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    data.append(name, typeof value === "string" || value instanceof Blob ? value : JSON.stringify(value));
  }
  return data;
}
