// An array as bars or as a heat map, from its summary (see summaries.py).
//
// Values are blue and derivatives orange, as everywhere. Negative entries are grey, and in bars
// they hang below the line. Only a true zero is blank. What is not finite is red and crossed.

import { formatNumber, s } from "../dom.js";

const [LEVELS, NOT_FINITE] = [127, -128];
const SHADES = 16;
const GAP = 2; // between slices
const THINNEST = 2.5; // A slice keeps its proportions, up to this many to one.

const levelsOf = ({ levels }) => Int8Array.from(atob(levels), (byte) => byte.charCodeAt(0));
const largest = ({ low, high }) => Math.max(Math.abs(low), Math.abs(high)) || 1;
const awayFromZero = (x) => Math.sign(x) * Math.ceil(Math.abs(x));
const box = (x, y, w, height) => `M${+x.toFixed(2)} ${+y.toFixed(2)}h${w}v${height}h${-w}z`;
const cross = (x, y, w, height) => `M${x} ${y}l${w} ${height}m0 ${-height}l${-w} ${height}`;

/** One path for each shade, not one element for each cell: a page may hold hundreds of maps. */
function paint(levels, place, w, height) {
  const paths = new Map();
  levels.forEach((level, i) => {
    const shade = level === NOT_FINITE ? "broken" : awayFromZero((SHADES * level) / LEVELS);
    const crossed = shade === "broken" && w >= 8 ? cross(...place(i), w, height) : "";
    if (shade) paths.set(shade, (paths.get(shade) ?? "") + box(...place(i), w, height) + crossed);
  });
  return [...paths].map(([shade, d]) =>
    shade === "broken"
      ? s("path.ae-broken", { d })
      : s(`path.${shade < 0 ? "ae-below" : "ae-above"}`, {
          d,
          "fill-opacity": Math.abs(shade) / SHADES,
        }),
  );
}

/** The colour bar, painted as the cells are, so that the two cannot differ. */
export function colourBar(summary, width) {
  const { low, high } = summary;
  const [count, most] = [24, largest(summary)];
  const at = (t) => (low / most) * (1 - t) + (high / most) * t;
  const levels = Array.from({ length: count }, (_, i) =>
    awayFromZero(LEVELS * at(i / (count - 1))),
  );
  const step = width / count;
  return s(
    "svg.ae-ramp",
    { width, height: 9 },
    paint(levels, (i) => [i * step, 0], step, 9),
    s("rect.ae-plane", { width, height: 9 }),
  );
}

export function bars(summary, room, height, labelled) {
  const levels = [...levelsOf(summary)];
  const finite = levels.filter((level) => level !== NOT_FINITE);
  const width = Math.min(room, levels.length * (labelled ? 54 : 12));
  const step = width / levels.length;
  const texts = labelled && step >= 36 && summary.entries;
  const tall = texts ? height - 16 : height;
  const [low, high] = [Math.min(0, ...finite), Math.max(0, ...finite)];
  const y = (level) => (high > low ? (tall * (high - level)) / (high - low) : tall / 2);
  const thick = Math.min(step * (step > 3 ? 0.8 : 1), 26);
  const bar = (level, i) => {
    const left = (i + 0.5) * step - thick / 2;
    return level === NOT_FINITE
      ? s("path.ae-broken", { d: box(left, 0, thick, tall) + cross(left, 0, thick, tall) })
      : s(`path.${level < 0 ? "ae-below" : "ae-above"}`, {
          d: box(left, y(0), thick, y(level) - y(0)),
        });
  };
  const label = (x, i) =>
    s("text.ae-entry", { x: (i + 0.5) * step, y: height - 2 }, formatNumber(x, step > 50 ? 3 : 2));
  return s(
    "svg.ae-bars",
    { width, height },
    s("path.ae-baseline", { d: `M0 ${y(0)}H${width}` }),
    levels.map(bar),
    texts ? texts.map(label) : null,
  );
}

/** Slices stand in rows, as many to a row as makes them largest. */
function contactSheet({ full, grid: [count, rows, columns], entries }, room, height, labelled) {
  const isTable = count === 1 && rows !== columns && rows * 18 <= height && columns * 40 <= room;
  if (labelled && entries && isTable) {
    return { across: 1, w: columns * 40, tall: rows * Math.min(24, Math.floor(height / rows)) };
  }
  const ratio = Math.min(Math.max(full[2] / full[1], 1 / THINNEST), THINNEST);
  const sheets = Array.from({ length: count }, (_, i) => {
    const [across, down] = [i + 1, Math.ceil(count / (i + 1))];
    const fitting = [((room + GAP) / across - GAP) / ratio, (height + GAP) / down - GAP];
    const tall = Math.min(...fitting, 44 * full[1]);
    return { across, w: tall * ratio, tall };
  });
  return sheets.reduce((best, sheet) => (sheet.tall >= best.tall ? sheet : best));
}

export function heatMap(summary, room, height, labelled) {
  const [count, rows, columns] = summary.grid;
  const { across, w, tall } = contactSheet(summary, room, height, labelled);
  const corner = (k) => [(k % across) * (w + GAP), Math.floor(k / across) * (tall + GAP)];
  const [cellWidth, cellHeight] = [w / columns, tall / rows];
  const place = (i) => {
    const [x, y] = corner(Math.floor(i / (rows * columns)));
    return [x + (i % columns) * cellWidth, y + (Math.floor(i / columns) % rows) * cellHeight];
  };
  const levels = levelsOf(summary);
  const label = (entry, i) => {
    const [x, y] = place(i);
    return s(
      `text.ae-entry.${Math.abs(levels[i]) > 0.6 * LEVELS ? "ae-on-ink" : ""}`,
      { x: x + cellWidth / 2, y: y + cellHeight / 2 + 4 },
      formatNumber(entry, 2),
    );
  };
  const frame = (_, k) => {
    const [x, y] = corner(k);
    return s("rect.ae-plane", { x, y, width: w, height: tall });
  };
  return s(
    "svg.ae-heat",
    { width: across * (w + GAP) - GAP, height: Math.ceil(count / across) * (tall + GAP) - GAP },
    paint(levels, place, cellWidth, cellHeight),
    (count === 1 || tall >= 8) && Array.from({ length: count }, frame),
    labelled && cellWidth >= 34 && cellHeight >= 16 && summary.entries?.map(label),
  );
}

/** One of the slices that a summary draws, as a summary on the same scale. */
export function drawnSlice(summary, k) {
  const [, rows, columns] = summary.grid;
  const part = (cells) => cells?.slice(k * rows * columns, (k + 1) * rows * columns);
  return {
    ...summary,
    full: summary.full.with(0, 1),
    grid: summary.grid.with(0, 1),
    levels: btoa(part(atob(summary.levels))),
    entries: part(summary.entries),
  };
}
