// One open picture: its objects, their history, and the server's answers. It touches no element.

import { call, form, json } from "./api.js";
import { withMark } from "./stage.js";

const NOT_HELD = "urn:evermask:image-not-held";

export class Sheet {
  /** An object is `{id, prompt}`. Prompts are never changed, so undoing one finds its answers again. */
  objects = [{ id: 1, prompt: null }];
  chosen = 1;
  history = [];
  #answers = new Map();

  constructor(file) {
    this.file = file;
  }

  async load() {
    const reply = await call("POST", "images/preview", form({ image: this.file }));
    this.size = reply.headers.get("X-Size").split("x").map(Number);
    this.bitmap = await createImageBitmap(await reply.blob());
  }

  mark(mark) {
    const prompt = withMark(this.objects.find(({ id }) => id === this.chosen).prompt ?? {}, mark);
    this.#change(this.objects.map((one) => (one.id === this.chosen ? { ...one, prompt, before: one.prompt } : one)));
  }

  add() {
    const id = this.objects.find(({ prompt }) => !prompt)?.id ?? this.objects.at(-1).id + 1;
    if (id > this.objects.at(-1).id) this.#change([...this.objects, { id, prompt: null }]);
    this.chosen = id;
  }

  remove(id = this.chosen) {
    const rest = this.objects.filter((one) => one.id !== id);
    this.#change(rest.length ? rest : [{ id: 1, prompt: null }]);
    if (id === this.chosen) this.chosen = this.objects.at(-1).id;
  }

  undo() {
    Object.assign(this, this.history.pop());
  }

  /** After the modules have changed. */
  forget() {
    this.#answers = new Map();
  }

  /** The reply to a prompt, or with none, to the picture alone. Undefined until it has come. */
  reply(module, prompt = null) {
    return this.#of(module).get(prompt)?.reply;
  }

  masks(module) {
    return this.objects.flatMap(({ prompt }) => this.reply(module, prompt)?.masks ?? []).filter(({ area }) => area);
  }

  /** One promise for each answer that is still missing. */
  ask(module) {
    const answers = this.#of(module), prompts = new Set([null, ...this.objects.map(({ prompt }) => prompt)]);
    return [...prompts].filter((prompt) => !answers.get(prompt)?.reply).map((prompt) => {
      if (!answers.has(prompt)) {
        const answer = {};
        answer.coming = this.#post(prompt ? "segment" : "images", { ...prompt, module }).then(
          (reply) => (answer.reply = reply),
          (error) => answers.delete(prompt) && Promise.reject(error),
        );
        answers.set(prompt, answer);
      }
      return answers.get(prompt).coming;
    });
  }

  #of(module) {
    if (!this.#answers.has(module)) this.#answers.set(module, new Map());
    return this.#answers.get(module);
  }

  #change(objects) {
    this.history.push({ objects: this.objects, chosen: this.chosen });
    this.objects = objects;
  }

  async #post(path, fields) {
    try {
      if (this.id) return await json("POST", path, { ...fields, image_id: this.id });
    } catch (error) {
      if (error.type !== NOT_HELD) throw error;
    }
    const reply = await json("POST", path, form({ ...JSON.parse(JSON.stringify(fields)), image: this.file }));
    this.id = reply.image_id;
    return reply;
  }
}
