// The list of jobs.

import { element } from "./dom.js";
import { describeState } from "./states.js";
import { count, joined, number } from "./text.js";

const MOST_LISTED = 500;

// Among jobs that are alike, those whose runs ended last come first. The rest stay in order of name.
export function byUrgency(jobs) {
  const urgency = new Map(jobs.map((job) => [job, describeState(job).urgency]));
  return [...jobs].sort((a, b) => urgency.get(a) - urgency.get(b) || b.end_unix_ms - a.end_unix_ms);
}

function jobLink(job, current) {
  const { sign, tone, words } = describeState(job);
  return element("a", { key: job.name, href: `#job=${job.name}`, ariaCurrent: job.name === current },
    element("span", { className: `sign ${tone}`, ariaHidden: true }, sign), element("b", {}, job.name),
    element("small", { className: "muted" }, joined(words, count(job.rank_count, "rank"))));
}

export function jobList(jobs, filter, current) {
  const matching = byUrgency(jobs.filter((job) => job.name.toLowerCase().includes(filter.toLowerCase())));
  const rest = matching.length - MOST_LISTED;
  return [
    matching.slice(0, MOST_LISTED).map((job) => jobLink(job, current)),
    rest > 0 && element("small", { className: "muted" }, `and ${number(rest)} more`),
  ];
}
