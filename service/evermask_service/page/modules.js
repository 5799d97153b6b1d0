// The registry as all views know it, and the modules view.

import { blob, call, json } from "./api.js";
import { $, make, save } from "./dom.js";

/** It sends `change` when its modules have changed. */
export const registry = Object.assign(new EventTarget(), {
  modules: [],
  seen: null,

  async reload() {
    const { modules } = await json("GET", "modules?retired=true"), text = JSON.stringify(modules);
    if (text === this.seen) return;
    Object.assign(this, { modules, seen: text });
    this.dispatchEvent(new Event("change"));
  },

  async change(...request) {
    await call(...request);
    await this.reload();
  },
});

const badge = (text) => make("span", { className: "badge" }, text);
const cells = (tag, contents) => make("tr", {}, ...contents.map((content) => make(tag, {}, ...[content].flat())));

function button(text, work) {
  const own = make("button", {}, text);
  own.onclick = () => {
    own.disabled = true;
    return work().finally(() => (own.disabled = false));
  };
  return own;
}

function score(metrics, kind) {
  const before = metrics[`${kind}_before`];
  return kind in metrics ? [before === undefined ? "" : make("span", { className: "quiet" }, `${before.toFixed(2)} → `), metrics[kind].toFixed(2)] : "–";
}

function versionRow({ name, active }, { version, created, examples, metrics }) {
  const activate = () => registry.change("PUT", `modules/${name}/active`, { version });
  const download = async () => save(`${name}-${version}.safetensors`, await blob("GET", `modules/${name}/file?version=${version}`));
  return cells("td", [
    `v${version}`,
    new Date(created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    String(examples),
    score(metrics, "points"),
    score(metrics, "box"),
    [version === active ? badge("Active") : button(version < active ? "Roll back" : "Promote", activate), button("Download", download)],
  ]);
}

function card(module) {
  const { name, retired, automatic, warnings, versions } = module;
  const retire = module.active && button("Retire", () => registry.change("DELETE", `modules/${name}`));
  const heading = cells("th", ["Version", "Created", "Examples", "mIoU, points", "mIoU, box", ""]);
  return make(
    "section",
    { className: "card" },
    make("h2", {}, name, retired ? badge("Retired") : !automatic && badge("Served only by name"), retire),
    ...warnings.map((warning) => make("p", { className: "warning" }, warning)),
    make("table", {}, heading, ...versions.toReversed().map((version) => versionRow(module, version))),
  );
}

registry.addEventListener("change", () => {
  const advice = "Plain SAM answers every picture. Teach a module under Picture, or upload one here.";
  const none = make("section", { className: "card" }, make("h2", {}, "No modules yet"), make("p", { className: "quiet" }, advice));
  $("module-list").replaceChildren(...(registry.modules.length ? registry.modules.map(card) : [none]));
});

$("upload").onsubmit = async (event) => {
  event.preventDefault();
  const data = new FormData($("upload")), submit = $("upload").querySelector("button");
  if (!$("upload").examples.files.length) data.delete("examples");
  Object.assign(submit, { disabled: true, textContent: "Uploading…" });
  try {
    await registry.change("POST", "modules", data);
    $("upload").reset();
  } finally {
    Object.assign(submit, { disabled: false, textContent: "Upload" });
  }
};

export const enter = () => registry.reload();
