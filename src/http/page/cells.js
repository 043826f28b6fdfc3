// What a query's row shows without being opened: its figures, and notes on what is wrong.

import { lagChart } from "./charts.js";
import { element, ifKnown, quiet, small } from "./dom.js";
import { STATES, count, labels, percent, rate, records, secondsSince, span } from "./words.js";

const DATA_AT_RISK = ["records_lost", "records_skipped", "loss_near", "watermark_ahead"];

const warns = (query, reason) => query.warnings.some((warning) => warning.reason === reason);

// The lag of these is not unknown: they have none to measure.
const isUnmeasured = ({ state }) => state === "retired" || state === "no_kafka_source";

export function subtitle(query) {
  return [...labels(query).map((label) => element("span", { class: "label" }, label)), query.group ?? "no group"];
}

// A job that has failed is as dead as a stalled one. Any other failure is trouble with the monitoring.
export const toneOf = (query) => (query.problem?.reason === "job_failed" ? "stalled" : query.state);

// The contents of each cell after the name, by the cell's class.
export function figures(query) {
  const state = query.problem?.reason === "job_failed" ? "Job failed" : STATES[query.state];
  return {
    state: [element("span", { class: "badge" }, state)],
    behind: behind(query),
    history: [lagChart(query.history)],
    trend: catchUp(query),
    busy: busy(query),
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

function catchUp({ state, trend, catch_up_seconds, finished_records_per_second, arriving_records_per_second, next_run_due_at }) {
  if (state !== "running") return [quiet("–")];
  if (trend === null) return [quiet(next_run_due_at ? "at its next run" : "not known yet")];
  const rates = small(`${rate(finished_records_per_second)} done, ${rate(arriving_records_per_second)} new`);
  if (trend === "falling_behind") return [element("span", { class: "warning" }, "falling behind"), rates];
  return [trend === "steady" ? "keeping pace" : `in ${span(catch_up_seconds)}`, rates];
}

function busy({ busy_share, busy_records_per_second: speed, state }) {
  if (busy_share === null || state === "retired") return [quiet("–")];
  return [percent(busy_share), speed !== null && small(`at ${rate(speed)}`)];
}

function batches(query) {
  const { last_batch: last, planned_batch: planned, query_id, problem } = query;
  // Only a checkpoint that has been read, and still can be, shows that no batch has finished.
  const isUnreadable = /^(store_|checkpoint_|reading_overdue)/.test(problem?.reason);
  const running = planned && !isUnreadable && small(`#${planned.id} running ${span(planned.running_seconds, 1)}`);
  if (!last) return [quiet(query_id === null || isUnreadable ? "unknown" : "none yet"), running];
  const age = ifKnown(last.age_seconds, (seconds) => `${span(seconds)} ago`);
  return [age, running || small(isUnreadable ? `#${last.id}, as last read` : (nextRun(query) ?? `#${last.id}`))];
}

function nextRun(query) {
  if (query.next_run_due_at === null) return null;
  const late = secondsSince(query.next_run_due_at, query);
  return late > 0 ? `next run ${span(late)} late` : `next run due in ${span(-late)}`;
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

// The reason or cause is spelled as in the metrics and the runbook, so that it can be looked up.
export function note(tone, { reason, cause, message, next }) {
  const code = reason ?? cause;
  return element("p", { class: `note ${tone}` }, code && element("code", {}, code), message, small(next));
}

export function notes(query) {
  const { problem, diagnosis, warnings, bottleneck, advice, superseded_by } = query;
  // That warning gives the same advice.
  const isHeldBack = bottleneck && !warns(query, "max_lag_exceeded");
  return [
    diagnosis && note(diagnosis.tentative ? "warning" : "bad", diagnosis),
    problem && note(problem.reason === "job_failed" ? "bad" : "warning", problem),
    ...warnings.map((warning) => note(DATA_AT_RISK.includes(warning.reason) ? "bad" : "warning", warning)),
    isHeldBack && note("", { cause: bottleneck, message: "the job is held back", next: advice }),
    superseded_by && note("", { message: `superseded by ${superseded_by}` }),
  ];
}
