// Building the page. Users' text only ever becomes a text node, never markup.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child != null));
  return made;
}

/** Isolated, so that an id in a right-to-left script cannot reorder its neighbours. */
const theirs = (text) => element("bdi", {}, text);
const small = (...children) => element("small", {}, ...children);

function fill(parent, children, whenEmpty) {
  parent.replaceChildren(...(children.length ? children : [element("p", { className: "empty" }, whenEmpty)]));
}

function table(headings, rows) {
  const line = (tag) => (cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return rows.length ? element("table", {}, line("th")(headings), rows.map(line("td"))) : null;
}

function number(value) {
  if (value == null) return "–";
  if (Array.isArray(value)) return value.map((part) => part.toFixed(2)).join(" ");
  const digits = Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return value.toLocaleString("en", digits);
}

const percent = (share) => `${Math.round(100 * share)}%`;
const moment = (iso) => iso.replace("T", " ").replace(/( 00:00)?(:00)?Z$/, "");
const signalName = (signal) => ({ alpha: "α", beta: "β", pi: "π" })[signal] ?? signal.replace("_", " ");

/** Runs `draw` only if its input differs from last time, which keeps selections and focus in place. */
const drawn = new Map();
function onChange(key, input, draw) {
  const text = JSON.stringify(input);
  if (drawn.get(key) !== text) draw(input);
  drawn.set(key, text);
}
