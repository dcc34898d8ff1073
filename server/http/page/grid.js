// Where each tile lies, at one zoom and width. Blocks follow one another as words do in a paragraph,
// and one that is wider than the map takes several rows.

export const CELL_SIZES = [1, 2, 3, 5, 8, 12, 18, 26, 34];
export const MARGIN = 20;
const LINE = 17; // the height of a label
const LEAST_LABEL = 104; // and its width
const LEAST_TITLE = 120;
const LEAST_LABELLED_CELL = 12;

const isFramed = ({ location, replica }) => Boolean(location) || replica !== null;

export class Grid {
  zoom; // a position in CELL_SIZES
  cell; // the distance from one cell to the next
  label; // the height of a tile's label, or 0
  title; // that of a block's
  tileWidth;
  places = new Map(); // for each tile: `x` and `y`, the corner of its first cell
  frames = []; // for each that has one: the `block`, `x`, `y`, `width` and `height`
  width = 0;
  height = 0;

  constructor(tiles, zoom, width) {
    const cell = CELL_SIZES[zoom];
    const hasFrames = tiles.blocks.some(isFramed);
    const label = cell >= LEAST_LABELLED_CELL ? LINE : 0;
    const title = hasFrames && cell >= 5 ? LINE : 0;
    const tileWidth = Math.max(tiles.width * cell, label ? LEAST_LABEL : 0);
    Object.assign(this, { zoom, cell, label, title, tileWidth });

    const gapX = Math.ceil(cell / 2);
    const gapY = label ? gapX : Math.floor(cell / 3);
    const padding = hasFrames ? Math.max(2, Math.ceil(cell / 4)) : 0;
    const [stepX, stepY] = [tileWidth + gapX, label + cell + gapY];
    const room = Math.max(1, Math.floor((width - 2 * (MARGIN + padding) + gapX) / stepX));
    // Parallel sizes are mostly powers of two, and round rows let their pattern show.
    const unit = 2 ** Math.max(0, Math.floor(Math.log2(room)) - (room < 32 ? 1 : 2));
    const columns = room - (room % unit);

    let [x, y] = [MARGIN, MARGIN];
    for (const block of tiles.blocks) {
      const members = block.tiles;
      // Without labels, blocks about three times as wide as they are high pack best.
      const folded = 2 ** Math.ceil(Math.log2((3 * members.length * stepY) / stepX) / 2);
      const wanted = label || !isFramed(block) ? members.length : Math.min(members.length, Math.max(1, folded));
      const across = wanted <= room ? wanted : columns;
      const frame = {
        width: Math.max(across * stepX - gapX, title && isFramed(block) ? LEAST_TITLE : 0) + 2 * padding,
        height: title + Math.ceil(members.length / across) * stepY - gapY + 2 * padding,
      };
      if (x > MARGIN && x + frame.width > width - MARGIN) [x, y] = [MARGIN, this.height + padding];
      members.forEach((tile, at) => this.places.set(tile, {
        x: x + padding + (at % across) * stepX,
        y: y + padding + title + Math.floor(at / across) * stepY + label,
      }));
      if (isFramed(block)) this.frames.push({ block, x, y, ...frame });
      this.width = Math.max(this.width, x + frame.width);
      this.height = Math.max(this.height, y + frame.height);
      x += frame.width + padding;
    }
    this.height += MARGIN;
  }

  // The largest that fits, or else one that can still be made out.
  static fitted(tiles, width, height) {
    const couldFit = (cell) => tiles.all.length * tiles.width * cell * cell <= 3 * width * height;
    for (let zoom = CELL_SIZES.findLastIndex(couldFit); zoom > 1; zoom--) {
      const grid = new Grid(tiles, zoom, width);
      // A few hosts are better scrolled through than left without their names.
      const mayScroll = grid.cell === LEAST_LABELLED_CELL && grid.height <= 3 * height;
      if (grid.width <= width && (grid.height <= height || mayScroll)) return grid;
    }
    return new Grid(tiles, 1, width);
  }

  // The `tile` at a point, its label included, and the `rank` of the cell there, if any.
  at(x, y) {
    for (const [tile, place] of this.places) {
      const isInside = x >= place.x && x < place.x + this.tileWidth && y >= place.y - this.label && y < place.y + this.cell;
      if (isInside) return { tile, rank: tile.cells[Math.floor((x - place.x) / this.cell)] };
    }
    return null;
  }

  // The nearest of `candidates` in the next row down, or for a `direction` of -1, up.
  nextRow(tile, direction, candidates) {
    const from = this.places.get(tile);
    let [best, least] = [null, Infinity];
    for (const candidate of candidates) {
      const { x, y } = this.places.get(candidate);
      const distance = (y - from.y) * direction * this.width + Math.abs(x - from.x);
      if ((y - from.y) * direction > 0 && distance < least) [best, least] = [candidate, distance];
    }
    return best;
  }
}
