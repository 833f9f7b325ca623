// Figures and times as text. Rounding never makes an imperfect score look perfect.

export const NONE = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
// Ties go as they do in the figures that the server writes into sentences.
const fourPlaces = new Intl.NumberFormat("en", {
  minimumFractionDigits: 4,
  roundingMode: "halfEven",
});
const time = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

const orNone = (format) => (value) =>
  value === null || value === undefined ? NONE : format(value);
const inside = (share, step) =>
  share > 0 && share < 1 ? Math.min(Math.max(share, step), 1 - step) : share;

export const count = orNone(whole.format);
export const compact = orNone(short.format);
export const score = orNone((value) => fourPlaces.format(inside(value, 0.0001).toFixed(30)));
export const percent = orNone((share) => `${(100 * inside(share, 0.001)).toFixed(1)}%`);
export const clock = (at) => new Date(at).toLocaleTimeString("en", time);
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

/** In the reader's time zone, with the date unless it is today. */
export const moment = orNone((at) => {
  const date = new Date(at);
  if (date.toDateString() === new Date().toDateString()) return clock(at);
  return date.toLocaleString("en", { month: "short", day: "numeric", ...time });
});

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(Math.max(0, seconds) / size)} ${unit}`;
}
