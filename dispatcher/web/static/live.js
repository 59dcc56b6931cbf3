// Keeping the page up to date. The server streams a version, and the page fetches itself when that changes.

import { all, parse } from "./dom.js";
import { guarding } from "./guard.js";
import { morph } from "./morph.js";

export const FROM_SCRIPT = { "X-Requested-With": "fetch" };
export const AWAY = "The server is away, so this page may be out of date. Queued decisions are stored, and go on when it is back.";
const CHANGED = "This item has changed since you opened it. Reload it before you decide.";
const SILENCE_MILLISECONDS = 15_000; // the server sends something every five seconds
const REST_MILLISECONDS = 1_000;
const FOLLOW_PIXELS = 120;

const main = document.querySelector("main");
let stream, silence;
let shownVersion = main.dataset.version;
let latestVersion = shownVersion;
let isCatchingUp = false;
let hasOwnRefusal = false;
let ownTrouble = "";
let lastRefresh = Promise.resolve();

/** Show a message in place of the status line, or take it away. */
export function showTrouble(message) {
  const trouble = document.getElementById("trouble");
  trouble.hidden = !message;
  trouble.firstElementChild.textContent = message;
  document.body.toggleAttribute("data-away", message === AWAY);
}

/** Show why the server has rejected a form, until another is sent. A refresh must not take that away before it is read. */
export function showOwnTrouble(message) {
  ownTrouble = message;
  if (message) showTrouble(message);
}

/** Show the status line that answers a refused form, until it is dismissed or another form is sent. */
export function showOwnRefusal(html) {
  hasOwnRefusal = Boolean(html);
  if (html) morph(document.getElementById("notices"), parse(html).getElementById("notices"));
}

addEventListener("click", ({ target }) => {
  if (target.id !== "own-refusal") return;
  showOwnRefusal(null);
  refresh();
});

const transcriptEnd = () => document.querySelector("[data-grows] > :last-child");

/** Whether the reader is at the end of a transcript that may grow, and not reading something above or below it. */
function isFollowing() {
  const bottom = transcriptEnd()?.getBoundingClientRect().bottom;
  return bottom > 0 && bottom < innerHeight + FOLLOW_PIXELS;
}

const showTranscriptEnd = () => transcriptEnd()?.scrollIntoView({ block: "end" });

export const errorIn = (page) => page.getElementById("error")?.textContent ?? "The server has refused the request.";

/** Fetch the page again. Refreshes take turns, so that an older copy never replaces a newer one. */
export const refresh = () => (lastRefresh = lastRefresh.then(fetchAndShow).catch(() => showTrouble(AWAY)));

async function fetchAndShow() {
  const address = new URL(main.dataset.refresh ?? "", location.href);
  if (isFollowing()) address.searchParams.set("page", "last");
  // The server keeps these rows in their places, even those that have been decided.
  for (const { dataset } of all("[data-group]")) address.searchParams.append("row", `${dataset.group}:${dataset.item}`);
  const response = await fetch(address, { headers: FROM_SCRIPT, signal: AbortSignal.timeout(60_000) });
  const page = parse(await response.text());
  if (document.body.inert) return; // the page is being left
  if (!response.ok) return showTrouble(errorIn(page));

  const fresh = page.querySelector("main");
  // Work that is being read is never swapped for other work, which the same key would then accept.
  const isReplaced = main.dataset.shown && fresh.dataset.shown && main.dataset.shown !== fresh.dataset.shown;
  const wasFollowing = isFollowing();
  shownVersion = fresh.dataset.version;
  showTrouble(isReplaced ? CHANGED : ownTrouble);
  const rows = all("[data-item]").map((row) => [row, row.getBoundingClientRect().height]);
  guarding(() => {
    for (const [row, height] of rows) row.style.minHeight = `${height}px`;
    if (!hasOwnRefusal) morph(document.getElementById("notices"), page.getElementById("notices"));
    if (isReplaced || "isEditor" in main.dataset) return;
    document.title = page.title;
    morph(main, fresh);
  });
  if (wasFollowing) showTranscriptEnd();
  document.dispatchEvent(new Event("refreshed"));
}

async function catchUp() {
  if (isCatchingUp) return;
  isCatchingUp = true;
  for (let asked; asked !== latestVersion; ) {
    asked = latestVersion;
    if (asked === shownVersion && !("away" in document.body.dataset)) break;
    await refresh();
    await new Promise((resolve) => setTimeout(resolve, REST_MILLISECONDS));
  }
  isCatchingUp = false;
}

function expectEventWithin(milliseconds) {
  clearTimeout(silence);
  silence = setTimeout(() => refresh().then(connect), milliseconds);
}

/** Open the stream while the tab is visible. A browser allows only six connections to one server. */
function connect() {
  stream?.close();
  clearTimeout(silence);
  if (document.hidden) return;
  stream = new EventSource("/events");
  stream.onmessage = ({ data }) => {
    latestVersion = JSON.parse(data)[main.dataset.follows];
    expectEventWithin(SILENCE_MILLISECONDS);
    catchUp();
  };
  stream.onerror = () => {
    stream.close();
    expectEventWithin(REST_MILLISECONDS);
  };
  expectEventWithin(SILENCE_MILLISECONDS);
}

document.addEventListener("visibilitychange", connect);
connect();
if (!location.hash) showTranscriptEnd();
