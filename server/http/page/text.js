// Numbers, times and names, as people read them.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

const TODAY = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const ANY_DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const time = (unixMs) => (new Date(unixMs).toDateString() === new Date().toDateString() ? TODAY : ANY_DAY).format(unixMs);

// "0.4 s", "42 s", "3 min 5 s", "2 d 4 h"
export function duration(ms) {
  if (ms < 9950) return `${(Math.max(0, ms) / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  const parts = [[seconds / 86400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "min"], [seconds % 60, "s"]];
  const first = parts.findIndex(([amount]) => amount >= 1);
  const said = parts.slice(first, first + 2).filter(([amount]) => amount >= 1);
  return said.map(([amount, unit]) => `${Math.floor(amount)} ${unit}`).join(" ");
}

const spell = (runs) => runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(", ");

// "0-3, 8", cut short after `most` runs.
export function ranges(numbers, most = Infinity) {
  const runs = [];
  for (const value of numbers) {
    if (runs.at(-1)?.[1] === value - 1) runs.at(-1)[1] = value;
    else if (runs.length === most) return `${spell(runs)}, … ${numbers.at(-1)}`;
    else runs.push([value, value]);
  }
  return spell(runs);
}

// The numbers of "0-3,8".
export function* numbersIn(text = "") {
  for (const [, first, last = first] of text.matchAll(/(\d+)(?:-(\d+))?/g)) {
    for (let value = Number(first), end = Number(last); value <= end; value++) yield value;
  }
}

const wordsOf = (name) => name.match(/\d{1,8}|\p{L}{1,8}|[^]/gu) ?? [];

// Returns shorten(name, room), for any of `names`. It always keeps the words at which a name parts
// from the others, and as many around those as fit in `room` characters:
//
//   train-eu-rack07-node3.cluster.example.com    …rack07-node3…
export function shortener(names) {
  const FORK = Symbol();
  const next = new Map(); // for each beginning of a name, the word that follows, or FORK
  for (const name of names) {
    let beginning = "";
    for (const word of wordsOf(name)) {
      next.set(beginning, (next.get(beginning) ?? word) === word ? word : FORK);
      beginning += word;
    }
  }
  const whole = new Set(names);

  return (name, room) => {
    if (name.length <= room) return name;
    const words = wordsOf(name);
    const beginnings = words.map((_, at) => words.slice(0, at).join(""));
    const isFork = (at) => next.get(beginnings[at]) === FORK || whole.has(beginnings[at]);
    const forks = [...words.keys()].filter(isFork);
    const kept = new Set(forks);
    const label = () => words.map((word, at) => (kept.has(at) ? word : at && !kept.has(at - 1) ? "" : "…")).join("");

    // What stands before a number says what it counts, so that comes first.
    const distance = (at) => Math.min(at + words.length, ...forks.map((fork) => (at < fork ? fork - at : 2 * (at - fork))));
    let best = label();
    for (const at of [...words.keys()].sort((a, b) => distance(a) - distance(b))) {
      kept.add(at);
      if (label().length > room) break;
      best = label();
    }
    return best;
  };
}
