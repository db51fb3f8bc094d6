// Shows the view that the address names. A file holds its views, and a live page fetches them.

const POLL_MS = 1000;
const view = document.getElementById("view");
const contents = JSON.parse(document.getElementById("contents")?.textContent ?? "null");
const [opening, pageTitle] = [view.innerHTML, document.title];
const scrolls = new Map();
let [turn, shown] = [0, {}];

const placeNow = () => new URLSearchParams(location.hash.slice(1));
const all = (root, selector) => [...root.querySelectorAll(selector)];

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

async function fromFile(place) {
  if (!place.size && contents.home != null) place.set("key", contents.home);
  if (place.has("key")) {
    if (place.get("key") === contents.home) return opening;
    const found = contents.keys.find(([key]) => key === place.get("key"));
    return found ? unpack(found[1]) : '<section><p class="card">This file has no view of that key. <a href="#">Go to its start.</a></p></section>';
  }
  if (!contents.rows) return opening;
  if (place.get("show") === "alerts") return unpack(contents.alerts);
  const page = document.createElement("div");
  page.append(parse(contents.overview ? await unpack(contents.overview) : opening));
  contents.table ??= JSON.parse(await unpack(contents.rows));
  const [text, wanted, skip] = [(place.get("q") ?? "").toLowerCase(), place.get("status"), +place.get("skip")];
  const rows = contents.table
    .filter(([key, status]) => key.toLowerCase().includes(text) && (!wanted || status === wanted))
    .sort(([one], [other]) => (other.toLowerCase() === text) - (one.toLowerCase() === text));
  const pager = page.querySelector(".pager").dataset;
  pager.total = rows.length;
  page.querySelector("tbody").innerHTML = rows.slice(skip, skip + +pager.size).map((row) => row[2]).join("");
  return page.innerHTML;
}

// The address may hold a user's name and token, which `fetch` would refuse.
async function ask(path) {
  const address = new URL(path, location.origin + location.pathname);
  const answer = await fetch(address, { signal: AbortSignal.timeout(10000) });
  if (!answer.ok) throw new Error(answer.statusText);
  return answer;
}

// Hides all of a key's view but what is about the chosen persona or alert.
function focusOn(page, place) {
  const modes = ["alert", "persona"].filter((name) => place.has(name));
  const mode = place.has("key") ? (modes[0] ?? place.get("show") ?? "key") : "";
  const alert = place.get("alert");
  const ofAlert = all(page, "[data-alert]").find((row) => row.dataset.alert === alert);
  const persona = ofAlert?.dataset.persona || place.get("persona");
  for (const part of all(page, "[data-in], [data-persona], [data-alert]")) {
    const { in: within, persona: personas, alert: own } = part.dataset;
    part.hidden =
      within?.split(" ").includes(mode) === false ||
      Boolean(persona && personas?.split(" ").includes(persona) === false) ||
      Boolean(alert && own !== undefined && own !== alert);
  }
  for (const part of all(page, "[data-needs]")) {
    part.hidden ||= all(part, part.dataset.needs).every((each) => each.hidden);
  }
  const heading = page.querySelector("#focus");
  const subject = alert ? ofAlert : all(page, "#lives [data-persona]").find((row) => !row.hidden);
  const names = { alerts: "Alerts", personas: "Personas, present and former" };
  if (heading) heading.textContent = names[mode] ?? subject?.dataset.name ?? "The history no longer has this";
  const alerts = all(page, "[data-alert]").flatMap((row) => (row.hidden ? [] : row.dataset.alert));
  chosen = { persona, alert, alerts: modes.length ? new Set(alerts) : undefined };
}

function changed(place, name, value) {
  const other = new URLSearchParams(place);
  other.delete("skip");
  value ? other.set(name, value) : other.delete(name);
  return `#${other.size ? other : "show=keys"}`;
}

// Makes the filters and the pager agree with the address.
function setControls(page, place) {
  for (const chip of all(page, "[data-status]")) {
    chip.href = changed(place, "status", chip.dataset.status);
    if (chip.dataset.status === (place.get("status") ?? "")) chip.setAttribute("aria-current", "true");
  }
  for (const pager of all(page, ".pager")) {
    const [skip, size, total] = [+place.get("skip") || 0, +pager.dataset.size, +pager.dataset.total];
    const [first, last, count] = [skip + 1, Math.min(skip + size, total), total].map((n) => n.toLocaleString("en"));
    const [words, earlier, later] = pager.children;
    words.textContent = total ? `${first} to ${last} of ${count}` : `No ${pager.dataset.noun} to show.`;
    words.hidden = total > 0 && total <= size;
    Object.assign(earlier, { hidden: !skip, href: changed(place, "skip", Math.max(skip - size, 0)) });
    Object.assign(later, { hidden: skip + size >= total, href: changed(place, "skip", skip + size) });
  }
}

// Changes only what differs, so that focus, typing, selection and zoom outlast an update.
function morph(old, fresh) {
  const news = [...fresh.childNodes];
  for (const extra of [...old.childNodes].slice(news.length)) discard(extra);
  news.forEach((node, at) => {
    const own = old.childNodes[at];
    const isChart = (each) => each.dataset?.figure !== undefined;
    if (!own) return old.append(node);
    if (own.nodeName !== node.nodeName || own.id !== node.id || isChart(own) !== isChart(node)) {
      own.before(node);
      return discard(own);
    }
    if (own.isEqualNode(node)) return;
    if (!(node instanceof Element)) return void (own.nodeValue = node.nodeValue);
    const kept = isChart(own) ? "class" : "open";
    for (const name of new Set([...own.getAttributeNames(), ...node.getAttributeNames()])) {
      if (name !== kept) node.hasAttribute(name) ? own.setAttribute(name, node.getAttribute(name)) : own.removeAttribute(name);
    }
    if (!isChart(own)) morph(own, node);
  });
}

function discard(node) {
  if (node instanceof Element) [node, ...all(node, ".chart")].forEach((each) => each.drawn && Plotly.purge(each));
  node.remove();
}

async function show() {
  const [own, hash, place] = [++turn, location.hash, placeNow()];
  const hasMoved = hash !== shown.hash;
  if (hasMoved) delete view.dataset.ready;
  const html = contents ? await fromFile(place) : await (await ask(`view?${place}`)).text();
  if (own !== turn) return;
  if (hasMoved || html !== shown.html) {
    const page = parse(html);
    const home = page.querySelector("[data-key]");
    if (home && !place.size) place.set("key", home.dataset.key);
    focusOn(page, place);
    setControls(page, place);
    const isFiltering = page.querySelector("#search") && view.querySelector("#search");
    if (hasMoved && !isFiltering) [...view.childNodes].forEach(discard);
    morph(view, page);
    if (hasMoved) arrive(place, isFiltering);
    shown = { hash, html };
  }
  await drawAll();
  if (location.hash === hash) view.dataset.ready = hash;
}

function arrive(place, isFiltering) {
  const [search, text] = [view.querySelector("#search"), place.get("q") ?? ""];
  if (search && search.value !== text) search.value = text;
  const subject = place.get("entity") ?? (place.size && location.hash ? place.get("key") : null);
  document.title = subject === null ? pageTitle : `${subject} · ${pageTitle}`;
  if (!isFiltering && shown.html) view.focus({ preventScroll: true });
  if (shown.html) scrollTo(0, scrolls.get(location.hash) ?? 0);
}

// Going back returns to where the reader was, and a link starts at the top.
history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  scrolls.set(shown.hash, scrollY);
  show().catch(lost);
});
addEventListener("click", ({ target }) => scrolls.delete(target.closest?.("a")?.hash));
view.addEventListener("input", ({ target }) => {
  if (target.id !== "search") return;
  history.replaceState(null, "", changed(placeNow(), "q", target.value));
  show().catch(lost);
});
view.addEventListener("submit", (event) => {
  event.preventDefault();
  const { value } = event.target.querySelector("input");
  if (event.target.dataset.go === "q") view.querySelector("#keys tbody a")?.click();
  else if (value) location.hash = new URLSearchParams({ entity: value });
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input") || !view.querySelector("input")) return;
  event.preventDefault();
  view.querySelector("input").focus();
});

function announce({ headline, level, notices }) {
  Object.assign(document.getElementById("pulse"), { textContent: headline, className: level });
  const lines = document.createDocumentFragment();
  for (const { level: className, text: textContent } of notices) {
    lines.append(Object.assign(document.createElement("p"), { className, textContent }));
  }
  morph(document.getElementById("notices"), lines);
}

function lost(error) {
  if (contents) throw error;
  const text = "This page has lost its server, and is out of date. It keeps trying.";
  announce({ headline: "Server lost", level: "alert", notices: [{ level: "alert", text }] });
}

async function keepCurrent(version) {
  try {
    if (!document.hidden || !version) {
      const liveness = await (await ask("api/status")).json();
      announce(liveness);
      if (liveness.version !== version || location.hash !== shown.hash) await show();
      version = liveness.version;
    }
  } catch (error) {
    lost(error);
  }
  setTimeout(keepCurrent, POLL_MS, version);
}

contents ? show() : keepCurrent();
