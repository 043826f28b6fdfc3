// Keeps the table current. The daemon filters and cuts the list, so its length does not matter here.

import { STATES, count, details, element, figures, notes } from "./cells.js";

const REFRESH_MS = 3000;
const TIMEOUT_MS = 10000;
const PAGE_SIZE = 50;
const TITLE = document.title;

const byId = (id) => document.getElementById(id);
const keyOf = (query) => JSON.stringify([query.kafka_cluster, query.group, query.name, query.checkpoint]);

// The choice is kept in the address, so that a link shows the same queries.
const address = new URLSearchParams(location.search);
const choice = {
  filter: address.get("filter") ?? "",
  state: Object.hasOwn(STATES, address.get("state")) ? address.get("state") : "",
  limit: PAGE_SIZE,
};

const rows = new Map();
let newestRefresh = 0;
let timer;

// Rows outlive a refresh, and so do focus and selected text.
class Row {
  constructor(query) {
    this.group = query.group;
    this.isOpen = false;
    this.toggle = element("button", { type: "button", class: "name", "aria-expanded": false }, query.name);
    this.toggle.addEventListener("click", () => {
      this.isOpen = !this.isOpen;
      refresh();
    });
    const name = element("th", { scope: "row" }, this.toggle, element("small", {}, query.group ?? "no group"));
    this.figures = element("tr", {}, name, ...figures(query));
    this.notes = element("td", { colspan: this.figures.children.length });
    this.details = this.notes.cloneNode();
    this.body = element("tbody", {}, this.figures, element("tr", {}, this.notes), element("tr", {}, this.details));
  }

  show(query) {
    this.body.dataset.state = query.state;
    this.toggle.setAttribute("aria-expanded", this.isOpen);
    figures(query).forEach((cell, index) => replaceIfChanged(this.figures.children[index + 1], cell));
    fill(this.notes, notes(query));
    fill(this.details, this.isOpen ? details(query) : []);
  }
}

function replaceIfChanged(old, next) {
  if (!old.isEqualNode(next)) old.replaceWith(next);
}

function fill(cell, children) {
  cell.parentNode.hidden = children.length === 0;
  if (cell.children.length !== children.length) cell.replaceChildren(...children);
  else children.forEach((child, index) => replaceIfChanged(cell.children[index], child));
}

const parameters = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== ""));

async function ask(values) {
  const response = await fetch(`api/v1/queries?${parameters(values)}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

// Partitions are fetched only for the rows that are open.
async function load() {
  const open = [...rows.values()].filter((row) => row.isOpen && row.group !== null);
  const [report, ...full] = await Promise.all([
    ask({ ...choice, partitions: false }),
    ...open.map(({ group }) => ask({ group })),
  ]);
  const fuller = new Map(full.flatMap(({ queries }) => queries).map((query) => [keyOf(query), query]));
  return { ...report, queries: report.queries.map((query) => fuller.get(keyOf(query)) ?? query) };
}

async function refresh() {
  clearTimeout(timer);
  const thisRefresh = ++newestRefresh;
  const outcome = await load().catch((error) => error);
  if (thisRefresh !== newestRefresh) return;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  const hasFailed = outcome instanceof Error;
  document.body.classList.toggle("stale", hasFailed);
  say("offline", hasFailed ? "The daemon does not answer, so these figures are out of date. Trying again." : "");
  if (!hasFailed) show(outcome);
}

// A screen reader would repeat a text that is set again.
function say(id, text) {
  byId(id).hidden = text === "";
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function show({ time, states, matched, queries }) {
  const total = Object.values(states).reduce((sum, number) => sum + number);
  for (const button of byId("states").children) {
    const number = states[button.dataset.state] ?? total;
    button.firstChild.textContent = count(number);
    button.classList.toggle("none", number === 0);
    button.setAttribute("aria-pressed", button.dataset.state === choice.state);
  }
  showRows(queries);
  const troubled = states.failing + states.stalled;
  document.title = troubled ? `(${count(troubled)}) ${TITLE}` : TITLE;
  byId("queries").hidden = matched === 0;
  byId("rest").hidden = queries.length === matched;
  say("shown", `The worst ${count(queries.length)} of ${count(matched)} queries.`);
  say("updated", `Updated ${new Date(time).toLocaleTimeString()}`);
  const whyEmpty = total ? "No query matches." : "This daemon has no queries now. They appear here as it finds them.";
  say("empty", matched ? "" : whyEmpty);
}

function showRows(queries) {
  const focused = document.activeElement;
  const wanted = new Map(queries.map((query) => [keyOf(query), query]));
  for (const [key, row] of rows) {
    if (wanted.has(key)) continue;
    row.body.remove();
    rows.delete(key);
  }
  let previous = byId("queries").tHead;
  for (const [key, query] of wanted) {
    if (!rows.has(key)) rows.set(key, new Row(query));
    const row = rows.get(key);
    row.show(query);
    if (previous.nextElementSibling !== row.body) previous.after(row.body);
    previous = row.body;
  }
  // Moving a row takes the focus from it.
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
}

function choose(change) {
  Object.assign(choice, { limit: PAGE_SIZE }, change);
  history.replaceState(null, "", `?${parameters({ filter: choice.filter, state: choice.state })}`);
  refresh();
}

for (const [state, label] of [["", "All"], ...Object.entries(STATES)]) {
  const button = element("button", { type: "button", "data-state": state }, element("b", {}), ` ${label}`);
  button.addEventListener("click", () => choose({ state: choice.state === state ? "" : state }));
  byId("states").append(button);
}
byId("filter").value = choice.filter;
byId("filter").addEventListener("input", ({ target }) => choose({ filter: target.value.trim() }));
byId("more").addEventListener("click", () => choose({ limit: choice.limit + PAGE_SIZE }));
document.addEventListener("visibilitychange", refresh);
refresh();
