// How states and figures are spelled.

export const STATES = {
  stalled: "Stalled",
  failing: "Failing",
  running: "Running",
  waiting: "Waiting",
  caught_up: "Caught up",
  no_kafka_source: "No Kafka source",
  retired: "Retired",
};

// Making a format is slow, and a refresh spells thousands of numbers.
const IN_FULL = new Intl.NumberFormat("en-US");
const ROUNDED = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 2 });

export const count = (number) => IN_FULL.format(number);
export const records = (number) => `${count(number)} ${number === 1 ? "record" : "records"}`;
export const rate = (number) => `${ROUNDED.format(number)}/s`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const labels = (query) => Object.entries(query.labels).map((pair) => pair.join("="));

// In its largest units. Only nothing at all reads as 0.
export function span(seconds, units = 2) {
  if (seconds > 0 && seconds < 1) return "< 1 s";
  const parts = [
    [seconds / 86400, "d"],
    [(seconds / 3600) % 24, "h"],
    [(seconds / 60) % 60, "min"],
    [seconds % 60, "s"],
  ].map(([amount, unit]) => [Math.floor(amount), unit]);
  const first = parts.findIndex(([amount]) => amount > 0);
  if (first < 0) return "0 s";
  const shown = parts.slice(first, first + units).filter(([amount]) => amount > 0);
  return shown.map((part) => part.join(" ")).join(" ");
}

// For a batch, whose tenths of a second matter.
export const length = (seconds) => (seconds < 60 ? `${seconds.toFixed(1)} s` : span(seconds));

// From a time in the JSON to the moment of the answer that the query came in. That goes by the daemon's clock, and
// not by the reader's.
export const secondsSince = (time, query) => (Date.parse(query.as_of) - Date.parse(time)) / 1000;
