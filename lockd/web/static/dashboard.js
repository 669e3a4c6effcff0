// Keeps the page current. The server renders everything; this waits for news and fetches the page again.

import { morph } from "./morph.js";

const SHORTEST_GAP_MS = 1000;
const RETRY_MS = 2000;
// Above the time for which the server holds /changes.
const PATIENCE_MS = 9000;

const page = document.getElementById("page");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// The server words the times, so it has to be told the zone.
function announceZone() {
  const zone = `${Intl.DateTimeFormat().resolvedOptions().timeZone}|${-new Date().getTimezoneOffset()}`;
  document.cookie = `lockd_zone=${zone}; path=/; max-age=31536000; samesite=lax`;
  return zone;
}

function report(trouble) {
  const outage = document.getElementById("outage");
  const text = trouble ? `${trouble}. This page shows ${page.dataset.asOf}, and keeps trying.` : "";
  // A screen reader would read it out again at every change.
  if (outage.textContent !== text) outage.textContent = text;
  document.body.dataset.connection = trouble ? "lost" : "live";
  document.getElementById("connection").textContent = trouble ? "Not live" : "Live";
  document.title = (trouble ? "Not live: " : "") + document.title.replace(/^Not live: /, "");
}

function get(address) {
  return fetch(address, { signal: AbortSignal.timeout(PATIENCE_MS) });
}

// Returns what is wrong, if anything.
async function refresh() {
  const response = await get(location.href);
  if (response.redirected) {
    // The key has been revoked, or its user has signed out in another tab.
    location.assign(response.url);
    return "You are signed out";
  }
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!fresh.getElementById("page")) throw new Error("a proxy answered in lockd's place");
  if (response.status >= 500) return `lockd cannot answer: ${fresh.getElementById("problem").textContent}`;
  morph(page, fresh.getElementById("page"));
  morph(document.getElementById("as-of"), fresh.getElementById("as-of"));
  document.title = fresh.title;
  return null;
}

// A browser allows a host six connections, which a few forgotten tabs would use up.
async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

async function follow(isCurrent) {
  if (isCurrent) report(null);
  for (;;) {
    let trouble;
    try {
      if (isCurrent) await Promise.all([get(`/changes?after=${page.dataset.cursor}`), sleep(SHORTEST_GAP_MS)]);
      await untilVisible();
      trouble = await refresh();
    } catch {
      trouble = "Lost contact with lockd";
    }
    report(trouble);
    isCurrent = !trouble;
    if (trouble) await sleep(RETRY_MS);
  }
}

const zone = announceZone();
if ("cursor" in page.dataset) follow(zone === page.dataset.zone && !document.getElementById("error"));
