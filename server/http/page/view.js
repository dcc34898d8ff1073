// One job on the screen, drawn from what the daemon has said and what the user has chosen.

import { colourOf, css } from "./axes.js";
import { choose, chosen, chosenNumber } from "./choices.js";
import { hostPanel, rankPanel } from "./details.js";
import { byId, draw, element } from "./dom.js";
import { JobMap } from "./map.js";
import { Marks, outcasts } from "./marks.js";
import { expectsHosts } from "./states.js";
import { summary } from "./summary.js";
import { number } from "./text.js";
import { Tiles } from "./tiles.js";
import { keyOf, timeline } from "./timeline.js";

let scene = null;

const chooseHere = (changes, options) => choose({ job: scene.name, ...changes }, options);
const map = new JobMap(byId("map"), { choose: chooseHere, point: (text) => (byId("pointed").textContent = text) });

// A maker of `Kind`s that gives its last again, if `base` is the same object and the rest are equal.
function remembering(Kind) {
  let last = {};
  return (base, ...rest) => {
    const text = JSON.stringify(rest);
    if (base !== last.base || text !== last.text) last = { base, text, made: new Kind(base, ...rest) };
    return last.made;
  };
}

const [tilesOf, marksOf] = [remembering(Tiles), remembering(Marks)];

function sceneOf({ name, entry, about: { status, spares, runs }, map: layout }) {
  const tiles = tilesOf(layout, [...spares, ...outcasts(status).keys()], status.replicas.length > 0);
  const marks = marksOf(tiles, status, expectsHosts(entry), runs.attempts.find((each) => keyOf(each) === chosen("attempt")));
  const long = layout.axes.filter(({ size }) => size > 1);
  const axes = long.length ? long : layout.axes.slice(0, 1);
  const named = (wanted) => axes.find((each) => each.name === wanted);
  const rank = tiles.ofRank[chosenNumber("rank")] ? chosenNumber("rank") : null;
  const tile = rank === null ? tiles.ofHost(chosen("host"))[0] : undefined;
  const axis = named(chosen("axis")) ?? named("tp") ?? axes[0];
  return { name, tiles, marks, axes, axis, rank, tile, showsGroups: rank !== null || axis.name === chosen("axis") };
}

const axisButtons = ({ axes, axis }) => axes.map(({ name, size }) =>
  element("button", { key: name, ariaPressed: name === axis.name, onclick: () => chooseHere({ axis: name }) },
    name, element("small", {}, number(size))));

function legend({ axis, marks }) {
  const entry = (swatch, sign, words) => element("span", {}, element("span", swatch, sign), words);
  const steps = Math.min(axis.size, 8);
  const indexes = Array.from({ length: steps }, (_, i) => Math.round((i * (axis.size - 1)) / (steps - 1 || 1)));
  return [
    marks.kinds.map(({ sign, words, tone }) => entry({ className: `sign ${tone}` }, sign, words)),
    indexes.map((index) =>
      entry({ className: "swatch", style: `background: ${css(colourOf(index, axis.size))}` }, "", `${axis.name} ${index}`)),
    entry({ className: "swatch spare" }, "", "spare"),
  ];
}

function details(detail, more) {
  const colourBy = (axis) => chooseHere({ axis });
  const close = () => {
    chooseHere({ rank: null, host: null });
    byId("map").focus({ preventScroll: true });
  };
  if (scene.tile) return hostPanel(scene, { close });
  return scene.rank !== null && detail && rankPanel(detail, scene, { colourBy, close, more });
}

// `job` and `detail` are a Session's, and `job` may be null. `now` is the daemon's time, and `more`
// asks for more shards.
export function drawJob(job, detail, now, more) {
  const wasPanelHidden = byId("rank").hidden;
  scene = job && sceneOf(job);
  document.title = job ? `${job.name} · topod` : "topod";
  byId("job").hidden = !job;
  const attempts = job && timeline(job.about, now, chosen("attempt"), (attempt) => chooseHere({ attempt }));
  draw("summary", job && summary(job, attempts, now, chooseHere));
  draw("axes", job && axisButtons(scene));
  draw("legend", job && legend(scene));
  draw("rank", job && details(detail, more));
  map.show(scene);
  // On a phone the panel covers the lower part of the screen.
  if (wasPanelHidden && !byId("rank").hidden) byId("map").scrollIntoView({ block: "nearest" });
}

byId("find").onsubmit = (event) => {
  event.preventDefault();
  const input = byId("wanted");
  const found = scene.tiles.find(input.value.trim());
  if (found) return chooseHere({ rank: null, host: null, ...found });
  input.setCustomValidity("This job has no such rank, host or device.");
  input.reportValidity();
};
byId("wanted").oninput = (event) => event.target.setCustomValidity("");
byId("zoom-in").onclick = () => map.zoom(1);
byId("zoom-out").onclick = () => map.zoom(-1);
