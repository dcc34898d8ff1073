// What the page's modules share. Text from a job reaches the document only through `element` and
// textContent, and the daemon's Content-Security-Policy forbids every way of turning it into markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties).append(...children.filter((child) => child || child === 0));
  return made;
}

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

// The token lasts as long as the tab, and travels only in a header.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (secret) => sessionStorage.setItem("token", secret),
  forget: () => sessionStorage.removeItem("token"),
};

// Reads /api/jobs/PATH. A refusal throws an Error with the daemon's words and its `status`.
export async function ask(path = "") {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const reply = await fetch(`api/jobs${path}`, { headers, signal: AbortSignal.timeout(30000) });
  if (!reply.ok) throw Object.assign(new Error(await reply.text()), { status: reply.status });
  return reply.json();
}

// A rank's position in its group of an axis, from the strides that the daemon gave for that axis.
export const indexOn = ({ strides }, rank) =>
  strides.reduce((index, { size, step }) => index * size + (Math.floor(rank / step) % size), 0);

// The ranks of a group, in its order.
export const members = ({ first_rank, strides }) =>
  strides.reduce(
    (ranks, { size, step }) =>
      ranks.flatMap((rank) => Array.from({ length: size }, (_, i) => rank + i * step)),
    [first_rank],
  );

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

const spell = (runs) => runs.map(([a, b]) => (a === b ? a : `${a}-${b}`)).join(", ");
