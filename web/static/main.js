// Fetches a pipeline's answers and draws them. A report carries the same answers within it.
"use strict";

const REFRESH_MS = 2000;
const RATE_OVER_MS = 10_000;
const KINDS = { counts, ratings };
const SAVED = JSON.parse(byId("answers").textContent);

let pipelines = [];
let view = null; // {name, status, overview, changes, rejections, chosen}
let samples = []; // of the number of events, for the throughput

async function get(path, parameters = {}) {
  if (SAVED) {
    const saved = SAVED.find((one) => one.path === path && one.user === (parameters.user ?? null));
    if (!saved) throw new Error("This report does not hold that user, who is unknown or not among the latest. recommendations.jsonl has every list.");
    return saved.answer;
  }
  // Not relative to the page's address, which may hold a password.
  const response = await fetch(new URL(`${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname));
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** The pipeline and the change point that the address names. */
function wanted() {
  const [name, change] = location.hash.slice(1).split("/");
  return { name: (pipelines.find((one) => one.name === name) ?? pipelines[0]).name, change };
}

async function refresh() {
  if (!pipelines.length) pipelines = await get("v1");
  const { name } = wanted();
  const ask = (route, parameters) => get(`v1/${name}/${route}`, parameters);
  onChange("tabs", name, drawTabs);
  const [status, progress] = await Promise.all([ask("status"), SAVED ? null : ask("progress")]);
  // The model is asked only when it has moved, so an open page costs an idle worker little.
  const stamp = (some) => JSON.stringify(KINDS[some.kind].drawnFrom(some));
  if (view?.name !== name || stamp(status) !== stamp(view.status)) {
    const [overview, changes, rejections] = await Promise.all([ask("overview"), ask("change-points", { n: 200 }), ask("rejections")]);
    if (name !== wanted().name) return;
    view = { name, status, overview, changes, rejections };
    draw();
  }
  if (name === wanted().name) drawFigures(status, progress);
}

function draw() {
  const { name, status, changes, rejections } = view;
  view.chosen = changes.find((change) => change.id === (wanted().change ?? change.id));
  document.querySelector("main").hidden = false;
  for (const section of document.querySelectorAll("[data-kind]")) section.hidden = section.dataset.kind !== status.kind;
  const notice = status.reasons.length ? `Most recent events were rejected: ${status.reasons[0]}` : status.learning;
  Object.assign(byId("notice"), { hidden: !notice, textContent: notice ?? "" });
  KINDS[status.kind].draw(view);
  onChange("changes", [name, changes, view.chosen], drawChanges);
  onChange("rejections", rejections, drawRejections);
}

function drawTabs(current) {
  samples = [];
  document.title = `${current} · gingham`;
  document.querySelector("main").hidden = true;
  view = null;
  drawn.delete("first user");
  byId("user-answer").replaceChildren();
  byId("tabs").replaceChildren(...pipelines.map(({ name }) =>
    element("a", { href: `#${name}`, ariaCurrent: name === current ? "page" : null }, name)));
}

function drawFigures(status, progress) {
  const live = progress ? [["Events a second", number(throughput(progress))], ["Lag, in messages", number(progress.lag)]] : [];
  const figures = [["Events", number(status.events)], ...live, ["Rejected", number(status.rejected)], ...KINDS[status.kind].figures(status)];
  onChange("figures", figures, () => byId("figures").replaceChildren(...figures.map(([label, value]) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, value)))));
  if (!progress) say("", "A report from gingham replay");
  else if (progress.lag === null) say("trouble", "Kafka does not answer");
  else say("live", `Live · last commit ${progress.committed_at.slice(11, 19)} UTC`);
}

function throughput({ events }) {
  const now = performance.now();
  samples = [...samples.filter((sample) => now - sample.at <= RATE_OVER_MS), { at: now, events }];
  return samples.length > 1 ? Math.max(0, (1000 * (events - samples[0].events)) / (now - samples[0].at)) : null;
}

const kindLabel = ({ kind }) => element("span", { className: `kind ${kind}` }, kind);

function drawChanges([name, changes, chosen]) {
  const entry = (change) => element("li", {}, element("button",
    { ariaCurrent: change === chosen ? "true" : null, onclick: () => (location.hash = `${name}/${change.id}`) },
    kindLabel(change), element("time", {}, moment(change.time)), small(change.signals.map(signalName).join(", "))));
  byId("alarm-count").textContent = changes.length ? "choose one here or on the chart" : "";
  fill(byId("changes"), changes.map(entry), "None so far.");
  byId("explanation").hidden = !chosen;
  if (!chosen) return;
  const scalars = chosen.signals.filter((signal) => !Array.isArray(chosen.after[signal]));
  const parts = [
    element("p", {}, kindLabel(chosen), small(` · probability ${percent(chosen.probability)} · raised ${moment(chosen.detected_at)}`)),
    element("p", { className: "words" }, chosen.summary.replace(chosen.time, moment(chosen.time))),
    table(["Signal", "Expected", "Seen"], scalars.map((signal) => [signalName(signal), number(chosen.before[signal]), number(chosen.after[signal])])),
    table(["Driven by", "Expected", "Seen"], chosen.drivers.map((one) => [driverName(one), number(one.expected), number(one.observed)])),
  ];
  byId("explanation").replaceChildren(...parts.filter(Boolean));
  const list = byId("changes"), { offsetTop, offsetHeight } = list.querySelector("[aria-current]");
  list.scrollTop = Math.max(Math.min(list.scrollTop, offsetTop), offsetTop + 1.5 * offsetHeight - list.clientHeight);
}

function driverName({ part, row, column }) {
  if (part === "block") return `block R${row} × C${column}`;
  return [`${part} `, ...[row, column].filter((id) => id != null).flatMap((id) => [" × ", theirs(id)]).slice(1)];
}

function drawRejections(rejections) {
  const entry = ({ reason, after_events }) => element("li", {}, theirs(reason), small(`after ${number(after_events)} events`));
  fill(byId("rejections"), rejections.map(entry), "No event has been rejected.");
}

function say(mood, text) {
  Object.assign(byId("state"), { className: mood, textContent: text });
}

const refreshOrSay = () => refresh().catch((error) => {
  say("trouble", error instanceof TypeError ? `The worker does not answer (${error.message})` : error.message);
});

async function keepFresh() {
  if (!document.hidden || !view) await refreshOrSay();
  if (!SAVED) setTimeout(keepFresh, REFRESH_MS);
}

addEventListener("hashchange", () => (view?.name === wanted().name ? draw() : refreshOrSay()));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => view && draw());
keepFresh();
