// What the map holds: a cell for each device, a tile for each host, and a block for each location
// and independent replica.
//
//   .- spine1 / rack1 ------------------.
//   | gpu01            gpu02            |   gpu03  spare
//   | [0][1][2][3]     [4][5][6][7]     |   [ ][ ][ ][ ]
//   '-----------------------------------'

import { indexOn } from "./axes.js";
import { shortener } from "./text.js";

export const SPARE = -1;
const WIDEST_TILE = 16; // a host with more devices goes on in further tiles
const SHORT_NAME = 12; // any tile has room for so many characters

const ranksOf = (host) => host.ranks.flatMap(([first, length]) => Array.from({ length }, (_, i) => first + i));

export class Tiles {
  all = []; // each has a `host`, as the daemon's map has it, and `cells`, which are ranks or SPARE
  blocks; // each has a `location`, which may be "", a `replica` or null, and `tiles`
  width = 1; // the most cells in a tile
  ofRank;
  replicaAxis; // dp, if its replicas are independent
  #ofHost = new Map();
  #deviceNames;
  #shorten = null;

  // `others` names hosts to show even if the job does not list them.
  constructor({ hosts, rank_count, device_count, device_names, axes }, others, hasReplicas) {
    this.replicaAxis = hasReplicas ? axes.find(({ name }) => name === "dp") : undefined;
    this.ofRank = new Array(rank_count);
    this.#deviceNames = device_names;
    for (const host of hosts) this.#add(host, ranksOf(host), WIDEST_TILE);
    if (!hosts.length) this.#add({ name: "", devices: device_count }, [...this.ofRank.keys()], 8);

    for (const name of others) if (!this.#ofHost.has(name)) this.#add({ name, devices: this.width }, [], WIDEST_TILE);

    const blocks = new Map();
    for (const tile of this.all) {
      const location = tile.host.location?.join(" / ") ?? "";
      const replica = this.#replicaOf(tile);
      const key = `${replica} ${location}`;
      if (!blocks.has(key)) blocks.set(key, { location, replica, tiles: [] });
      blocks.get(key).tiles.push(tile);
    }
    this.blocks = [...blocks.values()];
  }

  #add(host, ranks, widest) {
    const before = this.all.length;
    for (let start = 0; start < host.devices; start += widest) {
      const length = Math.min(widest, host.devices - start);
      const tile = { host, cells: Array.from({ length }, (_, i) => ranks[start + i] ?? SPARE) };
      for (const rank of tile.cells) if (rank !== SPARE) this.ofRank[rank] = tile;
      this.width = Math.max(this.width, length);
      this.all.push(tile);
    }
    if (host.name) this.#ofHost.set(host.name, this.all.slice(before));
  }

  // Null for a tile that has no replica, or several.
  #replicaOf({ cells }) {
    if (!this.replicaAxis) return null;
    const replicas = new Set(cells.filter((rank) => rank !== SPARE).map((rank) => indexOn(this.replicaAxis, rank)));
    return replicas.size === 1 ? [...replicas][0] : null;
  }

  ofHost(name) {
    return this.#ofHost.get(name) ?? [];
  }

  // The host's name in about `room` characters, which no other host's label equals.
  label({ host, cells }, room) {
    if (!host.name) return cells[0] === SPARE ? "" : `from ${cells[0]}`;
    if (host.name.length <= Math.max(room, SHORT_NAME)) return host.name;
    this.#shorten ??= shortener(this.all.map((tile) => tile.host.name));
    return this.#shorten(host.name, room);
  }

  // What the user means by "5", "gpu07" or "gpu07/3": a `rank`, a `host` without one, or null.
  find(text) {
    const wanted = text.toLowerCase();
    const isRank = (rank) => rank >= 0 && rank < this.ofRank.length;
    if (/^\d+$/.test(wanted)) return isRank(Number(wanted)) ? { rank: Number(wanted) } : null;
    const named = this.#deviceNames.findIndex((name) => name.toLowerCase() === wanted);
    if (isRank(named)) return { rank: named };

    const [, hostName, device] = wanted.match(/^([^/]*)(?:\/([^]*))?$/);
    const host = this.#findHost(hostName);
    if (!host) return null;
    const cells = this.ofHost(host.name).flatMap((tile) => tile.cells);
    const nameOf = (local) => `${host.device_names?.[local] ?? local}`.toLowerCase();
    const rank = cells.find((_, local) => device === undefined || nameOf(local) === device);
    if (rank === undefined) return null;
    return rank === SPARE ? { host: host.name } : { rank };
  }

  // The whole name is best, then its first label, then any part that cuts no number: node1 is not node10.
  #findHost(wanted) {
    if (!wanted) return null;
    const literal = wanted.replace(/[^a-z0-9]/g, "\\$&");
    const part = `${/^\d/.test(wanted) ? "(?<!\\d)" : ""}${literal}${/\d$/.test(wanted) ? "(?!\\d)" : ""}`;
    for (const pattern of [`^${literal}$`, `^${literal}\\.`, part].map((source) => new RegExp(source, "i"))) {
      const tile = this.all.find(({ host }) => pattern.test(host.name));
      if (tile) return tile.host;
    }
    return null;
  }
}
