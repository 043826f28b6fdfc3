// Draws a table panel with Grafana's own transformations, field configuration and table.
// Only the step from Prometheus's answers to frames is ours, since that is done by Grafana's server.

import {
  FieldConfigOptionsRegistry,
  applyFieldOverrides,
  cacheFieldDisplayNames,
  createTheme,
  standardTransformers,
  standardTransformersRegistry,
  toDataFrame,
  transformDataFrame,
} from "@grafana/data";
import { ThemeContext } from "@grafana/ui";
import { TableNG } from "@grafana/ui/unstable";
import { createElement } from "react";
import { createRoot } from "react-dom/client";
import { lastValueFrom } from "rxjs";

const theme = createTheme();
const root = createRoot(document.body.appendChild(document.createElement("main")));

standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(standardTransformers))].map((it) => ({ id: it.id, name: it.name, transformation: async () => it })),
);

// An instant query in the format `table`. An empty answer still has its time and its value.
function toFrame([refId, series]) {
  const labels = [...new Set(series.flatMap(({ metric }) => Object.keys(metric)))].sort();
  const fields = [
    { name: "Time", type: "time", values: series.map(({ value }) => 1000 * value[0]) },
    ...labels.map((name) => ({ name, type: "string", values: series.map(({ metric }) => metric[name] ?? "") })),
    { name: `Value #${refId}`, type: "number", values: series.map(({ value }) => Number(value[1])) },
  ];
  return toDataFrame({ refId, fields });
}

// Grafana's application registers the options of a field. These take each value as it is.
function registryFor({ defaults, overrides }) {
  const ids = new Set([...Object.keys(defaults), ...overrides.flatMap(({ properties }) => properties.map(({ id }) => id))]);
  const option = (id) => {
    const [path, isCustom] = [id.replace("custom.", ""), id.startsWith("custom.")];
    return { id, name: id, path, isCustom, process: (value) => value, shouldApply: () => true };
  };
  return new FieldConfigOptionsRegistry(() => [...ids].map(option));
}

// `answers` has Prometheus's result for each of the panel's queries, by refId.
// Gives the fields that every answer has. Grafana merges by those, and compares each row with all that share them.
window.drawTable = async ({ transformations, fieldConfig, options }, answers, width) => {
  const frames = Object.entries(answers).map(toFrame);
  const started = performance.now();
  const merged = await lastValueFrom(transformDataFrame(transformations, frames, { interpolate: (text) => text }));
  const milliseconds = performance.now() - started;
  const fieldConfigRegistry = registryFor(fieldConfig);
  const [data] = applyFieldOverrides({ data: merged, fieldConfig, fieldConfigRegistry, theme, replaceVariables: (text) => text });
  cacheFieldDisplayNames([data]);
  document.body.style.cssText = `margin: 0; font: 14px sans-serif; color: ${theme.colors.text.primary}; background: #181b1f`;
  document.querySelector("main").style.cssText = `width: ${width}px; height: 600px`;
  const table = createElement(TableNG, { data, width, height: 600, cellHeight: options.cellHeight });
  root.render(createElement(ThemeContext.Provider, { value: theme }, table));
  const names = frames.map(({ fields }) => fields.map(({ name }) => name));
  return { key: names[0].filter((name) => names.every((others) => others.includes(name))), rows: data.length, milliseconds };
};
