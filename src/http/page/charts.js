// A query's two charts: its recent lag, and its recent batches.

import { element, quiet, small } from "./dom.js";
import { length, records, secondsSince, span } from "./words.js";

const CHART = { width: 160, height: 35 };
// A bar's size is in percent of the chart's. Even the shortest batch must show.
const LEAST_BAR = { width: 0.3, height: 6 };

// From 0 to the query's own peak. What was unknown leaves a gap.
export function lagChart({ step_seconds, lag_records: lags }) {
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

// Time runs to the right, up to now. A bar is as wide and as high as its batch was long, so a slowdown is a rise,
// and an outage is a gap.
export function batchChart(query) {
  const { recent_batches: finished = [], planned_batch: planned } = query;
  if (finished.length === 0) return [];
  const bars = finished.map((batch) => ({ ...batch, seconds: batch.duration_seconds, tone: "finished" }));
  // Only a checkpoint that can still be read shows that this batch has not finished.
  if (planned && query.lag_records !== null) {
    bars.push({ id: planned.id, started_at: planned.planned_at, seconds: planned.running_seconds, tone: "unfinished" });
  }
  const whole = Math.max(secondsSince(bars[0].started_at, query), 1);
  const longest = Math.max(...finished.map((batch) => batch.duration_seconds));
  const rects = bars.map((bar) => {
    const left = Math.min(100 * (1 - secondsSince(bar.started_at, query) / whole), 100 - LEAST_BAR.width);
    const width = Math.max((100 * bar.seconds) / whole, LEAST_BAR.width);
    const height = Math.min(Math.max((100 * bar.seconds) / (longest || 1), LEAST_BAR.height), 100);
    const box = Object.entries({ x: left, y: 100 - height, width, height }).map(([name, size]) => [name, `${size.toFixed(2)}%`]);
    return element("rect", { class: bar.tone, ...Object.fromEntries(box) }, element("title", {}, describe(bar)));
  });
  const scale = longest > 0 ? `of which the longest took ${length(longest)}` : "whose durations the times of their files do not tell";
  const caption = finished.length > 1 ? `The last ${finished.length} batches, ${scale}` : "The last batch";
  return [
    small(caption),
    element("svg", { role: "img", "aria-label": caption }, ...rects),
    element("div", { class: "axis" }, small(`${span(whole)} ago`), small("now")),
  ];
}

function describe({ id, started_at, seconds, records: size, tone }) {
  const took = seconds !== null && `${tone === "finished" ? "took" : "has run for"} ${length(seconds)}`;
  const parts = [`#${id} started at ${new Date(started_at).toLocaleString()}`, took, size != null && `read ${records(size)}`];
  return parts.filter(Boolean).join(", ");
}
