// The table's rows. They outlive a refresh, and what the reader is looking at stays where it is.

import { figures, note, notes, subtitle, toneOf } from "./cells.js";
import { batchChart } from "./charts.js";
import { facts, partitions } from "./details.js";
import { element, holdsSelection, patch } from "./dom.js";
import { count } from "./words.js";

const GONE = "The daemon no longer lists this query, so these figures are out of date.";
// The `steady_rank` of the queries that the daemon folds.
const UNWATCHED = 2;

const table = document.getElementById("queries");
const headings = [...table.tHead.rows[0].cells].slice(1);
const rows = new Map();
const causes = element("tbody", { id: "causes", "data-state": "failing" });

// The name comes first, because rows of one rank are sorted by this.
const keyOf = (query) => [query.name, query.group, query.kafka_cluster, query.checkpoint].join("\0");

class Row {
  constructor(query) {
    this.key = keyOf(query);
    this.isOpen = false;
    this.toggle = element("button", { type: "button", class: "name", value: query.name }, query.name);
    this.subtitle = element("small", {});
    this.cells = headings.map(({ className, textContent }) => element("td", { class: className, "data-heading": textContent }));
    this.notes = element("td", { colspan: headings.length + 1 });
    this.facts = element("dl", {});
    this.batches = element("div", { class: "batches" });
    this.partitions = element("div", { class: "partitions" });
    this.body = element(
      "tbody",
      {},
      element("tr", { class: "figures" }, element("th", { scope: "row" }, this.toggle, this.subtitle), ...this.cells),
      element("tr", { class: "notes" }, this.notes),
      element("tr", { class: "details" }, element("td", { colspan: headings.length + 1 }, this.facts, this.batches, this.partitions)),
    );
  }

  // A row that the reader is using stays in the list, whatever happens to its query.
  get isInUse() {
    return this.isOpen || this.body.contains(document.activeElement) || holdsSelection(this.body);
  }

  // Once it is off the screen, it would hide new trouble far down the list. A move would end a selection, though.
  get keepsPlace() {
    return this.isInUse && (this.isOnScreen || holdsSelection(this.body));
  }

  get isOnScreen() {
    const { top, bottom } = this.body.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  }

  draw() {
    const { query, isOpen, isGone } = this;
    this.body.dataset.state = toneOf(query);
    this.body.classList.toggle("open", isOpen);
    this.body.classList.toggle("gone", isGone);
    this.toggle.setAttribute("aria-expanded", isOpen);
    patch(this.subtitle, subtitle(query));
    const contents = figures(query);
    for (const cell of this.cells) patch(cell, contents[cell.className]);
    patch(this.notes, isGone ? [note("", { message: GONE })] : notes(query));
    patch(this.facts, isOpen ? facts(query) : []);
    patch(this.batches, isOpen ? batchChart(query) : []);
    const isPaused = isOpen && holdsSelection(this.partitions);
    this.partitions.classList.toggle("paused", isPaused);
    if (!isPaused) patch(this.partitions, isOpen ? partitions(query.partitions ?? []) : []);
  }
}

export const namesInUse = () => [...rows.values()].filter((row) => row.isInUse).map((row) => row.query.name);
export const focusRow = (query) => rows.get(keyOf(query)).toggle.focus();

export function clearRows() {
  for (const row of rows.values()) row.body.remove();
  rows.clear();
  causes.remove();
}

// Needs no answer from the daemon, so a row opens while it is down too. Returns the names of the open rows.
export function toggleRow(within) {
  const row = [...rows.values()].find(({ body }) => body.contains(within));
  row.isOpen = !row.isOpen;
  row.draw();
  return [...new Set([...rows.values()].filter((it) => it.isOpen).map((it) => it.query.name))];
}

// `named` has the answers for the names that the daemon was asked for, and `missing` those that it does not know.
export function showRows({ queries, named, missing, folded }, open) {
  const listed = new Map(queries.map((query) => [keyOf(query), query]));
  // Two queries can share a name. One that is on the page does not bring the other along.
  const isKnown = (query) => listed.has(keyOf(query)) || rows.has(keyOf(query));
  const knownNames = new Set(named.filter(isKnown).map((query) => query.name));
  for (const query of named.filter((it) => isKnown(it) || !knownNames.has(it.name))) listed.set(keyOf(query), query);
  for (const [key, query] of listed) {
    if (!rows.has(key)) rows.set(key, new Row(query));
    rows.get(key).query = query;
  }

  const focused = document.activeElement;
  const names = new Set([...listed.values()].map((query) => query.name));
  const moving = [...rows.values()].filter((row) => row.rank !== row.query.steady_rank && !row.keepsPlace);
  for (const [key, row] of rows) {
    // A query that is listed under another key, such as a new group, has a new row already.
    if (listed.has(key) || (row.isInUse && !names.has(row.query.name))) continue;
    rows.delete(key);
    row.body.remove();
  }
  for (const row of moving) row.body.remove();
  const namesOfOpenRows = new Set([...rows.values()].filter((row) => row.isOpen).map((row) => row.query.name));
  for (const row of rows.values()) {
    const { name, steady_rank } = row.query;
    if (!row.body.isConnected) row.rank = steady_rank;
    row.isOpen = open.includes(name) && (row.isOpen || !namesOfOpenRows.has(name));
    row.isGone = missing.includes(name);
    row.draw();
  }
  drawCauses(folded);

  const parts = [...rows.values(), ...(folded.length ? [{ rank: UNWATCHED, key: "", body: causes }] : [])];
  let previous = table.tHead;
  for (const { body } of parts.sort((a, b) => a.rank - b.rank || (a.key < b.key ? -1 : 1))) {
    if (!body.isConnected) previous.after(body);
    previous = body;
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

// One line for each reason that many queries fail for.
function drawCauses(folded) {
  if (folded.length === 0) causes.remove();
  const lines = folded.map(({ count: number, problem }) => {
    const heading = element("b", {}, `${count(number)} queries cannot be watched, and their jobs may be fine. `);
    const example = note("warning", { ...problem, message: `for example, ${problem.message}` });
    const button = element("button", { type: "button" }, "List them");
    return element("tr", {}, element("td", { colspan: headings.length + 1 }, heading, button, example));
  });
  patch(causes, lines);
}

// Returns a function that scrolls by as much as the rows on screen have moved since. It follows a
// row in use, or else the majority. At the top of the page, new trouble may push the majority down.
export function rememberView() {
  const box = (row) => row.body.getBoundingClientRect();
  const onScreen = [...rows.values()].filter((row) => row.isOnScreen);
  const inUse = onScreen.find((row) => row.isInUse);
  const tops = (inUse ? [inUse] : scrollY > 0 ? onScreen : []).map((row) => [row, box(row).top]);
  return () => {
    const moves = tops.filter(([row]) => row.body.isConnected).map(([row, top]) => box(row).top - top);
    const median = moves.sort((a, b) => a - b)[moves.length >> 1];
    if (median) scrollBy(0, median);
  };
}
