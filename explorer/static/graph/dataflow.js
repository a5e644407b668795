// A small graph that Graphviz laid out (see explorer/graph/dataflow.py), as SVG.

import { barred } from "./boxes.js";
import { s } from "../dom.js";

const LINE = 14;
const SMALLEST = 11 / 12; // Its text is 12 px, and may shrink to 11.
const LARGEST = 15 / 12;

function arrow([x0, y0], [x1, y1]) {
  const angle = Math.atan2(y1 - y0, x1 - x0);
  const corner = (turn) => `${x1 - 7 * Math.cos(angle + turn)} ${y1 - 7 * Math.sin(angle + turn)}`;
  return `M${x1} ${y1}L${corner(0.45)}L${corner(-0.45)}Z`;
}

function edge(curve, side) {
  const [first, ...rest] = curve.slice(0, -1).map((point) => point.join(" "));
  return s(
    `g.ae-edge.ae-${side}`,
    {},
    s("path.ae-wire", { d: `M${first}C${rest.join(" ")}` }),
    s("path.ae-tip", { d: arrow(...curve.slice(-2)) }),
  );
}

function node(item, [x, y, width, height], onopen) {
  const { lines, type, full, kind, side, mark, subjects } = item;
  const text = (name, i, words) => s(name, { x: width / 2, y: 14 + LINE * i }, words);
  const sign = { added: "+", removed: "−" }[mark];
  const opens = onopen && item.loops;
  return s(
    `g.ae-node.ae-${kind}.ae-${side}.${mark ? `ae-${mark}` : ""}`,
    {
      transform: `translate(${x} ${y})`,
      subjects: subjects?.length ? subjects : null,
      tabindex: -1,
    },
    s("title", {}, full),
    s("rect.ae-box", { width, height, rx: { kernel: 0, value: 10 }[kind] ?? 6 }),
    lines.map((words, i) => text("text", i, barred(words, s, "tspan"))),
    type && text("text.ae-type", lines.length, type),
    sign && s("g.ae-badge", {}, s("circle", { r: 7 }), s("text", { y: 4 }, sign)),
    opens &&
      s(
        "g.ae-opener",
        { transform: `translate(${width - 10} ${height - 9})`, onclick: () => onopen(item) },
        s("title", {}, "Show its loops"),
        s("rect", { x: -7, y: -7, width: 14, height: 14, rx: 3 }),
        s("path", { d: "M-3.5 -2L0 2L3.5 -2" }),
      ),
  );
}

export function dataflow({ nodes, edges, layout }, onopen) {
  const { width, height, boxes, curves } = layout;
  const least = `min-width: ${width * SMALLEST}px; min-height: ${height * SMALLEST}px; --ae-enlarged: ${width * LARGEST}px`;
  return s(
    "svg.ae-dataflow",
    { viewBox: `0 0 ${width} ${height}`, width, height, style: least },
    edges.map(([from], i) => edge(curves[i], nodes[from].side)),
    nodes.map((item, i) => node(item, boxes[i], onopen)),
  );
}
