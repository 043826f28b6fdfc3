// The table's rows. They outlive a refresh, and what the reader is looking at stays where it is.

import { figures, note, notes, subtitle } from "./cells.js";
import { facts, partitions } from "./details.js";
import { element, holdsSelection, patch } from "./dom.js";

const GONE = "The daemon no longer lists this query, so these figures are out of date.";

const table = document.getElementById("queries");
const headings = [...table.tHead.rows[0].cells].slice(1);
const rows = new Map();

// The name comes first, because rows of one rank are sorted by this.
const keyOf = (query) => [query.name, query.group, query.kafka_cluster, query.checkpoint].join("\0");

class Row {
  constructor(query) {
    this.key = keyOf(query);
    this.toggle = element("button", { type: "button", class: "name", value: query.name }, query.name);
    this.subtitle = element("small", {});
    this.cells = headings.map(({ className, textContent }) => element("td", { class: className, "data-heading": textContent }));
    this.notes = element("td", { colspan: headings.length + 1 });
    this.facts = element("dl", {});
    this.partitions = element("div", { class: "partitions" });
    this.body = element(
      "tbody",
      {},
      element("tr", { class: "figures" }, element("th", { scope: "row" }, this.toggle, this.subtitle), ...this.cells),
      element("tr", { class: "notes" }, this.notes),
      element("tr", { class: "details" }, element("td", { colspan: headings.length + 1 }, this.facts, this.partitions)),
    );
  }

  // A row that the reader is using keeps its place, whatever happens to its query.
  get isInUse() {
    return this.isOpen || this.body.contains(document.activeElement) || holdsSelection(this.body);
  }

  draw() {
    const { query, isOpen, isGone } = this;
    this.body.dataset.state = query.state;
    this.body.classList.toggle("open", isOpen);
    this.body.classList.toggle("gone", isGone);
    this.toggle.setAttribute("aria-expanded", isOpen);
    patch(this.subtitle, subtitle(query));
    const contents = figures(query);
    for (const cell of this.cells) patch(cell, contents[cell.className]);
    patch(this.notes, isGone ? [note("", { message: GONE })] : notes(query));
    patch(this.facts, isOpen ? facts(query) : []);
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
}

// Needs no answer from the daemon, so a row opens while it is down too.
export function openRows(names) {
  for (const row of rows.values()) {
    if (row.isOpen === names.includes(row.query.name)) continue;
    row.isOpen = !row.isOpen;
    row.draw();
  }
}

// `missing` has the names that the daemon was asked for and does not know.
export function showRows(queries, { open, missing }) {
  const listed = new Map(queries.map((query) => [keyOf(query), query]));
  const names = new Set(queries.map((query) => query.name));
  for (const [key, query] of listed) {
    if (!rows.has(key)) rows.set(key, new Row(query));
    rows.get(key).query = query;
  }
  for (const [key, row] of rows) {
    const { name, steady_rank } = row.query;
    // A query that is listed under another key, such as a new group, has a new row already.
    const stays = listed.has(key) || (row.isInUse && !names.has(name));
    if (!stays) rows.delete(key);
    if (!stays || (row.rank !== steady_rank && !row.isInUse)) row.body.remove();
    if (!row.body.isConnected) row.rank = steady_rank;
    row.isOpen = open.includes(name);
    row.isGone = missing.includes(name);
    if (stays) row.draw();
  }
  let previous = table.tHead;
  for (const { body } of [...rows.values()].sort((a, b) => a.rank - b.rank || (a.key < b.key ? -1 : 1))) {
    if (!body.isConnected) previous.after(body);
    previous = body;
  }
}

// Returns a function that scrolls by as much as the rows on screen have moved since. It follows a
// row in use, or else the majority. At the top of the page, new trouble may push the majority down.
export function rememberView() {
  const box = (row) => row.body.getBoundingClientRect();
  const onScreen = [...rows.values()].filter((row) => box(row).bottom > 0 && box(row).top < innerHeight);
  const inUse = onScreen.find((row) => row.isInUse);
  const tops = (inUse ? [inUse] : scrollY > 0 ? onScreen : []).map((row) => [row, box(row).top]);
  return () => {
    const moves = tops.filter(([row]) => row.body.isConnected).map(([row, top]) => box(row).top - top);
    const median = moves.sort((a, b) => a - b)[moves.length >> 1];
    if (median) scrollBy(0, median);
  };
}
