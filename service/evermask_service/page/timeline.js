// A lane for each object: confidence as height, absences, prompts, and the frame in view.

import { colour } from "./dom.js";

export function paintTimeline(canvas, track, shown) {
  const { width, height } = canvas.getBoundingClientRect(), pen = canvas.getContext("2d");
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  if (!track) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  const ids = [...track.prompts.keys()].sort((a, b) => a - b), lane = (height - 4) / ids.length, step = width / track.video.frames;
  const bar = step > 5 ? step - 1 : Math.max(1, step), floor = (id) => (ids.indexOf(id) + 1) * lane;
  for (const isPresent of [true, false]) { // absences go on top, where many frames share a pixel
    for (const [frame, objects] of track.frames) {
      for (const { object, confidence } of objects.filter(({ present }) => present === isPresent)) {
        const tall = isPresent ? confidence * Math.max(2, lane - 4) : 4;
        pen.fillStyle = isPresent ? `${colour(object)}99` : "#e5484d";
        pen.fillRect(frame * step, floor(object) - tall, bar, tall);
      }
    }
  }
  Object.assign(pen, { fillStyle: getComputedStyle(canvas).color, textAlign: "center", textBaseline: "middle", font: "12px sans-serif" });
  for (const [id, prompts] of track.prompts) {
    for (const frame of prompts.keys()) pen.fillText("◆", (frame + 0.5) * step, floor(id) - lane / 2 + 2);
  }
  pen.fillRect((shown + 0.5) * step - 1, 0, 2, height);
}
