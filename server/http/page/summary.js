// What stands above the map: how the job is, what broke, and who is there.

import { element } from "./dom.js";
import { whySlow } from "./marks.js";
import { STATES, describeState, expectsHosts, isDown, isFailure, outcomeOf, runsOf, stateOfRun } from "./states.js";
import { count, duration, joined, number, ranges, time } from "./text.js";

const MOST_VERDICTS = 5;

function headline(entry, { run, replicas, readiness, rank_count }) {
  const { sign, tone, words } = describeState(entry);
  const more = entry.state === "idle" ? "no host present"
    : entry.state === "waiting" ? `${number(readiness.present_ranks)} of ${count(rank_count, "rank")}`
    : !replicas.length && run?.restart_count && `restart ${run.restart_count} of ${run.max_restarts}`;
  return element("span", { id: "state", className: `pill ${tone}` }, `${sign} ${joined(words, more)}`);
}

// What broke, where and since when. `attempts` say when, for a run that is to start again.
function verdict(run, { status, runs }, now, choose) {
  const { failed_host, failed_ranks: ranks, hang } = run;
  const ended = runs.attempts.find((each) => each.run_id === run.id && each.end_unix_ms)?.end_unix_ms ?? run.end_unix_ms;
  const since = ended - (hang?.waited_ms ?? 0);
  const who = [ranks.length && `rank ${ranges(ranks)}`, failed_host].filter(Boolean).join(" on ");
  const show = () => choose(ranks.length ? { rank: ranks[0], host: null } : { rank: null, host: failed_host });
  return element("div", { key: run.replica, className: "verdict" },
    element("p", {},
      element("b", { className: "bad" }, joined(status.replicas.length && `replica ${run.replica}`, outcomeOf(run))),
      who && element("button", { onclick: show }, who),
      ended && element("span", {}, `since ${time(since)}`),
      ended && element("span", { className: "muted" }, `${duration(now - since)} ago`)),
    element("p", { className: "prose" }, run.cause));
}

const line = (key, tone, label, text) =>
  element("p", { key }, element("b", { className: tone }, label), element("span", { className: "prose" }, text));

function hostLines(entry, status) {
  const away = expectsHosts(entry) ? "bad" : "muted";
  const tones = { present: "good", missing: away, unknown: "warn", done: "muted", spare: "muted", refused: "bad" };
  const words = entry.end_unix_ms && !expectsHosts(entry) ? { missing: "away" } : {}; // they left as the run ended
  return Object.entries(tones).filter(([set]) => status[set]?.count).map(([set, tone]) => {
    const { names, ranks, count: size, truncated } = status[set];
    return line(set, tone, `${number(size)} ${words[set] ?? set}`, joined(names, ranks && `ranks ${ranks}`, truncated && "and more"));
  });
}

function replicaLines({ replicas }) {
  return Object.entries(STATES).map(([state, { tone }]) => {
    const those = replicas.filter((run) => stateOfRun(run) === state).map(({ replica }) => replica);
    return those.length && line(state, tone, `${number(those.length)} ${state}`, `replica ${ranges(those)}`);
  });
}

function noteLines({ refusals, displaced, stragglers, warnings }) {
  const reasons = [...refusals, ...displaced].map(({ host, reason }) => `${host}: ${reason}`).join("\n");
  const slow = stragglers.map((each) => `rank ${each.rank} on ${each.host} is ${whySlow(each)}`).join("\n");
  return [
    reasons && line("reasons", "warn", "turned away", reasons),
    slow && line("slow", "warn", "slow", slow),
    warnings.length && line("warnings", "warn", count(warnings.length, "warning"), warnings.join("\n")),
  ];
}

// `attempts` is from timeline.js.
export function summary({ name, entry, about }, attempts, now, choose) {
  const { job, status } = about;
  const change = `revision ${job.revision}${job.updated_by && ` by ${job.updated_by}`}, ${time(job.update_unix_ms)}`;
  const broken = runsOf(status).filter((run) => isDown(run) && isFailure(run));
  return [
    element("h2", { id: "name" }, name),
    headline(entry, status),
    element("p", { id: "facts", className: "muted" }, joined(count(job.rank_count, "rank"), change, job.comment)),
    element("section", { id: "host-sets" },
      broken.slice(0, MOST_VERDICTS).map((run) => verdict(run, about, now, choose)),
      replicaLines(status), hostLines(entry, status), noteLines(status)),
    attempts,
  ];
}
