// Builds the page's elements. Text only ever becomes a text node, so no event can bring markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat());
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const empty = (text) => html("p", { class: "empty" }, text);

// show leaves a part alone if it has not changed, or if the reader is using it.
export function show(id, ...children) {
  const part = byId(id);
  const selection = getSelection();
  const inUse = part.querySelector("details[open]") || (!selection.isCollapsed && part.contains(selection.anchorNode));
  const next = fill(part.cloneNode(), {}, children);
  if (!inUse && !next.isEqualNode(part)) part.replaceChildren(...next.childNodes);
}

// table takes columns as [heading, cell of a row, class].
export function table(columns, rows) {
  const cell = (tag, text, kind = "") => html(tag, { class: kind, ...(kind.includes("clip") && { title: text }) }, text);
  return html("table", {},
    html("thead", {}, html("tr", {}, columns.map(([heading, , kind]) => cell("th", heading, kind)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, columns.map(([, of, kind]) => cell("td", of(row) ?? "–", kind))))));
}

const formatter = (options) => {
  const format = new Intl.NumberFormat("en-US", options);
  return (value) => (value == null ? "–" : format.format(value));
};
export const count = formatter({ maximumFractionDigits: 0 });
export const fixed = (decimals) => formatter({ minimumFractionDigits: decimals, maximumFractionDigits: decimals });
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const dollars = formatter({ style: "currency", currency: "USD" });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
