// A zip with no compression, since pictures have their own. Browsers have no call for it.

const CRC = Uint32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

function checksum(bytes) {
  let sum = ~0;
  for (let at = 0; at < bytes.length; at++) sum = (sum >>> 8) ^ CRC[(sum ^ bytes[at]) & 255];
  return ~sum;
}

const short = (...values) => new Uint16Array(values);
const long = (...values) => new Uint32Array(values);

/** From pairs of a path and a Blob. */
export async function zip(files) {
  const bodies = [], listing = [];
  let offset = 0;
  for (const [path, file] of files) {
    const name = new TextEncoder().encode(path), sum = checksum(new Uint8Array(await file.arrayBuffer()));
    // Version 2.0, names in UTF-8, stored, and the first day of 1980.
    const shared = [short(20, 0x800, 0, 0, 33), long(sum, file.size, file.size), short(name.length, 0)];
    listing.push(long(0x02014b50), short(20), ...shared, short(0, 0, 0), long(0, offset), name);
    bodies.push(new Blob([long(0x04034b50), ...shared, name, file]));
    offset += bodies.at(-1).size;
  }
  if (offset >= 2 ** 32) throw new Error("The kept pictures are over 4 GiB. Remove some that have been trained on.");
  const list = new Blob(listing);
  return new Blob([...bodies, list, long(0x06054b50), short(0, 0, files.length, files.length), long(list.size, offset), short(0)]);
}
