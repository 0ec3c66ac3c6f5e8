// A ratings pipeline: its error over time, its learned levels, and what it offers one user.
"use strict";

const PERIODS_FOR_SMOOTHING = 60; // each so many widen the median by one period on either side

const ratings = {
  figures: (status) => [
    ["Users", number(status.users)],
    ["Items", number(status.items)],
    ["RMSE", number(status.rmse)],
    ["MAE", number(status.mae)],
  ],

  drawnFrom: (status) => status,

  draw(view) {
    const { history, levels, beta, trending, active_users } = view.overview;
    const dated = history.every((period) => period.time);
    drawTimeline(view, ratingPanels(history, dated), { dated, from: history[0]?.time });
    drawLevels(levels, beta);
    onChange("trending", trending, () => fill(byId("trending"), trending.map((entry) => item(entry)), "Nothing yet."));
    onChange("users", active_users, () => byId("active-users").replaceChildren(...active_users.map((user) =>
      element("button", { type: "button", onclick: () => lookUp(view.name, user) }, theirs(user)))));
    byId("user-form").onsubmit = (event) => {
      event.preventDefault();
      lookUp(view.name, byId("user").value);
    };
    if (active_users.length) onChange("first user", view.name, () => lookUp(view.name, active_users[0]));
  },
};

function ratingPanels(history, dated) {
  const x = history.map((period) => (dated ? period.time : period.events));
  const reach = Math.floor(history.length / PERIODS_FOR_SMOOTHING);

  /** Each period, and over it the median of its neighbours. */
  function series(label, name, hue) {
    const values = history.map((period) => period[name]);
    const medians = values.map((_, at) => {
      const near = values.slice(Math.max(at - reach, 0), at + reach + 1).filter((value) => value !== null);
      return near.sort((a, b) => a - b)[near.length >> 1];
    });
    return [
      line(label, x, values, { color: colour(hue), width: 1 }, { opacity: 0.3, ...(values.length < 2 && { mode: "markers" }) }),
      line("", x, medians, { color: colour(hue), width: 2 }, { hoverinfo: "skip" }),
    ];
  }

  const key = (label, hue) => `<span style="color:${colour(hue)}">${label}</span>`;
  const errors = {
    title: `<b>Error</b>  ${key("RMSE", "red")} and ${key("MAE", "blue")} of each prediction, made before learning`,
    weight: 1.6,
    traces: [...series("RMSE", "rmse", "red"), ...series("MAE", "mae", "blue")],
  };
  const mean = { title: "<b>Mean rating</b>", weight: 1, traces: series("mean", "mean_rating", "green") };
  const volume = { title: "<b>Volume</b>  ratings an hour", weight: 1, y: { type: "log", nticks: 5, minorloglabels: "complete" }, traces: series("volume", "volume", "faint") };
  return dated ? [errors, mean, volume] : [errors, mean];
}

function drawLevels(levels, beta) {
  const none = { text: "This scale has no levels.", showarrow: false, xref: "paper", yref: "paper" };
  const learned = line("β", levels, beta, { color: colour("red") }, { mode: "lines+markers", marker: { size: 7 } });
  const shown = { visible: beta.length > 0, fixedrange: true };
  plot("levels", [learned], {
    xaxis: axis({ ...shown, showgrid: false, ...(levels.length <= 11 && { tickvals: levels }) }),
    yaxis: axis({ ...shown, nticks: 5 }),
    annotations: beta.length ? [] : [none],
  });
}

function item(entry, value) {
  const reason = entry.because == null ? null : small("because of ", theirs(entry.because_title ?? entry.because));
  return element("li", {},
    element("span", { title: entry.item }, theirs(entry.title ?? entry.item), reason),
    value == null ? null : element("b", {}, number(value)));
}

let latestLookUp = 0;
async function lookUp(pipeline, user) {
  const mine = ++latestLookUp;
  const about = (route, more) => get(`v1/${pipeline}/users/-/${route}`, { user, ...more });
  const column = (title, entries) => element("div", {}, element("h3", {}, title), element("ol", { className: "items" }, entries));
  let columns;
  byId("user").value = user;
  try {
    const [offered, rated] = await Promise.all([about("recommendations", { explain: true }), about("ratings")]);
    const title = offered.source === "personal" ? "Recommended, and the predicted rating" : "Unknown user, so what is trending";
    columns = [
      column(title, offered.items.map((entry) => item(entry, entry.predicted))),
      column("Latest ratings", rated.items.map((entry) => item(entry, entry.rating))),
    ];
  } catch (error) {
    columns = [element("p", { className: "empty" }, error.message)];
  }
  if (mine === latestLookUp) byId("user-answer").replaceChildren(...columns);
}
