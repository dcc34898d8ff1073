// What a job's status says about each rank and host, for the map to show.

import { indexOn } from "./axes.js";
import { STATES, isDown, isFailure, runsOf, stateOfRun } from "./states.js";
import { numbersIn } from "./text.js";
import { SPARE } from "./tiles.js";

// A cell takes the colour of the `tone`, as opaque as `fill`, or else keeps that of its axis. Where a
// cell is too small for the `sign`, it has a beacon, or the pixels at which `isGap` holds are left out.
// The gravest come first, and cover the others.
const KINDS = {
  fault: { sign: "×", words: "at fault", tone: "bad", fill: 1, hasBeacon: true },
  missing: { sign: "∅", words: "missing", tone: "bad", fill: 1, isGap: (x, y) => (x + y) % 6 < 2 },
  unknown: { sign: "?", words: "unknown", tone: "muted", fill: 1, isGap: (x, y) => (x + y) % 2 === 0 },
  slow: { sign: "▾", words: "slow", tone: "warn", fill: 1, hasBeacon: true },
  blamed: { sign: "×", words: "was at fault", tone: "warn", hasBeacon: true },
  waits: { sign: "‖", words: "waits", tone: "warn", fill: 0.3, isGap: (x) => x % 4 === 0 },
  failed: { sign: "■", words: "failed", tone: "bad", fill: 0.3, isGap: (x, y) => x % 4 === 0 || y % 4 === 0 },
  restarting: { ...STATES.restarting, words: "restarting", fill: 0.3, isGap: (x, y) => (x + 5 * y) % 6 < 2 },
  done: { sign: "✓", words: "done", tone: "muted" },
  replaced: { sign: "⇄", words: "replaced", tone: "warn" },
  refused: { sign: "⊘", words: "refused", tone: "bad" },
  spare: { sign: "", words: "spare", tone: "muted" },
};
const FEW_HOSTS = 16; // so few missing hosts would be overlooked without beacons
const GRAVITY = new Map(Object.values(KINDS).map((kind, at) => [kind, -at]));

export const whySlow = ({ waiting_percent, others_waiting_percent }) =>
  `usually last into collectives: it waits ${waiting_percent}% of the time, and the others ${others_waiting_percent}%`;

// The hosts that have been turned away or have lost their ranks, each with its mark.
export function outcasts({ refusals, displaced }) {
  const marks = new Map();
  const add = (kind, { host, reason }) => marks.has(host) || marks.set(host, { ...kind, kind, why: reason });
  for (const each of refusals) if (!each.second_claimant) add(each.unix_ms ? KINDS.refused : KINDS.replaced, each);
  for (const each of displaced) add(KINDS.replaced, each);
  return marks;
}

export class Marks {
  ofRank; // each rank's mark, or nothing. It is one of KINDS, with that as its `kind` and a `why`
  ofHost; // by name
  beacons; // the ranks that must be seen at any zoom, the gravest first
  kinds; // those in use, for the legend
  replicas; // the state of each independent one
  #tiles;

  // Hosts that are away are marked only if they `areExpected`. With an `attempt`, its failure is
  // shown in place of the latest.
  constructor(tiles, status, areExpected, attempt) {
    this.#tiles = tiles;
    this.ofRank = new Array(tiles.ofRank.length);
    this.ofHost = outcasts(status);
    this.beacons = [];
    this.replicas = new Map(status.replicas.map((run) => [run.replica, stateOfRun(run)]));

    for (const set of areExpected ? ["missing", "unknown", "done"] : ["done"]) {
      if (status.assigned) this.#put(numbersIn(status[set]?.ranks), KINDS[set]);
    }
    if (attempt) this.#blame(attempt, KINDS.fault);
    for (const run of attempt ? [] : runsOf(status)) {
      if (isDown(run)) this.#blame(run, KINDS.fault);
      else if (stateOfRun(run) === "running") this.#blame(run, KINDS.blamed);
    }
    for (const each of status.stragglers) this.#put([each.rank], KINDS.slow, whySlow(each));
    if (tiles.replicaAxis) this.#markReplicas(tiles.replicaAxis);

    const graver = (a, b) => GRAVITY.get(b) - GRAVITY.get(a);
    const missing = tiles.all.map(({ cells }) => cells[0]).filter((rank) => this.ofRank[rank]?.kind === KINDS.missing);
    this.beacons = [...new Set(this.beacons.concat(missing.length <= FEW_HOSTS ? missing : []))]
      .sort((a, b) => graver(this.ofRank[a].kind, this.ofRank[b].kind));
    const marks = new Set([...this.ofRank, ...this.ofHost.values()]);
    this.kinds = [...new Set([...marks].filter(Boolean).map(({ kind }) => kind))].sort(graver);
  }

  #put(ranks, kind, why = "") {
    const mark = { ...kind, kind, why };
    for (const rank of ranks) {
      if (rank >= this.ofRank.length || GRAVITY.get(this.ofRank[rank]?.kind) > GRAVITY.get(kind)) continue;
      this.ofRank[rank] = mark;
      if (kind.hasBeacon) this.beacons.push(rank);
    }
  }

  // A host that has since taken over the ranks at fault is not blamed for them.
  #blame(ended, kind) {
    if (!isFailure(ended)) return;
    const { failed_host, failed_ranks, cause, hang } = ended;
    const held = this.#tiles.ofHost(failed_host).flatMap(({ cells }) => cells).filter((rank) => rank !== SPARE);
    const isStillThere = !failed_host || !this.#tiles.ofRank[0].host.name || held.includes(failed_ranks[0]);
    if (!failed_ranks.length) this.#put(held, kind, cause);
    else if (isStillThere) this.#put(failed_ranks, kind, cause);
    if (hang && kind === KINDS.fault) this.#put(numbersIn(hang.waiting_ranks), KINDS.waits, hang.summary);
  }

  #markReplicas(axis) {
    const down = { failed: [], restarting: [] };
    for (const rank of this.ofRank.keys()) down[this.replicas.get(indexOn(axis, rank))]?.push(rank);
    this.#put(down.failed, KINDS.failed, "its replica has no restart left");
    this.#put(down.restarting, KINDS.restarting, "its replica is to start again");
  }

  // What a tile's label says: the host's own mark, or the gravest of its ranks'.
  ofTile({ host, cells }) {
    const graver = (a, b) => (!a || GRAVITY.get(b?.kind) > GRAVITY.get(a.kind) ? b : a);
    const ofRanks = cells[0] === SPARE ? KINDS.spare : cells.map((rank) => this.ofRank[rank]).reduce(graver);
    return this.ofHost.get(host.name) ?? ofRanks;
  }
}
