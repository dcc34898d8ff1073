// The page. What is chosen lives in the address (#job=chat&axis=tp&rank=5), so a view can be linked
// to. `refresh` brings the document in line with that and with the daemon, every two seconds.

import { ask, byId, count, element, members, number, token } from "./common.js";
import { DONE, JobMap, MISSING, PRESENT, UNKNOWN, colourOf, css } from "./map.js";
import { rankPanel, shardList } from "./rank.js";

const POLL_MS = 2000;
const MOST_JOBS_LISTED = 500;

const chosen = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

function choose(changes) {
  const choices = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries({ job: shown.name, ...changes })) {
    if (value === null) choices.delete(name);
    else choices.set(name, value);
  }
  history.replaceState(null, "", `#${choices}`);
  refresh();
}

const map = new JobMap(byId("map"), {
  choose: (rank) => choose({ rank }),
  point: (text) => (byId("pointed").textContent = text),
});

let shown = {}; // the job on the map: name, key, axes, rankCount, and its chosen rank's `detail`

// Draws a part again only when what it shows has changed, so that focus and selections last.
const drawn = new Map();
function whenChanged(part, value, draw) {
  const text = JSON.stringify(value);
  if (drawn.get(part) !== text) draw();
  drawn.set(part, text);
}

function show(view) {
  for (const id of ["sign-in", "empty", "job"]) byId(id).hidden = id !== view;
  if (view !== "job") byId("rank").hidden = true;
}

function say(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

function jobLink(job, current) {
  const [tone, words] =
    job.present && job.missing ? ["bad", `${number(job.missing)} missing`]
    : job.present && job.ready ? ["good", "ready"]
    : job.present || job.unknown ? ["warn", "waiting"]
    : ["muted", job.done ? "done" : "idle"];
  return element("a", { href: `#${new URLSearchParams({ job: job.name })}`, ariaCurrent: job.name === current },
    element("span", { className: `dot ${tone}` }), element("b", {}, job.name),
    element("small", { className: "muted" }, `${count(job.rank_count, "rank")} · ${words}`));
}

function drawJobs(jobs, current) {
  const filter = byId("filter").value.toLowerCase();
  const matching = jobs.filter((job) => job.name.toLowerCase().includes(filter));
  const listed = matching.slice(0, MOST_JOBS_LISTED);
  const rest = matching.length - listed.length;
  whenChanged("jobs", [listed, rest, current], () => byId("jobs").replaceChildren(
    ...listed.map((job) => jobLink(job, current)),
    rest ? element("small", { className: "muted" }, `and ${number(rest)} more`) : ""));
}

const isRunning = ({ run }) => ["RUN_STATE_RUNNING", "RUN_STATE_RESTARTING"].includes(run?.state);
const sizeOf = (set) => set?.count ?? 0;

// A job that no host has joined is not alarming: many are only ever queried.
const isIdle = (status) => !isRunning(status) && !sizeOf(status.present) && !sizeOf(status.done);

function headline(status) {
  const { run, readiness } = status;
  const restarts = run?.restart_count ? ` · restart ${run.restart_count} of ${run.max_restarts}` : "";
  if (run?.state === "RUN_STATE_RESTARTING") return ["warn", `restarting${restarts}`];
  if (isRunning(status)) return [readiness.ready ? "good" : "bad", `running${restarts}`];
  if (sizeOf(status.present) && readiness.ready) return ["good", "ready"];
  if (sizeOf(status.present)) {
    return ["warn", `waiting · ${number(readiness.present_ranks)} of ${count(status.rank_count, "rank")}`];
  }
  if (run?.state === "RUN_STATE_FAILED") return ["bad", "failed"];
  return run?.state === "RUN_STATE_SUCCEEDED" ? ["good", "succeeded"] : ["muted", "no host present"];
}

function drawHeader(name, { job, status }) {
  const [tone, words] = headline(status);
  document.title = `${name} · topod`;
  byId("name").textContent = name;
  Object.assign(byId("state"), { className: `pill ${tone}`, textContent: words });
  const when = new Date(job.update_unix_ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const change = `revision ${job.revision}${job.updated_by && ` by ${job.updated_by}`}, ${when}`;
  byId("facts").textContent = [count(job.rank_count, "rank"), change, job.comment].filter(Boolean).join(" · ");

  const line = (className, label, text) => element("p", { title: text }, element("b", { className }, label), text);
  const tones = { present: "good", missing: isIdle(status) ? "muted" : "bad", unknown: "warn", done: "muted", spare: "muted", refused: "bad" };
  const sets = Object.entries(tones).filter(([set]) => sizeOf(status[set])).map(([set, className]) => {
    const { names, ranks, count: size } = status[set];
    const text = names.slice(0, 500) + (ranks && ` · ranks ${ranks.slice(0, 500)}`);
    return line(className, `${number(size)} ${set}`, text);
  });
  byId("host-sets").replaceChildren(...sets, status.run?.cause ? line("bad", "last failure", status.run.cause) : "");
}

// Each rank's state, or null. A rank that a list too long to send leaves out shows as unknown.
function rankStates(status) {
  if (!status.assigned || isIdle(status)) return null;
  const states = new Uint8Array(status.rank_count).fill(UNKNOWN);
  for (const [set, state] of [[status.present, PRESENT], [status.missing, MISSING], [status.done, DONE]]) {
    for (const [, first, last] of (set?.ranks ?? "").matchAll(/(\d+)(?:-(\d+))?/g)) {
      states.fill(state, Number(first), Number(last ?? first) + 1);
    }
  }
  return states;
}

function drawAxes(axis) {
  byId("axes").replaceChildren(...shown.axes.map(({ name, size }) =>
    element("button", { ariaPressed: name === axis.name, onclick: () => choose({ axis: name }) },
      name, element("small", {}, number(size)))));

  const entry = (label, kind, colour = "") => {
    const swatch = element("span", { className: `swatch ${kind}` });
    swatch.style.backgroundColor = colour;
    return element("span", {}, swatch, label);
  };
  const steps = Math.min(axis.size, 8);
  const indexes = Array.from({ length: steps }, (_, i) => Math.round((i * (axis.size - 1)) / (steps - 1 || 1)));
  byId("legend").replaceChildren(
    ...indexes.map((index) => entry(`${axis.name} ${index}`, "", css(colourOf(index, axis.size)))),
    ...["missing", "unknown", "spare"].map((kind) => entry(kind, kind)));
  map.colourBy(axis);
}

function drawRank(axis) {
  const rank = shown.detail?.rank;
  if (!rank) return map.lightUp(null, null);
  const actions = { colourBy: (name) => choose({ axis: name }), close: () => choose({ rank: null }) };
  byId("rank").replaceChildren(...rankPanel(shown.detail, axis.name, actions));
  const light = new Uint8Array(shown.rankCount);
  for (const group of rank.groups) {
    const level = group.name === axis.name ? 2 : 1;
    for (const member of members(group)) light[member] = Math.max(light[member], level);
  }
  map.lightUp(rank.rank, light);
}

// Naming every host of a large job is real work for the daemon. So while the job's entry in the list
// stays the same, its status is asked for less often the longer that took.
let lastStatus = null;
async function askStatus(path, entry) {
  const text = JSON.stringify(entry);
  const start = performance.now();
  if (lastStatus?.text !== text || start > lastStatus.expiry) {
    const about = await ask(path);
    lastStatus = { text, about, expiry: start + Math.min(50 * (performance.now() - start), 20000) };
  }
  return lastStatus.about;
}

// Returns false if the job changed between two of the daemon's replies.
async function refreshJob(entry) {
  const { name } = entry;
  const path = `/${encodeURIComponent(name)}`;
  const about = await askStatus(path, entry);
  const { revision } = about.job;
  const key = `${name}/${revision}`;
  if (shown.key !== key) {
    const layout = await ask(`${path}/map`);
    if (layout.revision !== revision) return false;
    const axes = layout.axes.filter((axis) => axis.size > 1);
    map.load(layout, shown.name !== name);
    shown = { name, key, rankCount: layout.rank_count, axes: axes.length ? axes : layout.axes.slice(0, 1) };
  }

  const wanted = /^\d+$/.test(chosen("rank")) && Number(chosen("rank"));
  if (wanted === false || wanted >= shown.rankCount) {
    shown.detail = null;
  } else if (wanted !== shown.detail?.rank.rank) {
    const shardsPath = `${path}/ranks/${wanted}/shards`;
    const [rank, page] = await Promise.all([ask(`${path}/ranks/${wanted}`), ask(shardsPath)]);
    if (rank.revision !== revision || page.revision !== revision) return false;
    shown.detail = { rank, shards: shardList(shardsPath, page) };
  }

  const named = (wantedName) => shown.axes.find((each) => each.name === wantedName);
  const axis = named(chosen("axis")) ?? named("tp") ?? shown.axes[0];
  show("job");
  byId("rank").hidden = !shown.detail;
  whenChanged("axes", [key, axis], () => drawAxes(axis));
  whenChanged("status", [key, about], () => {
    drawHeader(name, about);
    map.showPresence(rankStates(about.status), about.spares);
  });
  whenChanged("rank", [key, axis, shown.detail?.rank], () => drawRank(axis));
  return true;
}

function forgetJobs() {
  shown = {};
  drawn.clear();
  for (const id of ["jobs", "rank"]) byId(id).replaceChildren();
  document.title = "topod";
}

function askForToken(refusal) {
  forgetJobs();
  byId("sign-in-error").textContent = token.get() ? refusal.message : "";
  token.forget();
  byId("plaintext").hidden = isSecureContext;
  byId("account").hidden = true;
  say("");
  show("sign-in");
  byId("token").focus();
}

// Returns how long to wait before the next round, or null to wait for the user.
async function refreshOnce() {
  try {
    const { jobs, caller, store_up } = await ask();
    const name = chosen("job") ?? shown.name ?? jobs[0]?.name;
    byId("account").hidden = !caller;
    byId("caller").textContent = caller;
    byId("sign-out").hidden = !token.get();
    const entry = jobs.find((job) => job.name === name);
    if (!entry && shown.name) forgetJobs();
    drawJobs(jobs, name);
    if (!entry) {
      show(jobs.length ? null : "empty");
      say(name ? `There is no job ${name} that you may see.` : "");
      return POLL_MS;
    }
    const isSettled = await refreshJob(entry);
    if (!isSettled) lastStatus = null;
    say(store_up ? "" : "The daemon cannot reach its store. This is what it last knew.");
    return isSettled ? POLL_MS : 0;
  } catch (error) {
    if (error.status === 401) {
      askForToken(error);
      return null;
    }
    say(error.status ? error.message : `The daemon does not answer, so this may be out of date (${error.message}).`);
    return POLL_MS;
  }
}

let timer, isBusy = false, isWanted = false;

async function refresh() {
  isWanted = true;
  if (isBusy) return;
  clearTimeout(timer);
  [isBusy, isWanted] = [true, false];
  const pause = await refreshOnce();
  isBusy = false;
  if (isWanted) refresh();
  else if (pause !== null && !document.hidden) timer = setTimeout(refresh, pause);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const secret = byId("token").value.trim();
  if (!/^[!-~]+$/.test(secret)) {
    byId("sign-in-error").textContent = "A token has only visible ASCII characters.";
    return;
  }
  token.set(secret);
  byId("token").value = "";
  refresh();
};
byId("sign-out").onclick = () => {
  token.forget();
  refresh();
};
byId("find").onsubmit = (event) => {
  event.preventDefault();
  const input = byId("wanted");
  const text = input.value.trim();
  const rank = /^\d+$/.test(text) ? Number(text) : map.findHost(text);
  if (rank < shown.rankCount) return choose({ rank });
  input.setCustomValidity("This job has no such rank, and no such host with ranks.");
  input.reportValidity();
};
byId("wanted").oninput = (event) => event.target.setCustomValidity("");
byId("zoom-in").onclick = () => map.zoom(1);
byId("zoom-out").onclick = () => map.zoom(-1);
byId("filter").oninput = window.onhashchange = refresh;
document.onvisibilitychange = () => document.hidden || !byId("sign-in").hidden || refresh();
refresh();
