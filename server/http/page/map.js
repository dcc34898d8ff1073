// The map: a tile for each host, and a cell for each device.
//
//   gpu01             gpu02             gpu03  spare
//   [0][1][2][3]      [4][5][6][7]      [ ][ ][ ][ ]
//
// One canvas, as large as the window, shows the rows that are scrolled into view. So the document
// has the same few elements for a million ranks as for eight.

import { indexOn } from "./common.js";

export const PRESENT = 0, MISSING = 1, UNKNOWN = 2, DONE = 3;
const STATE_NAMES = ["present", "missing", "unknown", "done"];
const SPARE = -1;

const CELL_SIZES = [1, 2, 3, 5, 8, 12, 18, 26, 34];
const WIDEST_TILE = 16; // a host with more devices goes on in further tiles
const MARGIN = 20;

// Colours are 0xRRGGBB. There is no red, which is for missing hosts.
const PALETTE = [0x5b97f7, 0x35c39f, 0xebb844, 0xa988f2, 0x4cc4e6, 0x9ccb4b, 0xdd8fd8, 0xb9a088];
const GRADIENT = [0xa070f0, 0x4f8ff7, 0x35c3b0, 0x8fcc4b, 0xebc044];

export const css = (colour) => `#${colour.toString(16).padStart(6, "0")}`;

function mix(from, to, share) {
  const channel = (shift) => ((from >> shift) & 255) * (1 - share) + ((to >> shift) & 255) * share;
  return (channel(16) << 16) | (channel(8) << 8) | channel(0);
}

// A long axis gets a gradient, in which every other index is paler, so that neighbours still differ.
export function colourOf(index, size) {
  if (size <= PALETTE.length) return PALETTE[index];
  const along = (index / (size - 1)) * (GRADIENT.length - 1);
  const stop = Math.floor(along);
  return mix(mix(GRADIENT[stop], GRADIENT[Math.ceil(along)], along - stop), 0xffffff, (index % 2) / 4);
}

// Each tile has a `host` ("" where hosts are not known) and `cells`, which are ranks or SPARE.
function cutTiles({ hosts, rank_count, device_count }) {
  const tiles = [];
  const add = (host, length, widest, rankAt) => {
    for (let start = 0; start < length; start += widest) {
      const cells = Array.from({ length: Math.min(widest, length - start) }, (_, i) => rankAt(start + i));
      tiles.push({ host, cells });
    }
  };
  for (const host of hosts) {
    const ranks = [];
    for (const [first, length] of host.ranks) for (let i = 0; i < length; i++) ranks.push(first + i);
    add(host.name, host.devices, WIDEST_TILE, (local) => ranks[local] ?? SPARE);
  }
  if (!hosts.length) add("", device_count, 8, (device) => (device < rank_count ? device : SPARE));
  return tiles;
}

export class JobMap {
  #box; #canvas; #spacer;
  #listed = []; #tiles = []; #width = 1; #tileOfRank;
  #zoom = null; // a position in CELL_SIZES; null to fit the window
  #grid;
  #axis; #states = null;
  #chosen = null; #light = null;
  #painting = false;

  // `choose` gets a rank or null, and `point` a line about what is under the pointer.
  constructor(box, { choose, point }) {
    this.#box = box;
    [this.#canvas, this.#spacer] = box.children;
    new ResizeObserver(() => this.#arrange()).observe(box);
    matchMedia("(prefers-color-scheme: dark)").onchange = box.onscroll = () => this.#repaint();
    box.onmouseleave = () => point("");
    this.#canvas.onmousemove = (event) => {
      const found = this.#cellAt(event);
      this.#canvas.style.cursor = found?.rank >= 0 ? "pointer" : "";
      point(found ? this.#describe(found) : "");
    };
    this.#canvas.onclick = (event) => {
      const rank = this.#cellAt(event)?.rank;
      choose(rank >= 0 && rank !== this.#chosen ? rank : null);
    };
    box.onkeydown = (event) => {
      const row = this.#grid.columns * this.#width;
      const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row }[event.key];
      if (event.key === "Escape") choose(null);
      if (!move) return;
      event.preventDefault();
      const rank = this.#chosen === null ? 0 : this.#chosen + move;
      if (rank >= 0 && rank < this.#tileOfRank.length) choose(rank);
    };
  }

  // Takes the daemon's map of a revision. Another job starts at the top, fitted to the window.
  load(map, isAnotherJob) {
    this.#tiles = this.#listed = cutTiles(map);
    this.#width = this.#listed.reduce((widest, tile) => Math.max(widest, tile.cells.length), 1);
    this.#tileOfRank = new Uint32Array(map.rank_count);
    this.#listed.forEach((tile, at) => {
      for (const rank of tile.cells) if (rank !== SPARE) this.#tileOfRank[rank] = at;
    });
    this.#chosen = this.#light = this.#states = null;
    if (isAnotherJob) [this.#zoom, this.#box.scrollTop] = [null, 0];
    this.#arrange();
  }

  // `states` has each rank's, or is null while no host has come. `spares` are hosts that joined.
  showPresence(states, spares) {
    const unlisted = new Set(spares);
    for (const tile of this.#listed) unlisted.delete(tile.host);
    const cells = Array(this.#width).fill(SPARE);
    this.#tiles = this.#listed.concat([...unlisted].map((host) => ({ host, cells })));
    this.#states = states;
    this.#arrange();
  }

  colourBy(axis) {
    this.#axis = axis;
    this.#repaint();
  }

  // `light` has, for each rank, 2 in the group that is coloured, 1 in another group, and else 0.
  lightUp(rank, light) {
    const moved = rank !== this.#chosen;
    [this.#chosen, this.#light] = [rank, light];
    if (moved) this.#reveal();
    this.#repaint();
  }

  zoom(steps) {
    const { scrollTop, scrollHeight } = this.#box;
    this.#zoom = Math.max(0, Math.min(CELL_SIZES.length - 1, this.#grid.zoom + steps));
    this.#arrange();
    this.#box.scrollTop = (scrollTop / scrollHeight) * this.#box.scrollHeight;
    this.#reveal();
  }

  // The first rank of the host with this name, or else of one whose name holds it.
  findHost(name) {
    const wanted = name.toLowerCase();
    const find = (test) => this.#listed.find((tile) => tile.cells[0] !== SPARE && test(tile.host.toLowerCase()));
    return (find((host) => host === wanted) ?? find((host) => host.includes(wanted)))?.cells[0];
  }

  #measure(zoom) {
    const cell = CELL_SIZES[zoom];
    const label = cell >= 12 ? 17 : 0;
    const gap = Math.ceil(cell / 2);
    const stepX = Math.max(this.#width * cell, label ? 84 : 0) + gap;
    const stepY = label + cell + (label ? gap : Math.floor(cell / 3));
    const room = Math.max(1, Math.floor((this.#box.clientWidth - 2 * MARGIN + gap) / stepX));
    // Parallel sizes are mostly powers of two, and round rows let their pattern show.
    const unit = 2 ** Math.max(0, Math.floor(Math.log2(room)) - (room < 32 ? 1 : 2));
    const columns = room - (room % unit);
    const height = Math.ceil(this.#tiles.length / columns) * stepY + 2 * MARGIN - gap;
    return { zoom, cell, label, gap, stepX, stepY, columns, height };
  }

  #arrange() {
    const { clientWidth, clientHeight } = this.#box;
    const fits = (_, zoom) => {
      const grid = this.#measure(zoom);
      return grid.height <= clientHeight && grid.stepX <= clientWidth - MARGIN;
    };
    this.#grid = this.#measure(this.#zoom ?? Math.max(1, CELL_SIZES.findLastIndex(fits)));
    this.#canvas.style.width = `${clientWidth}px`;
    this.#canvas.style.height = `${clientHeight}px`;
    this.#spacer.style.height = `${Math.max(0, this.#grid.height - clientHeight)}px`;
    this.#repaint();
  }

  // The corner of a tile's first cell, on the canvas.
  #place(at, scrollTop = this.#box.scrollTop) {
    const { columns, stepX, stepY, label } = this.#grid;
    const y = MARGIN + Math.floor(at / columns) * stepY + label - Math.round(scrollTop);
    return [MARGIN + (at % columns) * stepX, y];
  }

  #reveal() {
    if (this.#chosen === null) return;
    const [, y] = this.#place(this.#tileOfRank[this.#chosen]);
    const height = this.#box.clientHeight;
    if (y < MARGIN || y + this.#grid.cell > height) this.#box.scrollTop += y - height / 2;
  }

  #cellAt({ offsetX, offsetY }) {
    const { columns, stepX, stepY, cell } = this.#grid;
    const column = Math.floor((offsetX - MARGIN) / stepX);
    const row = Math.floor((offsetY + this.#box.scrollTop - MARGIN) / stepY);
    const tile = column >= 0 && column < columns && this.#tiles[row * columns + column];
    const rank = tile?.cells?.[Math.floor((offsetX - MARGIN - column * stepX) / cell)];
    return rank === undefined ? null : { tile, rank };
  }

  #describe({ tile, rank }) {
    const parts = rank === SPARE
      ? ["spare"]
      : [`rank ${rank}`, `${this.#axis.name} ${indexOn(this.#axis, rank)}`, STATE_NAMES[this.#states?.[rank]]];
    return [tile.host, ...parts].filter(Boolean).join(" · ");
  }

  #repaint() {
    if (this.#painting) return;
    this.#painting = true;
    requestAnimationFrame(() => {
      this.#painting = false;
      if (this.#axis && this.#box.clientWidth) this.#paint();
    });
  }

  #paint() {
    const { clientWidth, clientHeight, scrollTop } = this.#box;
    this.#canvas.width = clientWidth * devicePixelRatio;
    this.#canvas.height = clientHeight * devicePixelRatio;
    const pen = this.#canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(this.#box);
    const inkOf = (name) => [name, parseInt(style.getPropertyValue(`--${name}`).trim().slice(1), 16)];
    const ink = Object.fromEntries(["text", "muted", "bad", "page"].map(inkOf));

    const { columns, stepY, cell } = this.#grid;
    const first = Math.max(0, Math.floor((scrollTop - MARGIN) / stepY)) * columns;
    const end = Math.min(this.#tiles.length, Math.ceil((scrollTop + clientHeight) / stepY) * columns);
    if (cell < 8) this.#paintPixels(pen, ink, first, end);
    else for (let at = first; at < end; at++) this.#paintTile(pen, ink, at);
    if (this.#chosen !== null) this.#paintChosen(pen, ink);
  }

  // A cell's colour, and how opaque it is.
  #lookOf(rank, ink) {
    if (rank === SPARE) return [ink.muted, 0.3];
    const state = this.#states?.[rank];
    const light = this.#light?.[rank] ?? 2;
    if (state === MISSING || state === UNKNOWN) return [state === MISSING ? ink.bad : ink.muted, light ? 1 : 0.75];
    return [colourOf(indexOn(this.#axis, rank), this.#axis.size), [0.16, 0.6, 1][light]];
  }

  // With up to a hundred thousand cells in view, a call to the canvas for each would take seconds.
  #paintPixels(pen, ink, first, end) {
    const { clientWidth: width, clientHeight: height } = this.#box;
    const { cell } = this.#grid;
    const side = cell >= 3 ? cell - 1 : cell;
    const image = new ImageData(width, height);
    const pixels = new DataView(image.data.buffer);
    const scrollTop = this.#box.scrollTop;
    for (let at = first; at < end; at++) {
      const [left, top] = this.#place(at, scrollTop);
      this.#tiles[at].cells.forEach((rank, i) => {
        const [colour, opacity] = this.#lookOf(rank, ink);
        for (let y = Math.max(0, top); y < Math.min(height, top + side); y++) {
          for (let x = left + i * cell; x < Math.min(width, left + i * cell + side); x++) {
            pixels.setUint32(4 * (y * width + x), (colour << 8) | (opacity * 255));
          }
        }
      });
    }
    const sheet = new OffscreenCanvas(width, height);
    sheet.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(sheet, 0, 0);
  }

  #paintTile(pen, ink, at) {
    const { cell, label } = this.#grid;
    const tile = this.#tiles[at];
    const [left, y] = this.#place(at);
    const side = cell - (cell >= 18 ? 2 : 1);
    if (label) this.#paintLabel(pen, ink, tile, left, y);
    Object.assign(pen, { font: `${cell >= 26 ? 11 : 9}px system-ui, sans-serif`, textAlign: "center" });

    tile.cells.forEach((rank, i) => {
      const x = left + i * cell;
      if (rank === SPARE) {
        Object.assign(pen, { strokeStyle: css(ink.muted), lineWidth: 1 }).setLineDash([3, 2]);
        pen.strokeRect(x + 0.5, y + 0.5, side - 1, side - 1);
        return;
      }
      const [colour, opacity] = this.#lookOf(rank, ink);
      Object.assign(pen, { fillStyle: css(colour), globalAlpha: opacity }).beginPath();
      pen.roundRect(x, y, side, side, cell / 7);
      pen.fill();
      pen.globalAlpha = 1;

      if (cell < 18 || String(this.#tileOfRank.length - 1).length * 6.2 > side - 2) return;
      const isAbsent = colour === ink.bad || colour === ink.muted;
      pen.fillStyle = css(isAbsent ? ink.page : opacity === 1 ? 0x10131a : opacity > 0.5 ? ink.text : ink.muted);
      pen.fillText(rank, x + side / 2, y + side / 2 + 4, side - 2);
    });
  }

  #paintLabel(pen, ink, { host, cells }, x, y) {
    const state = this.#states?.[cells[0]];
    const isSpare = cells[0] === SPARE;
    const note = isSpare ? "spare" : state ? STATE_NAMES[state] : "";
    Object.assign(pen, { font: "11px system-ui, sans-serif", textAlign: "left" });
    pen.fillStyle = css(state === MISSING ? ink.bad : state === PRESENT ? ink.text : ink.muted);

    const room = this.#grid.stepX - this.#grid.gap;
    const name = host || (isSpare ? "" : `ranks from ${cells[0]}`);
    let kept = Math.min(name.length, 60);
    const text = () => `${kept < name.length ? "…" : ""}${name.slice(name.length - kept)}  ${note}`.trim();
    while (kept > 0 && pen.measureText(text()).width > room) kept--; // names differ at their ends
    pen.fillText(text(), x, y - 5);
  }

  #paintChosen(pen, ink) {
    const { cell } = this.#grid;
    const at = this.#tileOfRank[this.#chosen];
    const [left, y] = this.#place(at);
    const x = left + this.#tiles[at].cells.indexOf(this.#chosen) * cell;
    const [reach, side] = cell >= 18 ? [1, cell - 2] : cell >= 8 ? [1, cell - 1] : [5, cell];
    Object.assign(pen, { strokeStyle: css(ink.text), lineWidth: 2 });
    pen.setLineDash([]);
    pen.beginPath();
    pen.roundRect(x - reach, y - reach, side + 2 * reach, side + 2 * reach, 5);
    pen.stroke();
  }
}
