// The picture view.

import { $, colour, complain, cover, make, objectRow, onFiles, save, stem } from "./dom.js";
import { asCoco, asPng } from "./masks.js";
import { registry } from "./modules.js";
import { Sheet } from "./sheet.js";
import { Sight, Stage } from "./stage.js";
import * as teach from "./teach.js";

const sheets = [], sight = new Sight();
const stages = ["picture-stage", "plain-stage"].map((id) => new Stage($(id), sight, edit((mark) => sheet.mark(mark))));
let sheet = null, isComparing = false;

const choices = () => [$("choice").value || "auto", ...(isComparing ? ["none"] : [])];
const masks = () => sheet?.masks(choices()[0]) ?? [];
const isSettled = () => sheet.objects.every(({ prompt }) => sheet.reply(choices()[0], prompt));

function edit(change) {
  return (...given) => {
    if (sheet?.bitmap) change(...given);
    refresh();
  };
}

function refresh() {
  if (sheet?.bitmap) {
    for (const coming of choices().flatMap((module) => sheet.ask(module))) coming.then(render, complain);
  }
  render();
}

async function turnTo(index) {
  if (!sheets[index]) return;
  if (sheet) sheet.bitmap = null;
  const own = (sheet = sheets[index]);
  sight.fit();
  render();
  try {
    await own.load();
  } catch (error) {
    complain(`${own.file.name}: ${error.message}`);
    if (sheets.includes(own)) sheets.splice(sheets.indexOf(own), 1);
    if (sheet === own) {
      sheet = null;
      return sheets.length ? turnTo(Math.min(index, sheets.length - 1)) : render();
    }
  }
  refresh();
}

const step = (by) => turnTo(sheets.indexOf(sheet) + by);

export function take(files) {
  const first = sheets.length;
  sheets.push(...files.map((file) => new Sheet(file)));
  return turnTo(first);
}

function render() {
  const index = sheets.indexOf(sheet), isShown = Boolean(sheet?.bitmap), isDone = isShown && isSettled();
  if (sheet) cover("picture-empty", !isShown && "Opening…");
  else cover("picture-empty", "Drop pictures here", "Or paste one, or press Open. Then click on an object.");
  $("picture-name").textContent = sheet ? `${index + 1} of ${sheets.length} · ${sheet.file.name}` : "";
  $("previous").disabled = index < 1;
  $("next").disabled = index + 1 >= sheets.length;
  $("undo").disabled = !sheet?.history.length;
  for (const id of ["fit", "compare", "add-object"]) $(id).disabled = !isShown;
  for (const id of ["export-png", "export-coco", "keep"]) $(id).disabled = !(isDone && masks().length);
  $("plain").hidden = !($("compare").ariaPressed = isComparing);
  choices().forEach((module, place) => stages[place].show(isShown ? scene(module) : null));
  $("objects").replaceChildren(...(isShown ? sheet.objects.map(row) : []));
  renderRouting(isShown && sheet.objects.map(({ prompt }) => sheet.reply(choices()[0], prompt)).find(Boolean), isDone);
}

function scene(module) {
  const layers = sheet.objects.map(({ id, prompt, before }) => {
    const reply = sheet.reply(module, prompt) ?? sheet.reply(module, before);
    return { colour: colour(id), rle: reply?.masks?.[0].rle, prompt: id === sheet.chosen && prompt };
  });
  return { bitmap: sheet.bitmap, size: sheet.size, layers };
}

function row({ id, prompt }) {
  const mask = prompt && sheet.reply(choices()[0], prompt)?.masks[0];
  return objectRow(id, {
    isChosen: id === sheet.chosen,
    note: mask ? `${mask.area.toLocaleString()} px · ${mask.score.toFixed(2)}` : prompt ? "…" : "Click on it",
    choose: edit(() => (sheet.chosen = id)),
    remove: edit(() => sheet.remove(id)),
  });
}

function renderRouting(found, isDone) {
  const reply = found || sheet?.reply(choices()[0]);
  const name = reply && (reply.module ? `${reply.module.name} v${reply.module.version}` : "Plain SAM");
  const waiting = sheet ? "Reading the picture… You can click already." : "Each picture goes to the module that suits it.";
  $("answered").textContent = name || "";
  $("why").textContent = reply?.routing.detail ?? waiting;
  $("picture-caption").textContent = !sheet?.bitmap ? "" : !isDone ? "Working…" : isComparing ? name : "";
  $("scores").replaceChildren(
    ...Object.entries(reply?.routing.scores ?? {}).flatMap(([domain, value]) => [
      make("span", {}, domain === "none" ? "plain SAM" : domain),
      make("progress", { value }),
      make("span", { className: "quiet" }, `${Math.round(100 * value)}%`),
    ]),
  );
}

registry.addEventListener("change", () => {
  const chosen = $("choice").value, names = registry.modules.filter(({ active }) => active).map(({ name }) => name);
  $("choice").replaceChildren(new Option("Automatic", "auto"), new Option("Plain SAM", "none"), ...names.map((name) => new Option(name)));
  $("choice").value = ["none", ...names].includes(chosen) ? chosen : "auto";
  for (const one of sheets) one.forget();
  refresh();
});

onFiles("picture-files", take);
$("choice").onchange = refresh;
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("fit").onclick = sight.fit;
$("undo").onclick = edit(() => sheet.undo());
$("add-object").onclick = edit(() => sheet.add());
$("compare").onclick = edit(() => (isComparing = !isComparing));
$("export-png").onclick = async () => save(`${stem(sheet.file.name)}_mask.png`, await asPng(masks().map(({ rle }) => rle)));
$("export-coco").onclick = () =>
  save(`${stem(sheet.file.name)}.json`, asCoco([{ name: sheet.file.name, size: sheet.size, masks: masks() }], "object"));
$("keep").onclick = async () => {
  const own = sheet;
  if ((await teach.keep(own, masks())) && sheet === own) await step(1);
};

const press = (id) => () => $(id).click();
const numbers = Array.from("123456789", (digit) => [digit, edit(() => sheet.objects.some(({ id }) => id == digit) && (sheet.chosen = +digit))]);
export const keys = {
  ...sight.keys,
  ...Object.fromEntries(numbers),
  n: press("add-object"),
  z: press("undo"),
  c: press("compare"),
  enter: press("keep"),
  arrowleft: press("previous"),
  arrowright: press("next"),
  delete: edit(() => sheet.remove()),
};
export const enter = render;
