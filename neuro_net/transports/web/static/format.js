// Figures as people read them.

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 0.0001) return "<0.1 ms";
  if (seconds >= 0.9995) return `${seconds.toFixed(seconds < 10 ? 2 : 1)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

export const dollars = (cost) => (!cost ? "" : cost < 0.0001 ? "<$0.0001" : `$${cost.toFixed(cost < 1 ? 4 : 2)}`);

export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** A middleware's name, without the word that they all share. */
export const layerName = (name) => name.replace(/(?<=.)Middleware/, "");

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function moment(epochSeconds) {
  const date = new Date(epochSeconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], isToday ? { timeStyle: "short" } : { month: "short", day: "numeric" });
}
