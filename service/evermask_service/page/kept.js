// Accepted masks with their pictures, in the browser's IndexedDB. The database's version is their format's.

const done = (request, event = "onsuccess") =>
  new Promise((resolve, reject) => {
    request[event] = () => resolve(request.result);
    request.onerror = request.onabort = () =>
      reject(new Error(`The browser cannot store the kept masks (${request.error?.name}). Free some of its space.`));
  });

const opening = indexedDB.open("evermask", 1);
opening.onupgradeneeded = () => opening.result.createObjectStore("kept", { keyPath: ["domain", "id"] });
const database = done(opening);

async function change(write) {
  const transaction = (await database).transaction("kept", "readwrite", { durability: "strict" });
  write(transaction.objectStore("kept"));
  await done(transaction, "oncomplete");
}

/** A record has a `domain`, the picture's `id`, `name`, `file`, `size` and `thumbnail`, and its `masks`. */
export const put = (record) => change((store) => store.put(record));
export const drop = ({ domain, id }) => change((store) => store.delete([domain, id]));
export const all = async () => done((await database).transaction("kept").objectStore("kept").getAll());
