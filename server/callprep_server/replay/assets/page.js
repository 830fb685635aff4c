// The page of `callprep replay --html`. Content reaches the document only as text nodes.
"use strict";

const $ = (id) => document.getElementById(id);
const { summary, runs, find } = JSON.parse($("data").textContent);
const rows = [summary.unpruned, ...summary.budgets];
const recommended = summary.recommendation.maxInputTokens;
const NOT_SHOWN = ["TOKENS", "REPAIRS"];
const ROWS_AT_ONCE = 100;
const PREVIEW = { characters: 320, lines: 4 };
const TIMELINE = { left: 52, right: 1228, top: 10, bottom: 148 };
const view = { run: runs[0], budget: recommended ?? rows[rows.length >> 1].maxInputTokens ?? 0, step: 0 };

const steps = () => view.run.plays[view.budget];
const number = (value) => value.toLocaleString("en-US");
const short = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 });

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS($("timeline").namespaceURI, tag), attributes, children);

// Charts.

/** A scale from 0 to a round number past `most`, drawn from pixel `from` to pixel `to`. */
function scale(most, from, to, leastStep = 1) {
  const rough = Math.max(most / 5, leastStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough);
  const count = Math.max(Math.ceil(most / step), 1);
  const at = (value) => from + ((to - from) * value) / (count * step);
  return { at, from, to, ticks: Array.from({ length: count + 1 }, (_, n) => n * step) };
}

function axes(x, y, xLabel) {
  return [
    ...y.ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: x.from, x2: x.to, y1: y.at(tick), y2: y.at(tick) }),
      svg("text", { x: x.from - 6, y: y.at(tick) + 4, "text-anchor": "end" }, short(tick)),
    ]),
    ...x.ticks.map((tick) => svg("text", { x: x.at(tick), y: y.from + 16, "text-anchor": "middle" }, xLabel(tick))),
  ];
}

function marks(budget) {
  return `${budget === view.budget ? "chosen" : ""} ${budget === recommended ? "recommended" : ""}`;
}

function drawTradeoff() {
  const hasBill = summary.unpruned.dollars !== null;
  const cost = (row) => (hasBill ? row.dollars : row.inputTokens);
  const x = scale(Math.max(...rows.map(cost)), 44, 560, 1e-6);
  const y = scale(Math.max(...rows.map((row) => row.stumbles)), 184, 26);
  const ordered = [...summary.budgets, summary.unpruned];
  const points = ordered.map((row) => [x.at(cost(row)), y.at(row.stumbles)]);
  const dots = ordered.flatMap((row, n) => {
    const [cx, cy] = points[n];
    const budget = row.maxInputTokens ?? 0;
    const common = { class: `budget ${marks(budget)}`, click: () => show({ budget }) };
    const isCrowded = points.slice(n + 1).some(([px, py]) => Math.abs(px - cx) < 26 && Math.abs(py - cy) < 12);
    const name = budget ? short(budget) : "no pruning";
    const label = isCrowded ? [] : [svg("text", { ...common, x: cx + (budget ? 4 : -20), y: cy - 9 }, name)];
    return [svg("circle", { ...common, cx, cy, r: 5 }, svg("title", {}, name)), ...label];
  });
  $("tradeoff").replaceChildren(
    ...axes(x, y, (tick) => (hasBill ? "$" : "") + short(tick)),
    svg("text", { x: 0, y: 14 }, "stumbles"),
    svg("text", { x: 300, y: 217, "text-anchor": "middle" }, hasBill ? "bill for input" : "input tokens"),
    svg("polyline", { class: "whole", points: points.join(" ") }),
    ...dots,
  );
}

function drawTable() {
  const [headings, ...body] = summary.table;
  const cells = (tag, texts) => texts.filter((_, n) => !NOT_SHOWN.includes(headings[n])).map((text) => html(tag, {}, text));
  const lines = body.map((texts, n) => {
    const budget = rows[n].maxInputTokens ?? 0;
    const attributes = { class: marks(budget), "data-budget": budget, click: () => show({ budget }) };
    return html("tr", attributes, ...cells("td", texts));
  });
  $("budgets").replaceChildren(html("tr", {}, ...cells("th", headings)), ...lines);
}

function drawTimeline() {
  const { left, right, top, bottom } = TIMELINE;
  const whole = view.run.plays[0];
  const at = (call) => left + ((right - left) * call) / whole.length;
  const ticks = scale(whole.length, 0, 1).ticks.filter((tick) => tick && tick <= whole.length);
  const y = scale(whole.reduce((most, step) => Math.max(most, step.tokens), 0), bottom, top);
  const line = (kind, list) =>
    svg("polyline", { class: kind, points: list.map((step, n) => [at(n + 1), y.at(step.tokens)]).join(" ") });
  const upright = (kind, n) => svg("line", { class: kind, x1: at(n + 1), x2: at(n + 1), y1: top, y2: bottom });
  const dot = (step, n) => svg("circle", { class: "stumble", cx: at(n + 1), cy: y.at(step.tokens), r: 3 });
  $("timeline").replaceChildren(
    ...axes({ at, ticks, from: left, to: right }, y, number),
    ...steps().flatMap((step, n) => (step.cut ? [upright("cut", n)] : [])),
    line("whole", whole),
    line("sent", steps()),
    ...steps().flatMap((step, n) => (step.missed ? [dot(step, n)] : [])),
    upright("cursor", view.step),
  );
}

// One call.

function textOf(id) {
  const written = ([kind, tool, text]) => (kind === "text" ? text : `[${`${kind} ${tool}`.trim()}] ${text}`);
  return view.run.messages[id][1].map(written).join("\n");
}

/** The lines of `original` that are not whole in `sent`. */
function leftOut(original, sent) {
  const kept = Map.groupBy(sent.split("\n"), (line) => line);
  return original.split("\n").filter((line) => kept.get(line)?.pop() === undefined).join("\n");
}

/** Each message of the full history at the chosen call, with what was sent for it and what was not. */
function entries() {
  const ids = [];
  const changes = [];
  for (let n = 0; n <= view.step; n++) {
    const call = view.run.calls[n];
    ids.length = call.keep;
    for (const id of call.added) ids.push(id);
    changes.length = steps()[n].keep;
    for (const [index, sent, cause] of steps()[n].changes ?? []) changes[index] = { sent, cause };
  }
  const all = ids.map((id, index) => {
    const entry = { name: `${index}`, role: view.run.messages[id][0], sent: textOf(id), left: "" };
    const change = changes[index];
    if (!change || steps()[view.step].refused) return entry;
    const sent = change.sent.map(textOf).join("\n");
    if (sent === entry.sent) return entry;
    const isGone = !change.sent.length;
    const why = `${isGone ? "removed" : "changed"}: ${change.cause || "empty"}`;
    return { ...entry, sent, left: isGone ? entry.sent : leftOut(entry.sent, sent), why, isGone };
  });
  const system = view.run.systems[view.run.calls[view.step].system];
  return system ? [{ name: "", role: "system", sent: system, left: "" }, ...all] : all;
}

/** A text, with matches marked. A long one shows its start, or its first match, until it is opened. */
function passage(text, pattern, isOpen = false) {
  if (!text) return html("div", { class: "side" });
  const match = pattern ? text.search(pattern) : -1;
  const start = isOpen || match < 0 ? 0 : Math.max(text.lastIndexOf("\n", match) + 1, match - 100);
  const length = PREVIEW.characters + (pattern?.source.length ?? 0);
  const part = isOpen ? text : text.slice(start, start + length).split("\n", PREVIEW.lines).join("\n");
  const pre = html("pre", {}, start ? "… " : "");
  (pattern ? part.split(pattern) : [part]).forEach((piece, n) => pre.append(n % 2 ? html("mark", {}, piece) : piece));
  const side = html("div", { class: "side" }, pre);
  if (part.length < text.length) {
    const click = () => side.replaceWith(passage(text, pattern, true));
    side.append(html("button", { click }, `Show all ${number(text.length)} characters`));
  }
  return side;
}

function messageRow(entry, pattern) {
  const label = html("div", {}, `${entry.name} ${entry.role}`, html("small", { class: "why" }, entry.why ?? ""));
  return html("div", { class: "row" }, label, passage(entry.sent, pattern), passage(entry.left, pattern));
}

/** Removed messages in a row, as one row that opens. */
function goneRow(group) {
  const characters = group.reduce((sum, entry) => sum + entry.left.length, 0);
  const click = () => row.replaceWith(inPages(group, messageRow));
  const button = html("button", { click }, `Show ${number(group.length)} messages, of ${number(characters)} characters`);
  const label = html("div", {}, `${group[0].name}–${group.at(-1).name}`, html("small", { class: "why" }, group[0].why));
  const row = html("div", { class: "row" }, label, passage(""), html("div", { class: "side" }, button));
  return row;
}

function inPages(items, draw) {
  const page = html("div", {}, ...items.slice(0, ROWS_AT_ONCE).map((item) => draw(item)));
  const rest = items.slice(ROWS_AT_ONCE);
  const more = html("button", { click: () => more.replaceWith(inPages(rest, draw)) }, `Show more (${number(rest.length)})`);
  if (rest.length) page.append(more);
  return page;
}

function drawMessages() {
  const query = $("search").value;
  const all = entries();
  if (query) {
    const pattern = new RegExp(`(${query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
    const count = (side) => number(all.filter((entry) => pattern.test(entry[side])).length);
    const found = all.filter((entry) => pattern.test(entry.sent) || pattern.test(entry.left));
    $("matches").textContent = `Messages with it: ${count("sent")} sent, ${count("left")} left out`;
    $("messages").replaceChildren(inPages(found, (entry) => messageRow(entry, pattern)));
    return;
  }
  const groups = [];
  for (const entry of all) {
    if (entry.isGone && groups.at(-1)?.[0].isGone) groups.at(-1).push(entry);
    else groups.push([entry]);
  }
  $("matches").textContent = "";
  $("messages").replaceChildren(inPages(groups, (group) => (group.length > 1 ? goneRow(group) : messageRow(group[0]))));
}

function drawStatus() {
  const step = steps()[view.step];
  const whole = view.run.plays[0][view.step];
  const told = [`${number(step.tokens)} of ${number(whole.tokens)} tokens were sent, ${number(step.cached)} from the cache.`];
  if (step.cut) told.push(" The history was cut at this call.");
  if (step.refused) told.push(" It could not fit the budget, and is shown unpruned.");
  if (step.missed) told.push(" Its answer used what had been cut:");
  const search = (fact) => () => {
    $("search").value = fact;
    drawMessages();
  };
  const facts = (step.missed ?? []).slice(0, 8).map((fact) => html("button", { click: search(fact) }, fact));
  $("status").replaceChildren(...told, ...facts);
}

// Choices.

/** The first step after the chosen one that has this key, going round at the end; or -1. */
function next(key) {
  const later = steps().findIndex((step, n) => n > view.step && step[key]);
  return later < 0 ? steps().findIndex((step) => step[key]) : later;
}

function show(choices) {
  Object.assign(view, choices);
  view.step = Math.min(Math.max(Math.round(view.step) || 0, 0), steps().length - 1);
  $("budget").value = view.budget;
  Object.assign($("step"), { value: view.step + 1, max: steps().length });
  $("next-cut").disabled = next("cut") < 0;
  $("next-stumble").disabled = next("missed") < 0;
  for (const draw of [drawTradeoff, drawTable, drawTimeline, drawStatus, drawMessages]) draw();
}

function showRun(run) {
  Object.assign(view, { run, step: -1 });
  show({ step: [next("missed"), next("cut"), run.calls.length - 1].find((step) => step >= 0) });
}

$("heading").textContent = summary.heading;
$("advice").textContent = summary.advice[0];
$("caution").textContent = summary.notes[0];
$("notes").append(
  html("p", {}, summary.advice[1]),
  html("pre", {}, summary.recommendation.config ?? ""),
  ...summary.notes.slice(1).map((note) => html("p", {}, note)),
);
$("run").append(...runs.map((run) => new Option(`${run.place.split(/[\\/]/).at(-1)}, ${number(run.calls.length)} calls`)));
$("budget").append(...rows.map(({ maxInputTokens: budget }) => new Option(budget ? number(budget) : "no pruning", budget ?? 0)));
$("search").value = find;
$("run").onchange = () => showRun(runs[$("run").selectedIndex]);
$("budget").onchange = () => show({ budget: Number($("budget").value) });
$("step").onchange = () => show({ step: $("step").value - 1 });
$("next-cut").onclick = () => show({ step: next("cut") });
$("next-stumble").onclick = () => show({ step: next("missed") });
$("search").oninput = drawMessages;
$("timeline").onclick = (event) => {
  const { x } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("timeline").getScreenCTM().inverse());
  show({ step: ((x - TIMELINE.left) / (TIMELINE.right - TIMELINE.left)) * steps().length - 1 });
};
showRun(runs[0]);
