// Elements are built from nodes and never from markup, so users' names stay text.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function complain(error) {
  $("toast").firstChild.textContent = error.message ?? error;
  $("toast").hidden = false;
}

/** Cover a stage with a heading and a next step, or with neither, uncover it. */
export function cover(id, heading, advice) {
  $(id).hidden = !heading;
  $(id).replaceChildren(make("h3", {}, heading), make("p", { className: "quiet" }, advice));
}

export function save(name, blob) {
  const link = make("a", { download: name, href: URL.createObjectURL(blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export const stem = (name) => name.replace(/\.[^.]*$/, "");

export function onFiles(id, take) {
  $(id).onchange = ({ target }) => {
    const files = [...target.files];
    target.value = "";
    return files.length && take(files);
  };
}

const COLOURS = ["#22d3ee", "#fbbf24", "#f472b6", "#a3e635", "#a78bfa", "#fb923c", "#60a5fa", "#f87171"];
export const colour = (id) => COLOURS[(id - 1) % COLOURS.length];

export function objectRow(id, { isChosen, note, choose, remove }) {
  const swatch = make("i");
  swatch.style.background = colour(id);
  return make(
    "li",
    { ariaCurrent: isChosen },
    make("button", { onclick: choose }, swatch, `Object ${id}`, make("span", { className: "quiet" }, note)),
    make("button", { onclick: remove, ariaLabel: `Remove object ${id}` }, "×"),
  );
}
