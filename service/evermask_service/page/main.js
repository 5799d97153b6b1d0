// The three views, and what goes to whichever is open: keys, drops and pastes.

import { json, pause } from "./api.js";
import { $, complain } from "./dom.js";
import * as modules from "./modules.js";
import * as picture from "./picture.js";
import * as teach from "./teach.js";
import * as video from "./video.js";

const VIEWS = { picture, video, modules };
let view;

function route() {
  const name = Object.keys(VIEWS).find((name) => location.hash === `#${name}`) ?? "picture";
  for (const other in VIEWS) $(other).hidden = other !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}`;
  return (view = VIEWS[name]).enter();
}

async function greet() {
  for (; ; await pause(2)) {
    try {
      return ($("server").textContent = (await json("GET", "ready")).device);
    } catch (error) {
      $("server").textContent = error.message;
    }
  }
}

function receive(event, { files }) {
  if (!files.length || event.target.matches("input[type=file]")) return;
  event.preventDefault();
  return view.take?.([...files]);
}

onhashchange = route;
onunhandledrejection = ({ reason }) => complain(reason);
ondragover = (event) => event.preventDefault();
ondrop = (event) => receive(event, event.dataTransfer);
document.onpaste = (event) => receive(event, event.clipboardData);
onkeydown = (event) => {
  const key = event.key.toLowerCase(), { target } = event;
  const isTaken = target.closest("dialog, select, input:not([type=range], [type=file])") || (["enter", " "].includes(key) && target.matches("button, a, input[type=file]"));
  if (isTaken || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z") || !view.keys?.[key]) return;
  event.preventDefault();
  view.keys[key]();
};
// After a click with the pointer, Enter and Space are the view's shortcuts again.
onclick = ({ detail, target }) => detail && target.closest("button, a")?.blur();
$("toast").lastChild.onclick = () => ($("toast").hidden = true);

route();
greet();
modules.registry.reload().then(teach.start);
