// Axes, from the strides that the daemon gives for each: (size, step) digits of a rank.

const digitOf = (rank, { size, step }) => Math.floor(rank / step) % size;

// A rank's position in its group.
export const indexOn = ({ strides }, rank) =>
  strides.reduce((index, stride) => index * stride.size + digitOf(rank, stride), 0);

// The ranks of a rank's group, in its order.
export const groupOf = ({ strides }, rank) =>
  strides.reduce(
    (ranks, { size, step }) => ranks.flatMap((first) => Array.from({ length: size }, (_, i) => first + i * step)),
    [strides.reduce((first, stride) => first - digitOf(rank, stride) * stride.step, rank)],
  );

// Colours are 0xRRGGBB. There is no red, which is for trouble.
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
