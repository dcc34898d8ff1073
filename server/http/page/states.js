// How jobs, runs and attempts stand. Each has a `sign` as well as a `tone`, which is a colour of page.css.

import { count, joined, number } from "./text.js";

// Those that need attention come first.
export const STATES = {
  hung: { sign: "‖", tone: "bad" },
  failed: { sign: "×", tone: "bad" },
  restarting: { sign: "↻", tone: "warn" },
  waiting: { sign: "…", tone: "warn" },
  running: { sign: "▸", tone: "good" },
  ready: { sign: "●", tone: "good" },
  succeeded: { sign: "✓", tone: "muted" },
  stopped: { sign: "■", tone: "muted" },
  idle: { sign: "○", tone: "muted" },
};
const ORDER = Object.keys(STATES);

const wordsOf = (value, prefix) => value.slice(prefix.length).toLowerCase().replace("_", " ");

// "worker failed", of a Run or an Attempt. A run that was stored by an older daemon has only a cause.
export const outcomeOf = ({ outcome, cause }) =>
  wordsOf(outcome, "OUTCOME_").replace("unspecified", cause ? "failed" : "running");
export const isFailure = (ended) => !["running", "succeeded", "planned"].includes(outcomeOf(ended));

export const stateOfRun = (run) => wordsOf(run.state, "RUN_STATE_").replace("unspecified", "waiting");
export const isDown = (run) => ["restarting", "failed"].includes(stateOfRun(run));

// The runs of a status: each independent replica's, or the job's own.
export const runsOf = ({ run, replicas }) => (replicas.length ? replicas : [run].filter(Boolean));

// The rest are about a job's entry in the list.

// Hosts that are away are no alarm before a launch or after one. Many jobs are only ever queried.
export const expectsHosts = ({ state, end_unix_ms }) =>
  ["waiting", "ready"].includes(state) || (state !== "idle" && !end_unix_ms);

// The `sign`, `tone` and `words` of its state, and its `urgency`, which is least for the most urgent.
export function describeState(job) {
  const { state, missing, replicas, replicas_running, replicas_failed } = job;
  const isLive = expectsHosts(job);
  const trouble = joined(
    isLive && missing && `${count(missing, "host")} missing`,
    isLive && replicas_running < replicas && `${number(replicas_running)} of ${count(replicas, "replica")} up`);
  const words = joined(state, state === "hung" && (isLive ? "restarting" : "failed"), trouble);
  if (state !== "running" || !trouble) return { ...STATES[state], words, urgency: ORDER.indexOf(state) };
  return { sign: "!", tone: replicas_failed ? "bad" : "warn", words, urgency: ORDER.indexOf("restarting") };
}
