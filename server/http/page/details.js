// The panel about the chosen rank or host.

import { groupOf, indexOn } from "./axes.js";
import { element } from "./dom.js";
import { count, joined, ranges } from "./text.js";

const heading = (title, close) =>
  element("header", {}, element("h2", {}, title), element("button", { onclick: close, ariaLabel: "Close" }, "×"));

const markNote = (mark) =>
  mark && element("p", { id: "mark", className: "prose" },
    element("b", { className: mark.tone }, `${mark.sign} ${mark.words}`.trim()), mark.why && ` ${mark.why}`);

function groupRow(group, rank, axis, colourBy) {
  const cells = [
    element("button", { onclick: () => colourBy(group.name), ariaPressed: group.name === axis.name }, group.name),
    `${group.index} of ${group.size}`,
    `${group.id}`,
    ranges(groupOf(group, rank), 4),
  ];
  return element("tr", {}, cells.map((cell) => element("td", {}, cell)));
}

function shardEntry({ tensor, dtype, global_shape, local_shape, boxes }) {
  const slice = ({ offset, shape }) =>
    `[${shape.map((length, dim) => (length === global_shape[dim] ? ":" : `${offset[dim]}:${offset[dim] + length}`)).join(", ")}]`;
  const slices = boxes.slice(0, 4).map(slice).join(" ") + (boxes.length > 4 ? " …" : "");
  const whole = global_shape.join("×") || "a scalar";
  const about = `${slices || "nothing"} of ${whole} ${dtype} → ${local_shape.join("×") || "1"}`;
  return element("div", { className: "shard" }, element("code", {}, tensor), element("span", { className: "muted" }, about));
}

// `rank` is a GetRank reply.
export function rankPanel({ rank, shards, nextPage }, { tiles, marks, axis }, { colourBy, close, more }) {
  const section = (title, content) => [element("h3", {}, title), content];
  const held = (noun, items) =>
    items.length && section(count(items.length, noun), element("p", { id: `${noun}s` }, ranges(items, 64)));
  const groups = rank.groups.filter((group) => group.size > 1);
  const seat = rank.host && `local rank ${rank.local_rank} of node ${rank.node_rank}`;
  const location = tiles.ofRank[rank.rank].host.location?.join(" / ");
  const replica = tiles.replicaAxis && indexOn(tiles.replicaAxis, rank.rank);
  const state = marks.replicas.get(replica);

  return [
    heading(`Rank ${rank.rank}`, close),
    element("p", { id: "device", className: "muted" }, joined(rank.device, seat, location, state && `replica ${replica} ${state}`)),
    markNote(marks.ofRank[rank.rank]),
    groups.length && section("Groups", element("table", { id: "groups" },
      element("tr", {}, ["Axis", "Index", "Group", "Ranks"].map((name) => element("th", {}, name))),
      groups.map((group) => groupRow(group, rank.rank, axis, colourBy)))),
    held("layer", rank.layers),
    held("expert", rank.experts),
    shards.length && section("Shards", element("div", { id: "shards" },
      shards.map(shardEntry), nextPage && element("button", { onclick: more }, "More"))),
  ];
}

export function hostPanel({ tile, marks }, { close }) {
  const { name, location, ranks = [] } = tile.host;
  const held = ranks.map(([first, length]) => (length > 1 ? `${first}-${first + length - 1}` : first)).join(", ");
  return [
    heading(name, close),
    element("p", { id: "device", className: "muted" }, joined(held ? `ranks ${held}` : "no ranks", location?.join(" / "))),
    markNote(marks.ofTile(tile)),
  ];
}
