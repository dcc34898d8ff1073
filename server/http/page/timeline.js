// A job's attempts: a bar for the job or for each replica, oldest on the left, and a list, newest first.
//
//   [ 1 ×      ]//[ 2 ‖   ]////[ 3 ▸            ]        // is time that was lost

import { element } from "./dom.js";
import { STATES, isFailure, outcomeOf, runsOf, stateOfRun } from "./states.js";
import { count, duration, joined, ranges, time } from "./text.js";

const MOST_BARS = 4;
const MOST_LISTED = 100;

export const keyOf = ({ replica, attempt }) => `${replica}.${attempt}`;

const lengthOf = ({ start_unix_ms, end_unix_ms }, now) => Math.max(0, (end_unix_ms || now) - start_unix_ms);
const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const lookOf = (attempt) => STATES[outcomeOf(attempt)] ?? (isFailure(attempt) ? STATES.failed : STATES.stopped);

// For each replica, its attempts from the oldest. Each has the time that it `ran`, and how long its
// run was `down` after that, which starts when a hang does.
function lanesOf(attempts, status, now) {
  const lanes = new Map();
  const restarting = new Set(runsOf(status).filter((run) => stateOfRun(run) === "restarting").map(({ id }) => id));
  for (const attempt of attempts) {
    if (!lanes.has(attempt.replica)) lanes.set(attempt.replica, []);
    const lane = lanes.get(attempt.replica);
    const next = lane[0]?.attempt;
    const resumed = next?.run_id === attempt.run_id ? next.start_unix_ms : !next && restarting.has(attempt.run_id) ? now : 0;
    const hung = Math.min(lengthOf(attempt, now), attempt.hang?.waited_ms ?? 0);
    const down = hung + (attempt.end_unix_ms ? Math.max(0, resumed - attempt.end_unix_ms) : 0);
    lane.unshift({ attempt, ran: lengthOf(attempt, now) - hung, down, endsRun: Boolean(next) && !resumed });
  }
  return lanes;
}

function bar(replica, lane, isNamed, toggle) {
  const total = sum(lane.map(({ ran, down }) => ran + down)) || 1;
  const share = (ms) => `flex-grow: ${(100 * ms) / total}`;
  const pieces = lane.map(({ attempt, ran, down, endsRun }) => {
    const { sign, tone } = lookOf(attempt);
    const title = joined(`attempt ${attempt.attempt}`, outcomeOf(attempt), duration(ran));
    return [
      element("span", { className: `ran ${tone}`, style: share(ran), title, onclick: () => toggle(attempt) }, `${sign} ${attempt.attempt}`),
      down && element("span", { className: "down", style: share(down), title: `${duration(down)} lost` }),
      endsRun && element("span", { className: "between" }),
    ];
  });
  return element("div", { key: replica, className: "bar", ariaHidden: true }, isNamed && element("small", {}, `dp ${replica}`), pieces);
}

function row(attempt, { now, isNamed, chosenKey, toggle }) {
  const { sign, tone } = lookOf(attempt);
  const { failed_host, failed_ranks: ranks, cause } = attempt;
  const key = keyOf(attempt);
  const title = "Show on the map how it ended";
  return element("li", { key },
    element("button", { title, ariaPressed: key === chosenKey, onclick: () => toggle(attempt) },
      `${isNamed ? `dp ${attempt.replica} ` : ""}#${attempt.attempt}`),
    element("p", {},
      element("b", { className: tone }, `${sign} ${outcomeOf(attempt)} `),
      element("span", {}, joined(duration(lengthOf(attempt, now)), failed_host, ranks.length && `rank ${ranges(ranks)}`)),
      " ", element("span", { className: "muted whole" }, `from ${time(attempt.start_unix_ms)}`),
      cause && element("span", { className: "cause prose muted" }, cause)));
}

// `runs` is a ListRuns reply. `choose` gets the key of an attempt, or null.
export function timeline({ runs, status }, now, chosenKey, choose) {
  const { attempts, independent_replicas: isNamed } = runs;
  if (!attempts.length) return null;
  const toggle = (attempt) => choose(keyOf(attempt) === chosenKey ? null : keyOf(attempt));
  const lanes = [...lanesOf(attempts, status, now)];
  const all = lanes.flatMap(([, lane]) => lane);
  const lost = sum(all.map(({ down }) => down));
  const total = sum(all.map(({ ran, down }) => ran + down));
  const mostTried = lanes.sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || a - b).slice(0, MOST_BARS);

  return element("section", { id: "attempts" },
    element("p", { id: "lost" }, element("b", {}, count(attempts.length, "attempt")),
      ` · ${((100 * lost) / (total || 1)).toFixed(1)}% of the time lost `,
      element("span", { className: "whole" }, `(${duration(lost)} of ${duration(total)})`)),
    mostTried.map(([replica, lane]) => bar(replica, lane, isNamed, toggle)),
    element("ol", {}, attempts.slice(0, MOST_LISTED).map((attempt) => row(attempt, { now, isNamed, chosenKey, toggle }))));
}
