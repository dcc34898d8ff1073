// The map, as the user scrolls, zooms and chooses on it.
//
// One canvas, as large as the window, shows the rows that are scrolled into view. So the document
// has the same few elements for a million ranks as for eight.

import { groupOf, indexOn } from "./axes.js";
import { CELL_SIZES, Grid, MARGIN } from "./grid.js";
import { paint } from "./paint.js";
import { joined } from "./text.js";
import { SPARE } from "./tiles.js";

// For each rank, 2 in the chosen rank's group of the axis that is coloured, 1 in another, and else 0.
function lightUp({ tiles, axes, axis, rank }) {
  const light = new Uint8Array(tiles.ofRank.length);
  for (const each of axes) for (const member of groupOf(each, rank)) light[member] = 1;
  for (const member of groupOf(axis, rank)) light[member] = 2;
  return light;
}

export class JobMap {
  #box; #canvas; #spacer;
  #scene = null;
  #grid; #light;
  #zoom = null; // a position in CELL_SIZES; null to fit the window
  #toReveal = null; // a tile to scroll to, once the map has a size
  #isPainting = false;

  // `choose` is as in choices.js, and `point` gets a line about what is under the pointer.
  constructor(box, { choose, point }) {
    this.#box = box;
    [this.#canvas, this.#spacer] = box.children;
    new ResizeObserver(() => this.#arrange()).observe(box);
    matchMedia("(prefers-color-scheme: dark)").onchange = box.onscroll = () => this.#repaint();
    const under = ({ offsetX, offsetY }) => this.#grid.at(offsetX, offsetY + box.scrollTop);
    box.onmouseleave = () => point("");
    this.#canvas.onmousemove = (event) => {
      const found = under(event);
      this.#canvas.style.cursor = found ? "pointer" : "";
      point(found ? this.#describe(found) : "");
    };
    this.#canvas.onclick = (event) => {
      const { tile, rank = SPARE } = under(event) ?? {};
      const isNew = rank === SPARE ? tile !== this.#scene.tile : rank !== this.#scene.rank;
      choose({ rank: isNew && rank !== SPARE ? rank : null, host: (isNew && rank === SPARE && tile?.host.name) || null });
    };
    box.onkeydown = (event) => {
      if (event.key === "Escape") choose({ rank: null, host: null });
      if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return; // those go Back
      event.preventDefault();
      const rank = this.#step(event.key);
      if (this.#scene.tiles.ofRank[rank]) choose({ rank, host: null }, { isKeyHeld: event.repeat });
    };
  }

  // `scene` is null, or has the job's `name`, `tiles`, `marks` and `axes`, the `axis` to colour by,
  // and the chosen `rank` or `tile`. Another job starts fitted to the window.
  show(scene) {
    const before = this.#scene ?? {};
    const differs = (...parts) => parts.some((part) => scene[part] !== before[part]);
    this.#scene = scene;
    if (!scene) {
      this.#canvas.width = 0;
      return;
    }
    if (differs("name")) [this.#zoom, this.#box.scrollTop] = [null, 0];
    if (differs("tiles", "axis", "rank")) this.#light = scene.rank === null ? null : lightUp(scene);
    if (differs("name", "rank", "tile") || scene.marks.beacons[0] !== before.marks.beacons[0]) {
      this.#toReveal = this.#inFocus();
    }
    if (differs("tiles")) this.#arrange();
    else if (differs("marks", "axis", "rank", "tile", "showsGroups")) this.#repaint();
  }

  zoom(steps) {
    const { scrollTop, scrollHeight } = this.#box;
    this.#zoom = Math.max(0, Math.min(CELL_SIZES.length - 1, this.#grid.zoom + steps));
    this.#toReveal = this.#inFocus();
    this.#arrange();
    this.#box.scrollTop = (scrollTop / scrollHeight) * this.#box.scrollHeight;
  }

  // The tile that is chosen, or else the one at fault.
  #inFocus() {
    const { tiles, marks, rank, tile } = this.#scene;
    return tile ?? tiles.ofRank[rank ?? marks.beacons[0]];
  }

  // The rank to which an arrow key leads.
  #step(key) {
    const { tiles, marks, rank } = this.#scene;
    if (rank === null) return marks.beacons[0] ?? 0;
    if (key === "ArrowLeft" || key === "ArrowRight") return key === "ArrowLeft" ? rank - 1 : rank + 1;
    const tile = tiles.ofRank[rank];
    const next = this.#grid.nextRow(tile, key === "ArrowUp" ? -1 : 1, tiles.all.filter(({ cells }) => cells[0] !== SPARE));
    return next?.cells.slice(0, tile.cells.indexOf(rank) + 1).findLast((each) => each !== SPARE);
  }

  #describe({ tile, rank = SPARE }) {
    const { axis, marks } = this.#scene;
    const mark = rank === SPARE ? marks.ofTile(tile) : marks.ofRank[rank];
    const what = rank === SPARE ? [] : [`rank ${rank}`, `${axis.name} ${indexOn(axis, rank)}`];
    return joined(tile.host.location?.join(" / "), tile.host.name, ...what, mark?.words, mark?.why);
  }

  #arrange() {
    if (!this.#scene) return;
    const { clientWidth: width, clientHeight: height } = this.#box;
    const { tiles } = this.#scene;
    this.#grid = this.#zoom === null ? Grid.fitted(tiles, width, height) : new Grid(tiles, this.#zoom, width);
    Object.assign(this.#canvas.style, { width: `${width}px`, height: `${height}px` });
    this.#spacer.style.height = `${Math.max(0, this.#grid.height - height)}px`;
    this.#repaint();
  }

  #reveal() {
    const place = this.#grid.places.get(this.#toReveal);
    const { scrollTop, clientHeight } = this.#box;
    if (place && (place.y < scrollTop + MARGIN || place.y + this.#grid.cell > scrollTop + clientHeight)) {
      this.#box.scrollTop = place.y - clientHeight / 2;
    }
    this.#toReveal = null;
  }

  #repaint() {
    if (this.#isPainting) return;
    this.#isPainting = true;
    requestAnimationFrame(() => {
      this.#isPainting = false;
      if (!this.#scene || !this.#box.clientWidth) return;
      this.#reveal();
      paint(this.#canvas, { ...this.#scene, grid: this.#grid, light: this.#light }, this.#box);
    });
  }
}
