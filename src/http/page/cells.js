// What a query's row shows without being opened: its figures, and notes on what is wrong.

import { element, ifKnown, quiet, small } from "./dom.js";
import { STATES, count, labels, rate, records, span } from "./words.js";

const CHART = { width: 160, height: 35 };

const warns = (query, reason) => query.warnings.some((warning) => warning.reason === reason);

// The lag of these is not unknown: they have none to measure.
const isUnmeasured = ({ state }) => state === "retired" || state === "no_kafka_source";

export function subtitle(query) {
  return [...labels(query).map((label) => element("span", { class: "label" }, label)), query.group ?? "no group"];
}

// The contents of each cell after the name, by the cell's class.
export function figures(query) {
  const state = query.problem?.reason === "job_failed" ? "Job failed" : STATES[query.state];
  return {
    state: [element("span", { class: "badge" }, state)],
    behind: behind(query),
    history: [chart(query.history)],
    trend: catchUp(query),
    batch: batches(query),
    loss: loss(query),
  };
}

function behind(query) {
  if (isUnmeasured(query)) return [quiet("–")];
  const tone = warns(query, "max_lag_exceeded") ? "figure warning" : "figure";
  return [
    element("span", { class: tone }, ifKnown(query.lag_seconds, span)),
    query.lag_records !== null && small(records(query.lag_records)),
  ];
}

function catchUp({ state, trend, catch_up_seconds, finished_records_per_second, arriving_records_per_second }) {
  if (state !== "running") return [quiet("–")];
  if (trend === null) return [quiet("not known yet")];
  const rates = small(`${rate(finished_records_per_second)} done, ${rate(arriving_records_per_second)} new`);
  if (trend === "falling_behind") return [element("span", { class: "warning" }, "falling behind"), rates];
  return [trend === "steady" ? "keeping pace" : `in ${span(catch_up_seconds)}`, rates];
}

function batches({ last_batch: last, planned_batch: planned, query_id, problem }) {
  // Only a checkpoint that has been read, and still can be, shows that no batch has finished.
  const isUnreadable = /^(store|checkpoint)_/.test(problem?.reason);
  const running = planned && !isUnreadable && small(`#${planned.id} running ${span(planned.running_seconds, 1)}`);
  if (!last) return [quiet(query_id === null || isUnreadable ? "unknown" : "none yet"), running];
  const age = ifKnown(last.age_seconds, (seconds) => `${span(seconds)} ago`);
  return [age, running || small(`#${last.id}${isUnreadable ? ", as last read" : ""}`)];
}

function loss(query) {
  const { lost_records: lost, lost_records_total: total } = query;
  const earlier = total > lost && small(`${count(total - lost)} lost earlier`);
  if (lost > 0) return [element("span", { class: "bad" }, `${count(lost)} lost`), earlier];
  if (isUnmeasured(query)) return [quiet("–"), earlier];
  return [element("span", { class: warns(query, "loss_near") ? "bad" : "" }, timeToLoss(query)), earlier];
}

// Of a query or a partition. Where no record waits, none can be lost.
export function timeToLoss({ time_to_loss_seconds, lag_seconds }) {
  return time_to_loss_seconds === null && lag_seconds === 0 ? quiet("–") : ifKnown(time_to_loss_seconds, span);
}

// From 0 to the query's own peak. What was unknown leaves a gap.
function chart({ step_seconds, lag_records: lags }) {
  if (lags.every((lag) => lag === null)) return quiet("–");
  const peak = Math.max(...lags);
  const x = (index) => (lags.length === 1 ? CHART.width : (index * CHART.width) / (lags.length - 1)).toFixed(1);
  const y = (lag) => (CHART.height * (1 - lag / (peak || 1))).toFixed(1);
  let [line, area] = ["", ""];
  lags.forEach((lag, index) => {
    if (lag === null) return;
    const point = `${x(index)} ${y(lag)}`;
    const [starts, ends] = [lags[index - 1] == null, lags[index + 1] == null];
    line += `${starts ? `M${point}` : ""}L${point}`;
    area += `${starts ? `M${x(index)} ${CHART.height}` : ""}L${point}${ends ? `V${CHART.height}Z` : ""}`;
  });
  return element(
    "svg",
    { class: "chart", role: "img", viewBox: `0 0 ${CHART.width} ${CHART.height}`, preserveAspectRatio: "none" },
    element("title", {}, `Lag in the last ${span(lags.length * step_seconds)}: at most ${records(peak)}`),
    element("path", { class: "area", d: area }),
    element("path", { class: "line", d: line }),
  );
}

// The reason or cause is spelled as in the metrics and the runbook, so that it can be looked up.
export function note(tone, { reason, cause, message, next }) {
  const code = reason ?? cause;
  return element("p", { class: `note ${tone}` }, code && element("code", {}, code), message, small(next));
}

export function notes({ problem, diagnosis, warnings, superseded_by }) {
  return [
    problem && note("bad", problem),
    diagnosis && note("warning", diagnosis),
    ...warnings.map((warning) => note(["records_lost", "loss_near"].includes(warning.reason) ? "bad" : "warning", warning)),
    superseded_by && note("", { message: `superseded by ${superseded_by}` }),
  ];
}
