// Times and sizes, in the unit that needs the fewest digits.

function scaled(value, units, base) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= base;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}

export function showTime(seconds) {
  return scaled(seconds * 1e9, ["ns", "µs", "ms", "s"], 1000);
}

export function showFlops(count) {
  return scaled(count, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"], 1000);
}

export function showRate(rate, unit) {
  return scaled(rate, ["", "k", "M", "G", "T"].map((prefix) => `${prefix}${unit}/s`), 1000);
}

export function showBytes(bytes) {
  return bytes === null ? "grows" : scaled(bytes, ["B", "kB", "MB", "GB"], 1000);
}
