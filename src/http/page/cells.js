// Turns the JSON of one query into elements. Users' text only ever becomes text nodes.

export const STATES = {
  failing: "Failing",
  stalled: "Stalled",
  running: "Running",
  waiting: "Waiting",
  caught_up: "Caught up",
  no_kafka_source: "No Kafka source",
  retired: "Retired",
};

const CHART = { width: 160, height: 35 };
const MOST_PARTITIONS = 500;

// Line breaks, escapes and marks of direction are spelled out, as in the terminal.
export function printable(text) {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) =>
    character === "\n" ? "\\n" : `\\u{${character.codePointAt(0).toString(16)}}`,
  );
}

export function element(tag, attributes, ...children) {
  const node = ["svg", "path", "title"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean).map((child) => (typeof child === "string" ? printable(child) : child)));
  return node;
}

export const count = (number) => number.toLocaleString("en-US");

const records = (number) => `${count(number)} ${number === 1 ? "record" : "records"}`;
const rate = (number) => `${number.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 2 })}/s`;
const quiet = (text) => element("span", { class: "unknown" }, text);
const small = (text) => text && element("small", {}, text);
const ifKnown = (value, show) => (value === null ? quiet("unknown") : show(value));

// The two largest units. Only nothing at all reads as 0.
function span(seconds) {
  if (seconds > 0 && seconds < 1) return "< 1 s";
  const parts = [
    [seconds / 86400, "d"],
    [(seconds / 3600) % 24, "h"],
    [(seconds / 60) % 60, "min"],
    [seconds % 60, "s"],
  ].map(([amount, unit]) => [Math.floor(amount), unit]);
  const first = parts.findIndex(([amount]) => amount > 0);
  if (first < 0) return "0 s";
  const shown = parts.slice(first, first + 2).filter(([amount]) => amount > 0);
  return shown.map((part) => part.join(" ")).join(" ");
}

// Every cell after the name.
export function figures(query) {
  const state = query.problem?.reason === "job_failed" ? "Job failed" : STATES[query.state];
  const lag = query.lag_records === null ? null : small(records(query.lag_records));
  return [
    element("td", {}, element("span", { class: "badge" }, state)),
    element("td", { class: "number" }, element("span", { class: "figure" }, ifKnown(query.lag_seconds, span)), lag),
    element("td", {}, chart(query.history)),
    element("td", {}, ...catchUp(query)),
    element("td", {}, ...batches(query)),
    element("td", {}, ...retention(query)),
  ];
}

function catchUp({ state, trend, catch_up_seconds, finished_records_per_second, arriving_records_per_second }) {
  if (state !== "running") return [quiet("–")];
  if (trend === null) return [quiet("not known yet")];
  const rates = small(`${rate(finished_records_per_second)} done, ${rate(arriving_records_per_second)} new`);
  if (trend === "falling_behind") return [element("span", { class: "warning" }, "falling behind"), rates];
  return [trend === "steady" ? "keeping pace" : `in ${span(catch_up_seconds)}`, rates];
}

function batches({ last_batch: last, planned_batch: planned }) {
  const age = last?.age_seconds == null ? "" : `, ${span(last.age_seconds)} ago`;
  return [
    last ? `#${last.id}${age}` : quiet("none"),
    planned && small(`#${planned.id} running for ${span(planned.running_seconds)}`),
  ];
}

function retention({ warnings, lag_records, retention_margin_records, retention_margin_seconds, lost_records }) {
  if (lost_records > 0) return [element("span", { class: "bad" }, `${records(lost_records)} lost`)];
  if (retention_margin_seconds === null) return [lag_records === 0 ? quiet("–") : ifKnown(retention_margin_records, records)];
  const isNear = warnings.some(({ reason }) => reason === "loss_near");
  return [
    element("span", { class: isNear ? "bad" : "" }, span(retention_margin_seconds)),
    retention_margin_records !== null && small(records(retention_margin_records)),
  ];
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
    { class: "chart", role: "img", viewBox: `0 0 ${CHART.width} ${CHART.height}` },
    element("title", {}, `Lag in the last ${span(lags.length * step_seconds)}: at most ${records(peak)}`),
    element("path", { class: "area", d: area }),
    element("path", { class: "line", d: line }),
  );
}

export function notes({ problem, diagnosis, warnings, superseded_by }) {
  const note = (tone, { message, next }) =>
    element("p", { class: `note ${tone}` }, message, small(next));
  return [
    problem && note("bad", problem),
    ...[diagnosis, ...warnings].map((warning) => warning && note("warning", warning)),
    superseded_by && note("", { message: `superseded by ${superseded_by}` }),
  ].filter(Boolean);
}

export function details(query) {
  const show = (value, format) => value != null && format(value);
  const facts = [
    ["Checkpoint", query.checkpoint],
    ["Kafka cluster", query.kafka_cluster],
    ["Query id", query.query_id],
    ["Stalled after", show(query.stall_after_seconds, span)],
    ["May be behind by", show(query.max_lag_seconds, span)],
    ["Name in Spark", query.spark_name],
    ["Spark's input rate", show(query.listener?.input_records_per_second, rate)],
    ["Spark's processing rate", show(query.listener?.processing_records_per_second, rate)],
    ["Spark's batch duration", show(query.listener?.batch_duration_seconds, span)],
  ].filter(([, value]) => value);
  const list = facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return [element("dl", {}, ...list), ...(query.partitions?.length ? partitions(query.partitions) : [])];
}

function partitions(all) {
  const heads = ["Partition", "Earliest", "Finished", "Planned", "Latest", "Lag", "Behind", "Margin", "Lost"];
  const isCut = all.length > MOST_PARTITIONS;
  const shown = isCut ? [...all].sort((a, b) => b.lag_records - a.lag_records).slice(0, MOST_PARTITIONS) : all;
  const rows = shown.map((row) => {
    const cells = [
      ifKnown(row.earliest, count),
      count(row.finished),
      row.planned === null ? quiet("–") : count(row.planned),
      ifKnown(row.latest, count),
      ifKnown(row.lag_records, count),
      ifKnown(row.lag_seconds, span),
      row.retention_margin_seconds === null ? ifKnown(row.retention_margin_records, records) : span(row.retention_margin_seconds),
      ifKnown(row.lost_records, count),
    ];
    const name = element("th", { scope: "row" }, `${row.topic}-${row.partition}`);
    return element("tr", {}, name, ...cells.map((cell) => element("td", {}, cell)));
  });
  const head = element("tr", {}, ...heads.map((name) => element("th", { scope: "col" }, name)));
  return [
    element("table", { class: "partitions" }, element("thead", {}, head), element("tbody", {}, ...rows)),
    ...(isCut ? [small(`The ${MOST_PARTITIONS} of ${count(all.length)} partitions with the most lag`)] : []),
  ];
}
