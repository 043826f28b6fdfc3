// Asks the daemon for the chosen queries every few seconds, and wires up the controls.
// The daemon filters and cuts the list, so its length does not matter here.

import { PAGE_SIZE, choose, chosen, parameters } from "./address.js";
import { element, holdsSelection, patch } from "./dom.js";
import { clearRows, focusRow, namesInUse, rememberView, showRows, toggleRow } from "./rows.js";
import { STATES, count } from "./words.js";

const REFRESH_MS = 3000;
const TIMEOUT_MS = 10000;
const TITLE = document.title;

const byId = (id) => document.getElementById(id);
const sum = (counts) => Object.values(counts).reduce((total, number) => total + number);
const countShown = ({ queries, folded }) => folded.reduce((total, cause) => total + cause.count, queries.length);

// The last answer, with the choice that it answers.
let shown = null;
let isDown = false;
// The daemon has only just started, and has not found all its queries yet.
let isLooking = false;
let newestRefresh = 0;
let timer;
// Runs once, when the next answer is on screen.
let afterAnswer = null;
let isTyping = false;

const isShown = ({ filter, state }) => shown?.choice.filter === filter && shown.choice.state === state;

async function ask(values) {
  const response = await fetch(`api/v1/queries?${values}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  const report = await response.json();
  return { ...report, queries: report.queries.map((query) => ({ as_of: report.time, ...query })) };
}

// Rows in use are asked for by name. That brings their partitions, and keeps them current when
// they have left the list.
async function load(choice) {
  const { filter, state, limit, open } = choice;
  const names = [...new Set([...open, ...(isShown(choice) ? namesInUse() : [])])];
  const [report, ...named] = await Promise.all([
    ask(parameters({ filter, state, limit, order: "steady", partitions: false, fold: state === "" })),
    ...names.map((name) => ask(new URLSearchParams({ name }))),
  ]);
  const missing = names.filter((_, index) => named[index].complete && named[index].matched === 0);
  return { ...report, choice, missing, named: named.flatMap(({ queries }) => queries) };
}

async function refresh() {
  clearTimeout(timer);
  const thisRefresh = ++newestRefresh;
  drawFrame();
  const answer = await load(chosen()).catch(() => null);
  if (thisRefresh !== newestRefresh) return;
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS);
  isDown = answer === null;
  isLooking = answer?.complete === false;
  // A whole list from before a restart says more than part of a new one.
  if (isDown || (isLooking && isShown(answer.choice) && shown.complete)) return drawFrame();
  if (!isShown(answer.choice)) clearRows();
  shown = answer;
  const restoreView = rememberView();
  showRows(answer, answer.choice.open);
  drawFrame();
  restoreView();
  afterAnswer?.();
  afterAnswer = null;
}

function say(id, text) {
  byId(id).hidden = text === "";
  patch(byId(id), [text]);
}

// Everything but the rows.
function drawFrame() {
  const choice = chosen();
  const time = shown && new Date(shown.time).toLocaleTimeString();
  // Rows that answer another filter are dimmed while the daemon may still answer, and then hidden.
  const report = isDown && !isShown(choice) ? null : shown;
  const hasRows = report !== null && byId("queries").tBodies.length > 0;
  const isKept = isLooking && shown.complete;
  document.body.classList.toggle("stale", isDown || isKept);
  byId("queries").ariaBusy = !isShown(choice);
  byId("queries").hidden = !hasRows;
  byId("rest").hidden = !report || countShown(report) === report.matched;
  drawStates(report, choice);
  say("offline", isDown ? `The daemon does not answer.${report ? ` These figures are from ${time}.` : ""} Trying again.` : "");
  say("looking", isLooking ? `The daemon is still looking for checkpoints. ${isKept ? `These figures are from ${time}.` : "More may appear."}` : "");
  say("empty", hasRows ? "" : whyEmpty(report));
  say("missing", report?.missing.length ? `This daemon has no query named ${report.missing.join(" or ")}.` : "");
  const troubled = shown && shown.states.failing + shown.states.stalled;
  document.title = isDown ? `(no answer) ${TITLE}` : troubled ? `(${count(troubled)}) ${TITLE}` : TITLE;
  if (!shown) return;
  say("shown", `The first ${count(countShown(shown))} of ${count(shown.matched)} queries.`);
  say("updated", `Updated ${time}`);
  say("replica", shown.replica ? describePeers(shown.replica) : "");
}

function drawStates(report, choice) {
  for (const button of byId("states").children) {
    const number = report && (report.filtered_states[button.dataset.state] ?? sum(report.filtered_states));
    patch(button.firstChild, [number || report?.complete ? count(number) : "?"]);
    button.classList.toggle("none", !number);
    button.setAttribute("aria-pressed", button.dataset.state === choice.state);
  }
}

function whyEmpty(report) {
  if (!report) return isDown ? "These queries cannot be shown until the daemon answers." : "Loading…";
  if (!report.complete) return "No query has been found yet.";
  return sum(report.states) ? "No query matches." : "This daemon has no queries now. They appear here as it finds them.";
}

function describePeers({ peers }) {
  const troubled = peers.filter(({ problem }) => problem);
  const told = troubled.map(({ address, problem }) => `${address ? `The replica at ${address}` : "A replica"} ${problem}.`);
  return told.length ? `${told.join(" ")} Jobs are missing from this page.` : "";
}

function scrollToOpenRow() {
  document.querySelector("tbody.open")?.scrollIntoView({ block: "nearest" });
}

// Another filter or state gives another list, which starts short and with its rows closed.
function narrow(change, { isStep }) {
  choose({ limit: PAGE_SIZE, open: [], ...change }, { isStep });
  afterAnswer = null;
  refresh();
}

function followAddress() {
  byId("filter").value = chosen().filter;
  isTyping = false;
  afterAnswer = scrollToOpenRow;
  refresh();
}

for (const [state, label] of [["", "All"], ...Object.entries(STATES)]) {
  const button = element("button", { type: "button", "data-state": state }, element("b", {}), ` ${label}`);
  button.addEventListener("click", () => narrow({ state: chosen().state === state ? "" : state }, { isStep: true }));
  byId("states").append(button);
}

// Back undoes a whole word, not one letter of it.
byId("filter").addEventListener("input", ({ target }) => {
  narrow({ filter: target.value.trim() }, { isStep: !isTyping });
  isTyping = true;
});
byId("filter").addEventListener("change", () => (isTyping = false));

byId("queries").addEventListener("click", ({ target }) => {
  if (target.matches("#causes button")) return narrow({ state: "failing" }, { isStep: true });
  // A drag that selects a figure ends in a click too.
  const line = target.closest(".figures");
  if (!line || (holdsSelection(line) && !target.matches(".name"))) return;
  choose({ open: toggleRow(line) }, { isStep: false });
  refresh();
});

// The button moves far down or goes away, so the keyboard goes on from the first added row.
byId("more").addEventListener("click", () => {
  const { length } = shown.queries;
  choose({ limit: length + PAGE_SIZE }, { isStep: false });
  afterAnswer = () => shown.queries[length] && focusRow(shown.queries[length]);
  refresh();
});

addEventListener("popstate", followAddress);
document.addEventListener("visibilitychange", refresh);
followAddress();
