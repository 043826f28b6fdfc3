// What an open row adds: the query's settings and its partitions.

import { timeToLoss } from "./cells.js";
import { element, ifKnown, quiet } from "./dom.js";
import { count, labels, length, rate, records, span } from "./words.js";

const MOST_PARTITIONS = 500;
const HEADS = ["Partition", "Lag", "Behind", "Lost", "Time to loss", "Earliest", "Finished", "Planned", "Latest"];

// A fact that is absent is hidden in its place, so that those after it keep their elements.
export function facts(query) {
  const fact = (name, value, format = String) =>
    value == null
      ? element("div", { hidden: "" })
      : element("div", {}, element("dt", {}, name), element("dd", {}, format(value)));
  const margin = (number) => `${records(number)}, already finished, will be deleted before any that waits`;
  const isFarBehind = query.state === "stalled" || query.lag_seconds > query.stall_after_seconds;
  return [
    fact("Checkpoint", query.checkpoint),
    fact("Consumer group", query.group),
    fact("Labels", labels(query).join(", ") || null),
    fact("Kafka cluster", query.kafka_cluster),
    fact("Query id", query.query_id),
    fact("Name in Spark", query.spark_name),
    fact("Finished batch", query.last_batch?.id, (id) => `#${id}`),
    fact("It took", query.last_batch?.duration_seconds, length),
    fact("It read", query.last_batch?.records, records),
    fact("Next run due", query.next_run_due_at, (time) => new Date(time).toLocaleString()),
    fact("Watermark", query.watermark_delay_seconds, (delay) => `${span(Math.abs(delay))} ${delay < 0 ? "ahead of" : "behind"} its batch`),
    fact("Stalled after", query.stall_after_seconds, span),
    fact("May be behind by", query.max_lag_seconds, span),
    fact("Lost in all", query.lost_records_total || null, (lost) => `${records(lost)} since the daemon started`),
    fact("Spark's input rate", query.listener?.input_records_per_second, rate),
    fact("Spark's processing rate", query.listener?.processing_records_per_second, rate),
    fact("Spark's batch duration", query.listener?.batch_duration_seconds, span),
    // For a healthy job, this line would come and go with each batch.
    fact("Retention margin", isFarBehind ? query.retention_margin_records : null, margin),
  ];
}

// The list keeps Kafka's order, so that it holds still. Its caption names the worst partition.
export function partitions(all) {
  if (all.length === 0) return [];
  const ranked = worstFirst(all);
  const kept = new Set(ranked.slice(0, MOST_PARTITIONS));
  const worst = all.length > 1 && ranked[0].lag_records > 0 ? ranked[0] : null;
  const listed = all.filter((it) => kept.has(it));
  // A topic's name has a line of its own, since beside the figures a long one would leave them no room.
  const topics = [...new Set(listed.map((it) => it.topic))].map((topic) => {
    const name = element("th", { scope: "rowgroup", colspan: HEADS.length }, element("span", {}, topic));
    const rows = listed.filter((it) => it.topic === topic).map((it) => row(it, it === worst));
    return element("tbody", {}, element("tr", {}, name), ...rows);
  });
  const head = element("thead", {}, element("tr", {}, ...HEADS.map((name) => element("th", { scope: "col" }, name))));
  const caption =
    kept.size < all.length
      ? `The worst ${kept.size} of ${count(all.length)} partitions.`
      : `${all.length} ${all.length === 1 ? "partition" : "partitions"}.`;
  const aboutWorst = worst && ` The worst is ${worst.topic}-${worst.partition}, with a lag of ${count(worst.lag_records)}.`;
  return [
    element("small", {}, element("span", {}, caption, aboutWorst), element("em", {}, "Paused while text is selected")),
    element("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": "Partitions" }, element("table", {}, head, ...topics)),
  ];
}

// A stalled job's partitions are all about equally old, so among the old ones the most records decide.
function worstFirst(all) {
  const oldest = all.reduce((most, it) => Math.max(most, it.lag_seconds), 0);
  const isOld = (it) => Number(it.lag_seconds >= oldest / 2);
  return [...all].sort((a, b) => b.lost_records - a.lost_records || isOld(b) - isOld(a) || b.lag_records - a.lag_records);
}

function row(partition, isWorst) {
  const cells = [
    ifKnown(partition.lag_records, count),
    ifKnown(partition.lag_seconds, span),
    ifKnown(partition.lost_records, count),
    timeToLoss(partition),
    ifKnown(partition.earliest, count),
    count(partition.finished),
    partition.planned === null ? quiet("–") : count(partition.planned),
    ifKnown(partition.latest, count),
  ];
  const name = element("th", { scope: "row" }, String(partition.partition), isWorst && element("b", {}, " worst"));
  return element("tr", isWorst ? { class: "worst" } : {}, name, ...cells.map((cell) => element("td", {}, cell)));
}
