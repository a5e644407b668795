// A value as a picture: a scalar is a number, a vector is bars, anything larger is a heat map.
//
// Values are blue and derivatives orange, as everywhere. Negative entries are grey, and in bars
// they hang below the line. What is not finite is red and crossed.

import { formatNumber, h, isNumber, s } from "../dom.js";

const largest = ({ cells }) => Math.max(0, ...cells.filter(isNumber).map(Math.abs));
const cross = (x, y, w, height) => `M${x} ${y}l${w} ${height}m0 ${-height}l${-w} ${height}`;
const SHADES = 12;

function bars(summary, width, height) {
  const { cells } = summary;
  const finite = cells.filter(isNumber);
  const [low, high] = [Math.min(0, ...finite), Math.max(0, ...finite)];
  const y = (x) => (high > low ? (height * (high - x)) / (high - low) : height / 2);
  const step = width / cells.length;
  const thick = Math.min(step * (step > 3 ? 0.8 : 1), 26);
  const bar = (x, i) => {
    const left = (i + 0.5) * step - thick / 2;
    if (!isNumber(x)) {
      return s("path.ae-broken", {
        d: `M${left} 0h${thick}v${height}h${-thick}z${cross(left, 0, thick, height)}`,
      });
    }
    const d = `M${left} ${y(0)}h${thick}V${y(x)}h${-thick}z`;
    return s(x < 0 ? "path.ae-below" : "path.ae-above", { d });
  };
  return s("g", {}, s("path.ae-baseline", { d: `M0 ${y(0)}H${width}` }), cells.map(bar));
}

/** Where cell number `i` goes: planes stand side by side, with a gap. */
function grid({ planes, rows, columns }, width, height) {
  const gap = planes > 1 ? 3 : 0;
  const w = (width - gap * (planes - 1)) / (planes * columns);
  const tall = height / rows;
  const at = (i) => [
    Math.floor(i / (rows * columns)) * (columns * w + gap) + (i % columns) * w,
    (Math.floor(i / columns) % rows) * tall,
  ];
  return { w, tall, at };
}

// One path for each shade, not one element for each cell: a graph may hold hundreds of maps.
function heat(summary, width, height) {
  const { w, tall, at } = grid(summary, width, height);
  const most = largest(summary) || 1;
  const paths = new Map();
  summary.cells.forEach((x, i) => {
    const shade = isNumber(x) ? Math.round((SHADES * x) / most) : "broken";
    const [left, top] = at(i).map((n) => +n.toFixed(2));
    const box = `M${left} ${top}h${w}v${tall}h${-w}z${isNumber(x) || w < 8 ? "" : cross(left, top, w, tall)}`;
    if (shade) paths.set(shade, (paths.get(shade) ?? "") + box);
  });
  const paint = ([shade, d]) =>
    shade === "broken"
      ? s("path.ae-broken", { d })
      : s(shade < 0 ? "path.ae-below" : "path.ae-above", {
          d,
          "fill-opacity": Math.abs(shade) / SHADES,
        });
  const frames = Array.from({ length: summary.planes }, (_, plane) => {
    const [x] = at(plane * summary.rows * summary.columns);
    return s("rect.ae-plane", { x, width: w * summary.columns, height });
  });
  return s("g.ae-heat", {}, [...paths].map(paint), frames);
}

const isZero = (summary) => summary.low === 0 && summary.high === 0 && !summary.broken;

/** A small picture with no scale, for a node of the graph. Its origin is its top left corner. */
export function glyph(summary, width, height) {
  const word = (text, name = "") =>
    s(`text.ae-figure.${name}`, { x: width / 2, y: height / 2 + 5, "text-anchor": "middle" }, text);
  if (summary.kind === "number") {
    const alarm = summary.broken ? "ae-not-finite" : "";
    const text = formatNumber(summary.value, 4);
    return word(text.length * 8.5 > width ? formatNumber(summary.value, 3) : text, alarm);
  }
  if (summary.kind === "tree") return word("(…)");
  if (summary.kind === "text") return word(summary.text.slice(0, 7));
  if (isZero(summary)) return word("all 0");
  return (summary.kind === "bars" ? bars : heat)(summary, width, height);
}

function cellsAsText(summary, width, height) {
  const { w, tall, at } = grid(summary, width, height);
  if (w < 44 || tall < 18) return null;
  const most = largest(summary);
  return summary.cells.map((x, i) => {
    const [left, top] = at(i);
    const place = { x: left + w / 2, y: top + tall / 2 + 4, "text-anchor": "middle" };
    const dark = !isNumber(x) || Math.abs(x) > 0.6 * most;
    return s(`text.ae-cell.${dark ? "ae-on-ink" : ""}`, place, formatNumber(x, 2));
  });
}

function drawing(summary, room) {
  const { planes, rows, columns, cells } = summary;
  if (summary.kind === "bars") {
    const labelled = cells.length * 36 <= room;
    const width = Math.min(room, cells.length * 54);
    const label = (x, i) => {
      const place = { x: ((i + 0.5) * width) / cells.length, y: 62, "text-anchor": "middle" };
      return s("text.ae-cell", place, formatNumber(x, width / cells.length > 50 ? 3 : 2));
    };
    const height = labelled ? 66 : 52;
    return s(
      "svg",
      { width, height },
      bars(summary, width, labelled ? 46 : 52),
      labelled && cells.map(label),
    );
  }
  const across = planes * columns;
  const readable = across * 46 <= room && rows <= 5;
  const side = Math.min(room / across, 96 / rows, 22);
  const width = readable ? across * 46 : Math.max(side * across, Math.min(room, across * 14, 130));
  const height = readable ? rows * 21 : Math.max(side * rows, Math.min(rows * 8, 40));
  return s(
    "svg",
    { width, height },
    heat(summary, width, height),
    cellsAsText(summary, width, height),
  );
}

function scale(summary) {
  const { low, high } = summary;
  if (low === null) return null;
  const ends = [low, high].map((x) => formatNumber(x, 3));
  if (low === high)
    return h("div.ae-scale", {}, `${summary.broken ? "the rest" : "all"} ${ends[0]}`);
  if (summary.kind === "bars") return h("div.ae-scale", {}, ends.join(" to "));
  const most = Math.max(-low, high);
  const shade = (x) =>
    `color-mix(in srgb, var(${x < 0 ? "--ae-negative" : "--ink"}) ${(100 * Math.abs(x)) / most}%, transparent)`;
  const zero = low < 0 && high > 0 ? `, transparent ${(100 * low) / (low - high)}%` : "";
  const ramp = h("span.ae-ramp", {
    style: `background: linear-gradient(90deg, ${shade(low)}${zero}, ${shade(high)})`,
  });
  return h("div.ae-scale", {}, ends[0], ramp, ends[1]);
}

function content(summary, room) {
  if (summary.kind === "number") {
    return h(
      `div.ae-scalar.${summary.broken ? "ae-not-finite" : ""}`,
      {},
      formatNumber(summary.value, 5),
    );
  }
  if (summary.kind === "text") return h("div.ae-scale", {}, summary.text);
  if (summary.kind === "tree") {
    const item = ([key, part]) => h("div", {}, h("div.ae-scale", {}, key), content(part, room));
    return [
      summary.items.map(item),
      summary.more > 0 && h("div.ae-scale", {}, `and ${summary.more} more`),
    ];
  }
  const picture = drawing(summary, room);
  const speaksForItself = summary.kind === "bars" && picture.querySelector("text");
  return [
    picture,
    !speaksForItself && scale(summary),
    summary.broken && h("div.ae-scale.ae-not-finite", {}, summary.broken),
    summary.note && h("div.ae-scale", { title: summary.hint }, summary.note),
  ];
}

/** A named value with its scale. `role` is "value" or "derivative"; `absent` stands in for none. */
export function tile(name, summary, role, { room = 150, absent = "" } = {}) {
  const shape = summary?.shape?.length
    ? h("span.ae-shape", {}, `[${summary.shape.join(", ")}]`)
    : null;
  return h(
    `figure.ae-tile.ae-${role}`,
    { "data-kind": summary?.kind ?? "absent" },
    name && h("figcaption", {}, h("span", {}, name), shape),
    summary ? content(summary, room) : h("div.ae-nothing", {}, absent),
  );
}
