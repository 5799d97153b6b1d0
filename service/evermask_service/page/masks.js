// COCO RLE, as shapes to paint and as files.

/** The text holds each run in groups of five bits, and from the fourth on as a difference from two before. */
function runsOf(text) {
  const runs = [];
  for (let at = 0; at < text.length; ) {
    let value = 0, weight = 1, group;
    do {
      group = text.charCodeAt(at++) - 48;
      value += (group & 31) * weight;
      weight *= 32;
    } while (group & 32);
    runs.push(value - (group & 16 ? weight : 0) + (runs.length > 2 ? runs.at(-2) : 0));
  }
  return runs;
}

/** For each column, the rows at which the mask begins and ends. */
function columnsOf({ size: [height, width], counts }) {
  const columns = Array.from({ length: width }, () => []);
  let at = 0;
  runsOf(counts).forEach((run, index) => {
    const end = at + run;
    for (let x = Math.floor(at / height); index % 2 && x * height < end; x++) {
      columns[x].push(Math.max(0, at - x * height), Math.min(height, end - x * height));
    }
    at = end;
  });
  return columns;
}

const shapes = new WeakMap();

/** Closed outlines along pixel edges, for filling by the even-odd rule. No pixels are laid out. */
export function shapeOf(rle) {
  if (!shapes.has(rle)) shapes.set(rle, outline(columnsOf(rle)));
  return shapes.get(rle);
}

/** Each end is an edge across its column. Where two columns meet, their edges' tips pair up in order of height. */
function outline(columns) {
  const tips = [], path = new Path2D();
  let arriving = [];
  [...columns, []].forEach((ends, x) => {
    const leaving = ends.map((y) => ({ x, y }));
    const meeting = [...arriving, ...leaving].sort((a, b) => a.y - b.y);
    meeting.forEach((tip, index) => (tip.upright = meeting[index ^ 1]));
    arriving = leaving.map((tip) => (tip.across = { x: x + 1, y: tip.y, across: tip }));
    for (const tip of leaving) tips.push(tip);
  });
  for (let tip of tips) {
    if (tip.isDrawn) continue;
    path.moveTo(tip.x, tip.y);
    for (; !tip.isDrawn; tip = tip.across.upright) {
      const { across } = tip;
      tip.isDrawn = across.isDrawn = true;
      if (across.y !== across.upright.y) {
        path.lineTo(across.x, across.y);
        path.lineTo(across.x, across.upright.y);
      }
    }
    path.closePath();
  }
  return path;
}

/** White on black for one object, and a colour for each of several. */
export function asPng(rles) {
  const [height, width] = rles[0].size, canvas = new OffscreenCanvas(width, height), pen = canvas.getContext("2d");
  pen.fillRect(0, 0, width, height);
  rles.forEach((rle, index) => {
    pen.fillStyle = rles.length > 1 ? `hsl(${(index * 137.5) % 360} 90% 55%)` : "#fff";
    pen.fill(shapeOf(rle), "evenodd");
  });
  return canvas.convertToBlob();
}

/** Each picture has a `name`, a `size` and `masks`. */
export function asCoco(pictures, category) {
  const images = pictures.map(({ name, size: [width, height] }, index) => ({ id: index + 1, file_name: name, width, height }));
  const annotations = pictures
    .flatMap(({ masks }, index) => masks.map((mask) => [index + 1, mask]))
    .map(([image_id, { rle, area, box: [x0, y0, x1, y1] }], index) => ({
      id: index + 1, image_id, category_id: 1, segmentation: rle, area, bbox: [x0, y0, x1 - x0, y1 - y0], iscrowd: 0,
    }));
  return new Blob([JSON.stringify({ images, annotations, categories: [{ id: 1, name: category }] })]);
}
