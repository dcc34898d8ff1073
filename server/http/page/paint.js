// Paints the part of the map that is in view. A mark is a colour, and always something else too: a
// sign in the cell and a word in the label, or where cells are too small for those, a pattern.

import { colourOf, css, indexOn } from "./axes.js";
import { STATES } from "./states.js";
import { joined } from "./text.js";
import { SPARE } from "./tiles.js";

const LETTER = 6.7; // the width of one in a label
const MONOSPACE = "11px ui-monospace, monospace";
const DARK_TEXT = 0x10131a;
const MOST_BEACONS = 64;

class Painter {
  constructor(canvas, scene, { clientWidth, clientHeight, scrollTop }) {
    [canvas.width, canvas.height] = [clientWidth * devicePixelRatio, clientHeight * devicePixelRatio];
    Object.assign(this, scene, { width: clientWidth, height: clientHeight, top: Math.round(scrollTop) });
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.translate(0, -this.top);
    const style = getComputedStyle(canvas);
    const inkOf = (name) => [name, parseInt(style.getPropertyValue(`--${name}`).trim().slice(1), 16)];
    this.ink = Object.fromEntries(["text", "muted", "line", "good", "bad", "warn", "page"].map(inkOf));
  }

  isInView(y, height) {
    return y + height > this.top && y < this.top + this.height;
  }

  write(text, x, y, room, colour, { font = MONOSPACE, textAlign = "left" } = {}) {
    Object.assign(this.pen, { font, textAlign, fillStyle: css(colour) }).fillText(text, x, y, room);
  }

  outline(x, y, width, height, colour, { lineWidth = 1, radius = 5, dashes = [] } = {}) {
    Object.assign(this.pen, { strokeStyle: css(colour), lineWidth }).setLineDash(dashes);
    this.pen.beginPath();
    this.pen.roundRect(x, y, width, height, radius);
    this.pen.stroke();
  }

  // A cell's colour, and how opaque it is. In a hang nearly every rank waits, so a pale mark keeps
  // only its sign once the user asks about groups.
  lookOf(rank) {
    if (rank === SPARE) return [this.ink.muted, 0.3];
    const mark = this.marks.ofRank[rank];
    const light = this.light?.[rank] ?? 2;
    if (mark?.fill === 1) return [this.ink[mark.tone], light || mark.hasBeacon ? 1 : 0.75];
    if (mark?.fill && !this.showsGroups) return [this.ink[mark.tone], mark.fill];
    return [colourOf(indexOn(this.axis, rank), this.axis.size), [0.16, 0.6, 1][light]];
  }

  frame({ block: { location, replica }, x, y, width, height }) {
    this.outline(x + 0.5, y + 0.5, width - 1, height - 1, this.ink.line, { radius: this.grid.cell / 4 });
    if (!this.grid.title) return;
    const room = Math.floor((width - 8) / LETTER);
    const state = this.marks.replicas.get(replica);
    const whole = joined(location, state && `dp ${replica} ${state}`);
    const title = whole.length > room ? `…${whole.slice(1 - room)}` : whole;
    this.write(title, x + Math.max(3, this.grid.cell / 4), y + 14, width - 8, this.ink[STATES[state]?.tone ?? "muted"], { font: `bold ${MONOSPACE}` });
  }

  // With up to a hundred thousand cells in view, a call to the canvas for each would take seconds.
  pixels(placed) {
    const { width, height, grid: { cell } } = this;
    const side = cell >= 3 ? cell - 1 : cell;
    const image = new ImageData(width, height);
    const pixels = new DataView(image.data.buffer);
    for (const [tile, place] of placed) {
      const top = place.y - this.top;
      tile.cells.forEach((rank, i) => {
        const [left, isGap] = [place.x + i * cell, this.marks.ofRank[rank]?.isGap];
        const [colour, faint] = this.lookOf(rank);
        const opacity = isGap && !this.light ? Math.max(0.55, faint) : faint;
        for (let y = Math.max(0, top); y < Math.min(height, top + side); y++) {
          for (let x = left; x < Math.min(width, left + side); x++) {
            if (!isGap?.(x, y + this.top)) pixels.setUint32(4 * (y * width + x), (colour << 8) | (opacity * 255));
          }
        }
      });
    }
    const sheet = new OffscreenCanvas(width, height);
    sheet.getContext("2d").putImageData(image, 0, 0);
    this.pen.imageSmoothingEnabled = false;
    this.pen.drawImage(sheet, 0, this.top);
  }

  label(tile, { x, y }) {
    const mark = this.marks.ofTile(tile);
    const note = mark ? ` ${mark.words}` : "";
    const name = this.tiles.label(tile, Math.floor(this.grid.tileWidth / LETTER) - note.length);
    this.write(`${name}${note}`.trim(), x, y - 5, this.grid.tileWidth, this.ink[mark?.tone ?? "text"]);
  }

  cell(rank, x, y, hostMark) {
    const { pen, ink, grid: { cell } } = this;
    const side = cell - (cell >= 18 ? 2 : 1);
    const centred = (text, dy, size, colour) =>
      this.write(text, x + side / 2, y + side / 2 + dy, side - 2, colour, { font: `${size}px system-ui, sans-serif`, textAlign: "center" });
    if (rank === SPARE) {
      this.outline(x + 0.5, y + 0.5, side - 1, side - 1, ink[hostMark?.tone ?? "muted"], { radius: 0, dashes: [3, 2] });
      if (hostMark?.sign) centred(hostMark.sign, side / 5, side * 0.6, ink[hostMark.tone]);
      return;
    }
    const [colour, opacity] = this.lookOf(rank);
    Object.assign(pen, { fillStyle: css(colour), globalAlpha: opacity }).beginPath();
    pen.roundRect(x, y, side, side, cell / 7);
    pen.fill();
    pen.globalAlpha = 1;

    const mark = this.marks.ofRank[rank];
    const writing = opacity <= 0.6 ? ink.text : mark?.fill === 1 ? ink.page : DARK_TEXT;
    const hasNumber = cell >= (mark ? 26 : 18) && `${this.tiles.ofRank.length - 1}`.length * 6.2 <= side - 2;
    if (hasNumber) centred(rank, mark ? side / 2 - 3 : 4, cell >= 26 ? 11 : 9, opacity < 0.2 ? ink.muted : writing);
    if (mark) centred(mark.sign, hasNumber ? -1 : side / 3, hasNumber ? side * 0.45 : side * 0.9, writing);
  }

  // The corner of a rank's cell.
  placeOf(rank) {
    const tile = this.tiles.ofRank[rank];
    const { x, y } = this.grid.places.get(tile);
    return { x: x + tile.cells.indexOf(rank) * this.grid.cell, y };
  }

  ring({ x, y }, cells, colour, options = {}) {
    const { cell } = this.grid;
    const [reach, gap] = cell >= 18 ? [1, 2] : cell >= 8 ? [1, 1] : [5, 0];
    this.outline(x - reach, y - reach, cells * cell - gap + 2 * reach, cell - gap + 2 * reach, colour, { lineWidth: 2, ...options });
  }

  // Shows one cell among a hundred thousand. The first of each kind also says what it is.
  beacon(rank, mark, isFirst) {
    const { x, y } = this.placeOf(rank);
    if (this.grid.label && !mark.hasBeacon) return;
    this.ring({ x, y }, 1, this.ink[mark.tone], { lineWidth: 3, dashes: mark.fill ? [] : [4, 2] });
    if (this.grid.label || !isFirst) return;
    const text = `${mark.sign} ${mark.hasBeacon ? `rank ${rank}` : this.tiles.label(this.tiles.ofRank[rank], 20)} ${mark.words}`;
    const width = text.length * LETTER + 12;
    const left = x + 16 + width < this.width ? x + 16 : Math.max(0, x - 12 - width);
    Object.assign(this.pen, { fillStyle: css(this.ink[mark.tone]) }).fillRect(left, y - 9, width, 19);
    this.write(text, left + 6, y + 4, width - 12, this.ink.page, { font: `bold ${MONOSPACE}` });
  }

  paint() {
    const { grid, marks } = this;
    for (const frame of grid.frames) if (this.isInView(frame.y, frame.height)) this.frame(frame);
    const placed = [...grid.places].filter(([, { y }]) => this.isInView(y - grid.label, grid.label + grid.cell));
    if (grid.cell < 8) this.pixels(placed);
    for (const [tile, place] of grid.cell < 8 ? [] : placed) {
      if (grid.label) this.label(tile, place);
      tile.cells.forEach((rank, i) => this.cell(rank, place.x + i * grid.cell, place.y, marks.ofHost.get(tile.host.name)));
    }

    const beacons = marks.beacons.slice(0, MOST_BEACONS);
    for (let at = beacons.length - 1; at >= 0; at--) {
      const mark = marks.ofRank[beacons[at]];
      this.beacon(beacons[at], mark, mark !== marks.ofRank[beacons[at - 1]]);
    }
    if (this.rank !== null) this.ring(this.placeOf(this.rank), 1, this.ink.text);
    else if (this.tile) this.ring(grid.places.get(this.tile), this.tile.cells.length, this.ink.text);
  }
}

// `scene` has the `tiles`, their `grid` and `marks`, the `axis` to colour by, the chosen `rank` or
// `tile`, each rank's `light`, and whether it `showsGroups`. `view` is the element that scrolls.
export const paint = (canvas, scene, view) => new Painter(canvas, scene, view).paint();
