// The video view.

import { blob, call, json } from "./api.js";
import { $, colour, complain, cover, objectRow, onFiles, save, stem } from "./dom.js";
import { Sight, Stage, withMark } from "./stage.js";
import { paintTimeline } from "./timeline.js";
import { Track } from "./track.js";

const sight = new Sight(), stage = new Stage($("video-stage"), sight, (mark) => prompt(withMark(promptOf(chosen) ?? {}, mark)));
let videos = [], track = null, chosen = 1, shown = null, wanted = 0, isFetching = false, isFollowing = true, busyWith = null;

const promptOf = (id) => {
  const { points, labels, box } = track.prompts.get(id)?.get(shown.index) ?? {};
  return { points: points ?? [], labels: labels ?? points?.map(() => 1) ?? [], box };
};

/** Negative points alone are refused, so they go with the frame's mask. */
function prompt(fields) {
  const isMarked = fields.mask || fields.box || fields.labels.includes(1);
  const mask = isMarked ? fields.mask : track.frames.get(shown.index)?.find(({ object, present }) => object === chosen && present)?.rle;
  track.engine ??= $("engine").value;
  isFollowing = false;
  track.edit({ type: "prompt", object: chosen, frame: shown.index, ...fields, mask });
}

async function busy(text, work) {
  busyWith = text;
  render();
  try {
    await work();
  } finally {
    busyWith = null;
    render();
  }
}

export const take = ([file]) =>
  busy(`Uploading ${file.name}…`, async () => {
    const video = await json("POST", `videos?${new URLSearchParams({ name: file.name })}`, file);
    if (video.damage) complain(video.damage);
    await list(video.id);
  });

async function list(id = sessionStorage.getItem("video")) {
  ({ videos } = await json("GET", "videos"));
  const video = videos.find((one) => one.id === id) ?? videos.at(-1);
  $("videos").replaceChildren(...videos.map((one) => new Option(one.name || one.id, one.id, false, one === video)));
  if (video?.id === track?.video.id) return;
  track?.close();
  [track, shown, chosen] = [null, null, 1];
  sight.fit();
  if (!video) return;
  sessionStorage.setItem("video", video.id);
  const own = (track = new Track(video, (frame) => own === track && onChange(frame), complain));
  await own.load();
  await goTo(0);
}

function onChange(frame) {
  if (frame !== undefined && isFollowing) goTo(frame).catch(complain);
  render();
}

/** One frame is fetched at a time, and then the one that is wanted by then. */
async function goTo(index) {
  wanted = Math.max(0, Math.min(track.video.frames - 1, index));
  if (isFetching) return;
  isFetching = true;
  try {
    while (track && shown?.index !== wanted) {
      const [own, index] = [track, wanted];
      const bitmap = await createImageBitmap(await blob("GET", `videos/${own.video.id}/frames/${index}`));
      if (own === track) shown = { index, bitmap };
      render();
    }
  } finally {
    isFetching = false;
  }
}

function scrub(index) {
  isFollowing = false;
  return track && goTo(index);
}

function render() {
  const isShown = Boolean(track && shown && !busyWith), found = (isShown && track.frames.get(shown.index)) || [];
  if (track || busyWith) cover("video-empty", busyWith ?? (!shown && "Opening…"));
  else cover("video-empty", "Drop a video here", "Or press Upload. A zip of frames works too.");
  const ids = isShown ? [...new Set([...track.prompts.keys(), chosen])].sort((a, b) => a - b) : [];
  const on = (id) => found.find(({ object }) => object === id);
  const layers = ids.map((id) => ({ colour: colour(id), rle: on(id)?.rle, prompt: id === chosen && promptOf(id) }));
  stage.show(isShown ? { bitmap: shown.bitmap, size: [track.video.width, track.video.height], layers } : null);
  $("video-objects").replaceChildren(...ids.map((id) => row(id, on(id))));
  $("video-caption").textContent = isShown ? `Frame ${shown.index} of 0–${track.video.frames - 1}` : "";
  Object.assign($("scrub"), { max: (track?.video.frames ?? 1) - 1, value: wanted });
  paintTimeline($("timeline"), isShown && track, shown?.index);
  $("track-state").textContent = isShown ? state() : "Upload a video to begin.";
  Object.assign($("run"), { textContent: track?.isRunning ? "Pause" : "Track", disabled: !(isShown && (track.left || track.isRunning)) });
  Object.assign($("engine"), { disabled: Boolean(track?.id), value: track?.engine ?? $("engine").value });
  $("download").disabled = !(isShown && track.frames.size);
  $("away").disabled = !(isShown && track.prompts.has(chosen));
  $("video-add").disabled = $("video-delete").disabled = !isShown;
  $("videos").hidden = !videos.length;
}

function state() {
  if (track.isLost) return "The connection is lost. Trying again…";
  if (!track.prompts.size) return "Click on an object, on any frame.";
  if (track.isRunning) return `Tracking: ${track.left.toLocaleString()} frames left.`;
  if (track.isBusy) return "Working…";
  return track.left ? `${track.left.toLocaleString()} frames are left. Press Track.` : "Every frame is tracked.";
}

function row(id, found) {
  const choose = (id) => {
    chosen = id;
    render();
  };
  return objectRow(id, {
    isChosen: id === chosen,
    note: found ? (found.present ? found.confidence.toFixed(2) : "Away") : track.prompts.has(id) ? "Not tracked here" : "Click on it",
    choose: () => choose(id),
    remove() {
      if (track.prompts.has(id)) track.edit({ type: "remove", object: id });
      choose(track.prompts.keys().next().value ?? 1);
    },
  });
}

onFiles("video-file", take);
new ResizeObserver(render).observe($("timeline"));
$("videos").onchange = () => busy("Opening…", () => list($("videos").value));
$("scrub").oninput = () => scrub($("scrub").valueAsNumber);
$("away").onclick = () => prompt({ mask: { size: [track.video.height, track.video.width], counts: [track.video.height * track.video.width] } });
$("download").onclick = async () => save(`${stem(track.video.name) || "video"}-masks.zip`, await blob("GET", `tracks/${track.id}/masks.zip`));
$("run").onclick = () => track.run((isFollowing = !track.isRunning));
$("video-add").onclick = () => {
  chosen = Math.max(0, ...track.prompts.keys()) + 1;
  render();
};
$("video-delete").onclick = () =>
  confirm("Delete this video, with its clicks and masks?") &&
  busy("Deleting…", async () => {
    track.close();
    await call("DELETE", `videos/${track.video.id}`);
    await list();
  });

export const keys = {
  ...sight.keys,
  n: () => $("video-add").click(),
  " ": () => $("run").click(),
  arrowleft: () => scrub(wanted - 1),
  arrowright: () => scrub(wanted + 1),
};
export const enter = () => (track || busyWith ? render() : busy("Opening…", list));
