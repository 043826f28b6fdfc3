// Makes and updates elements. Users' text only ever becomes text nodes.

// Line breaks, escapes and marks of direction are spelled out, as in the terminal.
function printable(text) {
  return text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (character) =>
    character === "\n" ? "\\n" : `\\u{${character.codePointAt(0).toString(16)}}`,
  );
}

// Children may be elements, texts, or something false that stands for nothing.
const nodes = (children) => children.filter(Boolean).map((it) => (typeof it === "string" ? new Text(printable(it)) : it));

export function element(tag, attributes, ...children) {
  const node = ["svg", "path", "rect", "title"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...nodes(children));
  return node;
}

export const quiet = (text) => element("span", { class: "unknown" }, text);
export const small = (text) => text && element("small", {}, text);
export const ifKnown = (value, show) => (value === null ? quiet("unknown") : show(value));

// Gives `parent` these children, but touches only what differs. Replacing a node would take its
// focus, its selected text and its scroll position with it.
export const patch = (parent, children) => patchNodes(parent, nodes(children));

function patchNodes(parent, wanted) {
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((next, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.cloneNode().isEqualNode(next.cloneNode())) patchNodes(old, [...next.childNodes]);
    else old.replaceWith(next);
  });
}

export function holdsSelection(node) {
  const { isCollapsed, anchorNode, focusNode } = getSelection();
  return !isCollapsed && (node.contains(anchorNode) || node.contains(focusNode));
}
