// Where unsent text is kept. It outlasts the tab, and never leaves this browser.

const unstored = new Map(); // what the browser has refused to store, by key

/** Return the list that is stored under a key. */
export function load(key) {
  try {
    return unstored.get(key) ?? JSON.parse(localStorage.getItem(key)) ?? [];
  } catch {
    return [];
  }
}

export function save(key, list) {
  try {
    if (list.length) localStorage.setItem(key, JSON.stringify(list));
    else localStorage.removeItem(key);
    unstored.delete(key);
  } catch {
    unstored.set(key, list);
  }
}

addEventListener("beforeunload", (event) => {
  if ([...unstored.values()].some((list) => list.length)) event.preventDefault(); // the browser asks first
});
