// Keeping masks as a dataset, and training on it.

import { call, form, json, pause } from "./api.js";
import { $, complain, make, save } from "./dom.js";
import * as kept from "./kept.js";
import { asCoco, shapeOf } from "./masks.js";
import { registry } from "./modules.js";
import { zip } from "./zip.js";

const FEWEST = 4, THUMBNAIL = 112;
const PICTURE = /\.(jpe?g|png|tiff?|webp|avif|hei[cf]|bmp|gif)$/i;
let records = [], isBusy = false;

const domain = () => $("domain").value;
const isNamed = () => /^[a-z0-9_-]+$/.test(domain()) && !["auto", "nearest", "none"].includes(domain());

export async function keep({ id, file, size, bitmap }, masks) {
  if (!isNamed()) return complain("Name the module to teach, in lower-case letters, digits, - and _.");
  navigator.storage?.persist();
  const canvas = new OffscreenCanvas(THUMBNAIL, THUMBNAIL), pen = canvas.getContext("2d");
  pen.scale(THUMBNAIL / size[0], THUMBNAIL / size[1]);
  pen.drawImage(bitmap, 0, 0, ...size);
  pen.fillStyle = "#22d3ee99";
  for (const { rle } of masks) pen.fill(shapeOf(rle), "evenodd");
  const [thumbnail, content] = await Promise.all([canvas.convertToBlob(), file.arrayBuffer()]);
  await kept.put({ domain: domain(), id, name: file.name, file: new Blob([content]), size, thumbnail, masks, at: Date.now() });
  await render();
  return true;
}

async function render() {
  const all = await kept.all();
  records = all.filter((record) => record.domain === domain()).sort((a, b) => b.at - a.at);
  const names = new Set([...all.map((record) => record.domain), ...registry.modules.map(({ name }) => name)]);
  $("domains").replaceChildren(...[...names].map((name) => new Option(name)));
  for (const image of $("kept").querySelectorAll("img")) URL.revokeObjectURL(image.src);
  $("kept").replaceChildren(...records.map(tile));
  const isEnough = records.length >= (registry.modules.some(({ name }) => name === domain()) ? 1 : FEWEST);
  const advice = isEnough ? "About 50 do well." : `Keep the masks of at least ${FEWEST} pictures, then train.`;
  $("kept-count").textContent = `${records.length} kept in this browser. ${advice}`;
  $("train").disabled = isBusy || !isEnough;
  $("export-kept").disabled = !records.length;
}

function tile(record) {
  const remove = make("button", { ariaLabel: `Forget ${record.name}`, onclick: () => kept.drop(record).then(render) }, "×");
  return make("li", { title: record.name }, make("img", { src: URL.createObjectURL(record.thumbnail), alt: record.name }), remove);
}

/** Pasted pictures all have one name, so files go by their content. The server reads any format under any ending. */
function dataset() {
  const named = records.map((one) => ({ ...one, name: `images/${one.id.slice(0, 16)}${one.name.match(PICTURE)?.[0] ?? ".png"}` }));
  return zip([["annotations.json", asCoco(named, domain())], ...named.map(({ name, file }) => [name, file])]);
}

async function busyWith(work) {
  isBusy = $("train").disabled = true;
  try {
    await work();
  } finally {
    isBusy = false;
    await render();
  }
}

async function watch(training) {
  const losses = [...training.losses];
  $("cancel").onclick = () => call("DELETE", `trainings/${training.id}`);
  for (; ; await pause(0.5)) {
    if (training.loss !== null && training.loss !== losses.at(-1)) losses.push(training.loss);
    const hasEnded = ["finished", "failed", "cancelled"].includes(training.state);
    if (hasEnded) await registry.reload();
    renderTraining(training, losses, hasEnded);
    if (hasEnded) return;
    training = await json("GET", `trainings/${training.id}`).catch((error) => (error.status < 500 ? Promise.reject(error) : training));
  }
}

function renderTraining({ name, version, activated, detail, done, total, seconds_left, warnings }, losses, hasEnded) {
  const left = seconds_left === null ? "" : ` About ${Math.ceil(seconds_left / 60)} min left.`;
  const top = Math.max(...losses), place = (loss, index) => `${6 + (268 * index) / Math.max(1, losses.length - 1)},${58 - (42 * loss) / top}`;
  $("training").hidden = false;
  $("training-progress").hidden = $("cancel").hidden = hasEnded;
  $("training-progress").value = total ? done / total : 0;
  const next = activated ? " Open the next picture: it is routed at once." : "";
  $("training-detail").textContent = [detail.replace(/ `evermask modules activate.*?same\./, "") + left + next, ...warnings].join("\n");
  $("loss").toggleAttribute("hidden", !losses.length);
  $("loss").firstChild.setAttribute("points", losses.map(place).join(" "));
  $("loss").lastChild.textContent = losses.length ? `Loss ${losses.at(-1).toFixed(3)}` : "";
  $("overrule").hidden = !version || activated;
  $("overrule").onclick = async () => {
    await registry.change("PUT", `modules/${name}/active`, { version });
    $("overrule").hidden = true;
    $("training-detail").textContent = `${name}@${version} is active.`;
  };
}

$("domain").value = localStorage.getItem("domain") ?? "my-domain";
$("domain").oninput = () => {
  localStorage.setItem("domain", domain());
  return render();
};
$("export-kept").onclick = async () => save(`${domain()}.zip`, await dataset());
$("train").onclick = () =>
  busyWith(async () => watch(await json("POST", "trainings", form({ name: domain(), dataset: await dataset() }))));
registry.addEventListener("change", render);

/** A training that was running before a reload is taken up again. */
export async function start() {
  await render();
  const { trainings } = await json("GET", "trainings");
  const running = trainings.findLast(({ name, state }) => name === domain() && !["finished", "failed", "cancelled"].includes(state));
  if (running) await busyWith(() => watch(running));
}
