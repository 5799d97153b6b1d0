// A canvas that shows a picture with its masks, zooms, and turns the pointer into prompts.

import { shapeOf } from "./masks.js";

const DRAG = 5; // screen pixels: less is a click

/** What is in sight: the middle as a share of the picture, and the zoom over its fit. Stages may share one. */
export class Sight extends EventTarget {
  x = 0.5;
  y = 0.5;
  zoom = 1;

  move({ x = this.x, y = this.y, zoom = this.zoom }) {
    const within = (value, least, most) => Math.min(most, Math.max(least, value));
    Object.assign(this, { x: within(x, 0, 1), y: within(y, 0, 1), zoom: within(zoom, 1, 256) });
    this.dispatchEvent(new Event("move"));
  }

  fit = () => this.move({ x: 0.5, y: 0.5, zoom: 1 });
  keys = { 0: this.fit, "+": () => this.#by(1.5), "=": () => this.#by(1.5), "-": () => this.#by(1 / 1.5) };
  #by = (factor) => this.move({ zoom: this.zoom * factor });
}

export function withMark(prompt, { point, label, box }) {
  const { points = [], labels = [] } = prompt;
  return box ? { points, labels, box } : { points: [...points, point], labels: [...labels, label], box: prompt.box };
}

export class Stage {
  #scene = null;
  #press = null;

  /** `onMark` gets `{point, label}` or `{box}`, in pixels of the picture. */
  constructor(canvas, sight, onMark) {
    Object.assign(this, { canvas, sight, onMark });
    sight.addEventListener("move", () => this.#paint());
    new ResizeObserver(() => this.#paint()).observe(canvas);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => this.#scene && this.#begin(event);
    canvas.onpointermove = (event) => this.#press && this.#drag(event);
    canvas.onpointerup = () => this.#press && this.#finish();
    canvas.onpointercancel = () => (this.#press = null);
    canvas.addEventListener("wheel", (event) => this.#scene && this.#zoom(event), { passive: false });
  }

  /** A scene has a `bitmap`, the picture's full `size`, and `layers`, each with a `colour`, an `rle` and a `prompt`. */
  show(scene) {
    this.#scene = scene;
    this.#paint();
  }

  /** Screen pixels to a picture's pixel, and where its corner is. */
  #placement() {
    const { width, height } = this.canvas.getBoundingClientRect(), [across, down] = this.#scene.size;
    const scale = this.sight.zoom * Math.min(width / across, height / down);
    return { scale, left: width / 2 - this.sight.x * across * scale, top: height / 2 - this.sight.y * down * scale };
  }

  #pixel({ clientX, clientY }) {
    const { scale, left, top } = this.#placement(), corner = this.canvas.getBoundingClientRect();
    return [(clientX - corner.x - left) / scale, (clientY - corner.y - top) / scale];
  }

  /** Move the sight so that `pixel` is under the pointer. */
  #hold(pixel, event) {
    const [x, y] = this.#pixel(event).map((now, axis) => (pixel[axis] - now) / this.#scene.size[axis]);
    this.sight.move({ x: this.sight.x + x, y: this.sight.y + y });
  }

  #zoom(event) {
    event.preventDefault();
    const pixel = this.#pixel(event), lines = event.deltaMode ? 30 : 1;
    this.sight.zoom = Math.min(256, Math.max(1, this.sight.zoom * 2 ** ((-event.deltaY * lines) / 400)));
    this.#hold(pixel, event);
  }

  #begin(event) {
    this.canvas.setPointerCapture(event.pointerId);
    const pans = event.button === 1 || event.shiftKey;
    this.#press = { from: this.#pixel(event), event, pans, label: event.button === 2 || event.altKey ? 0 : 1 };
  }

  #drag(event) {
    const press = this.#press;
    if (press.pans) return this.#hold(press.from, event);
    if (press.label && (press.box || Math.hypot(event.x - press.event.x, event.y - press.event.y) > DRAG)) {
      const onPicture = (pixel) => pixel.map((value, axis) => Math.min(this.#scene.size[axis], Math.max(0, Math.round(value))));
      const [[x0, y0], [x1, y1]] = [press.from, this.#pixel(event)].map(onPicture);
      press.box = [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
      this.#paint();
    }
  }

  #finish() {
    const { from, label, box, pans } = this.#press, point = from.map(Math.floor);
    this.#press = null;
    this.#paint();
    if (box) return box[0] < box[2] && box[1] < box[3] && this.onMark({ box });
    if (!pans && point.every((value, axis) => value >= 0 && value < this.#scene.size[axis])) return this.onMark({ point, label });
  }

  #paint() {
    const { canvas } = this, pen = canvas.getContext("2d"), dots = devicePixelRatio;
    const { width, height } = canvas.getBoundingClientRect();
    const [across, down] = [width, height].map((side) => Math.round(side * dots));
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    pen.reset();
    if (!this.#scene || !width) return;
    const { scale, left, top } = this.#placement(), { bitmap, size, layers } = this.#scene;
    pen.setTransform(dots * scale, 0, 0, dots * scale, dots * left, dots * top);
    pen.imageSmoothingEnabled = (scale * size[0]) / bitmap.width < 4;
    pen.drawImage(bitmap, 0, 0, ...size);
    for (const { rle, colour } of layers.filter((layer) => layer.rle)) {
      Object.assign(pen, { fillStyle: `${colour}59`, strokeStyle: colour, lineWidth: 1 / (dots * scale) });
      pen.fill(shapeOf(rle), "evenodd");
      pen.stroke(shapeOf(rle)); // a hairline is drawn many times faster than a wider one
    }
    pen.lineWidth = 2 / scale;
    for (const { prompt, colour } of [...layers, { prompt: { box: this.#press?.box }, colour: "#fff" }]) {
      if (prompt) paintPrompt(pen, prompt, colour, scale);
    }
  }
}

function paintPrompt(pen, { points, labels, box }, colour, scale) {
  pen.strokeStyle = colour;
  if (box) pen.strokeRect(box[0], box[1], box[2] - box[0], box[3] - box[1]);
  points?.forEach(([x, y], index) => {
    const isOff = labels?.[index] === 0;
    Object.assign(pen, { fillStyle: isOff ? "#d92d20" : colour, strokeStyle: "#fff" });
    pen.beginPath();
    pen.arc(x + 0.5, y + 0.5, 6 / scale, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
    if (isOff) pen.strokeRect(x + 0.5 - 2.5 / scale, y + 0.5, 5 / scale, 0);
  });
}
