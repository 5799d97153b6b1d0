// A video's track: the websocket, its masks so far, and its prompts. It touches no element.

import { json, key, pause } from "./api.js";

const AHEAD = 4;
const hex = (text) => Array.from(text, (sign) => sign.charCodeAt(0).toString(16).padStart(2, "0")).join("");

export class Track {
  /** Each frame's objects, and each object's prompts by frame. */
  frames = new Map();
  prompts = new Map();
  left = 0;
  isRunning = false;
  #sequence = 0;
  #credit = 0;
  #unanswered = [];
  #edits = 0;
  #idle = null;
  #socket = null;

  /** `onChange` gets the index of a frame that has come, if one has. */
  constructor(video, onChange, onError) {
    Object.assign(this, { video, onChange, onError });
  }

  /** Take up the video's latest track, if it has one. */
  async load() {
    const found = (await json("GET", "tracks")).tracks.findLast(({ options }) => options.video === this.video.id);
    if (!found) return;
    Object.assign(this, { id: found.id, engine: found.options.engine, left: found.left });
    this.#sequence = found.sequence;
    for (const edit of (await json("GET", `tracks/${this.id}/edits`)).edits) this.#note(edit);
    for (let start = 0; start !== null; ) {
      const page = await json("GET", `tracks/${this.id}/masks?start=${start}`);
      for (const { frame, objects } of page.frames) this.frames.set(frame, objects);
      start = page.next;
    }
    if (found.state === "running") this.run(true);
  }

  /** A prompted frame is tracked before any other, so one credit shows its mask while the rest waits. */
  edit(edit) {
    const undo = this.#note(edit);
    this.#unanswered.push({ edit, undo });
    this.#send(edit);
    if (edit.type === "prompt") this.#grant(1);
    this.onChange();
  }

  run(isRunning) {
    this.isRunning = isRunning;
    if (isRunning) this.#grant(Math.max(0, AHEAD - this.#credit));
    this.onChange();
  }

  get isBusy() {
    return this.#unanswered.length > 0 || this.#credit > 0;
  }

  close() {
    const socket = this.#socket;
    [this.#socket, this.isRunning, this.#credit] = [null, false, 0];
    socket?.close();
  }

  /** Gives what takes it back. */
  #note({ type, object, frame, ...prompt }) {
    const before = this.prompts;
    this.prompts = new Map(before);
    if (type === "prompt") this.prompts.set(object, new Map(before.get(object)).set(frame, prompt));
    if (type === "remove") {
      this.prompts.delete(object);
      for (const [index, objects] of this.frames) this.frames.set(index, objects.filter((one) => one.object !== object));
    }
    return () => (this.prompts = before);
  }

  /** A prompt outdates its object's masks up to the next prompt, and all before it if it is the first. */
  #outdate({ type, object, frame }) {
    const others = [...(this.prompts.get(object)?.keys() ?? [])], next = Math.min(...others.filter((one) => one > frame));
    const isFirst = others.every((one) => one >= frame);
    for (const [index, objects] of type === "prompt" ? this.frames : []) {
      if (index > frame ? index < next : index < frame && isFirst) this.frames.set(index, objects.filter((one) => one.object !== object));
    }
  }

  #grant(frames) {
    this.#credit += frames;
    this.#send({ type: "credit", frames });
  }

  /** Until it is open, what is to be sent waits as unanswered edits and credit. */
  #send(message) {
    if (!this.#socket) this.#connect();
    else if (this.#socket.isGreeted) this.#socket.send(JSON.stringify(message));
  }

  #connect() {
    const url = Object.assign(new URL("track", location), { protocol: location.protocol.replace("http", "ws") });
    const socket = (this.#socket = new WebSocket(url, ["evermask", ...(key() ? [`key.${hex(key())}`] : [])]));
    const greeting = this.id ? { type: "resume", track: this.id, after: this.#sequence } : { type: "start", video: this.video.id, engine: this.engine };
    socket.onopen = () => socket.send(JSON.stringify({ ...greeting, credit: 0 }));
    socket.onmessage = ({ data }) => socket === this.#socket && this.#hear(JSON.parse(data));
    socket.onclose = async () => {
      socket.isGreeted = false;
      if (socket !== this.#socket) return;
      this.isLost = true;
      this.onChange();
      await pause(1);
      if (socket === this.#socket) this.#connect();
    };
  }

  #hear(message) {
    const { type } = message;
    if (type === "opened") {
      Object.assign(this, { id: message.track.id, isLost: false });
      this.#socket.isGreeted = true;
      this.#idle = null;
      for (const { edit } of this.#unanswered) this.#send(edit);
      this.#send({ type: "credit", frames: this.#credit });
    } else if (type === "frame") {
      this.frames.set(message.frame, message.objects.filter(({ object }) => this.prompts.has(object)));
      [this.#sequence, this.left] = [message.sequence, message.left];
      this.#credit--;
      this.#idle = null;
      if (this.isRunning && this.#credit < AHEAD) this.#grant(1);
    } else if (type === "idle") {
      this.#idle = message;
    } else if (type === "accepted") {
      this.#edits = message.edits;
      this.#outdate(this.#unanswered.shift().edit);
    } else if (type === "error") {
      this.#fail(message);
    }
    // No second `idle` follows a refused edit, so the first is kept until every edit has its answer.
    if (this.#idle?.edits >= this.#edits && !this.#unanswered.length) {
      this.left = 0;
      this.close(); // or the credit that is left would track on from the next click
    }
    this.onChange(message.frame);
  }

  #fail({ about, problem }) {
    if (about === "message") this.#unanswered.shift()?.undo();
    if (about === "track") {
      this.close();
      this.#unanswered.splice(0)[0]?.undo();
    }
    this.onError(problem.detail);
  }
}
