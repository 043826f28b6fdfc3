// What the reader has chosen lives in the address, so that a link and Back both bring it back.

import { STATES } from "./words.js";

export const PAGE_SIZE = 200;

export function chosen() {
  const address = new URLSearchParams(location.search);
  const [state, limit] = [address.get("state"), Number(address.get("limit"))];
  return {
    filter: address.get("filter") ?? "",
    state: Object.hasOwn(STATES, state) ? state : "",
    limit: Number.isSafeInteger(limit) && limit > 0 ? limit : PAGE_SIZE,
    open: address.getAll("open"),
  };
}

// A step is a change that Back undoes.
export function choose(change, { isStep }) {
  const { filter, state, limit, open } = { ...chosen(), ...change };
  const address = parameters({ filter, state, limit: limit === PAGE_SIZE ? "" : limit });
  for (const name of open) address.append("open", name);
  history[isStep ? "pushState" : "replaceState"](null, "", `?${address}`);
}

export const parameters = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== ""));
