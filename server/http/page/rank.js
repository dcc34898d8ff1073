// The panel about one rank: its groups, layers and shards, as the daemon answers them.

import { ask, count, element, members, ranges } from "./common.js";

function groupRow(group, isColoured, colourBy) {
  const onclick = () => colourBy(group.name);
  const cells = [
    element("button", { onclick, ariaPressed: isColoured }, group.name),
    `${group.index} of ${group.size}`,
    group.id,
    ranges(members(group), 4),
  ];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

function shardEntry({ tensor, dtype, global_shape, local_shape, boxes }) {
  const slice = ({ offset, shape }) =>
    `[${shape.map((length, dim) => (length === global_shape[dim] ? ":" : `${offset[dim]}:${offset[dim] + length}`)).join(", ")}]`;
  const slices = boxes.slice(0, 4).map(slice).join(" ") + (boxes.length > 4 ? " …" : "");
  const whole = global_shape.join("×") || "a scalar";
  const about = `${slices || "nothing"} of ${whole} ${dtype} → ${local_shape.join("×") || "1"}`;
  return element("div", { className: "shard" }, element("code", {}, tensor), element("span", { className: "muted" }, about));
}

// A list that holds `page`, and asks for the next one on demand.
export function shardList(path, page) {
  const list = element("div", { id: "shards" });
  const more = element("button", {}, "More");
  const add = ({ shards, next_page_token }) => {
    list.append(...shards.map(shardEntry), more);
    more.hidden = !next_page_token;
    more.onclick = async () => {
      more.disabled = true;
      try {
        add(await ask(`${path}?page_token=${encodeURIComponent(next_page_token)}`));
      } catch (error) {
        more.before(element("p", { className: "bad" }, error.message));
      }
      more.disabled = false;
    };
  };
  add(page);
  return page.shards.length ? list : null;
}

// `rank` is a GetRank reply, and `shards` is from shardList.
export function rankPanel({ rank, shards }, axisName, { colourBy, close }) {
  const section = (title, content) => (content ? [element("h3", {}, title), content] : []);
  const held = (noun, items) =>
    section(count(items.length, noun), items.length ? element("p", { id: `${noun}s` }, ranges(items, 64)) : null);
  const groups = rank.groups.filter((group) => group.size > 1);
  const table = element("table", { id: "groups" },
    element("tr", {}, ...["Axis", "Index", "Group", "Ranks"].map((name) => element("th", {}, name))),
    ...groups.map((group) => groupRow(group, group.name === axisName, colourBy)));
  const seat = rank.host && `local rank ${rank.local_rank} of node ${rank.node_rank}`;

  return [
    element("header", {},
      element("h2", {}, `Rank ${rank.rank}`),
      element("button", { onclick: close, ariaLabel: "Close" }, "×")),
    element("p", { id: "device", className: "muted" }, [rank.device, seat].filter(Boolean).join(" · ")),
    ...section("Groups", groups.length ? table : null),
    ...held("layer", rank.layers),
    ...held("expert", rank.experts),
    ...section("Shards", shards),
  ];
}
