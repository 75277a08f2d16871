// The log's values, worded for people. Times are the site's.

import { station } from "./api.js";
import { h } from "./dom.js";

export const FLAGS = {
  appearance_mismatch: "Looks unlike its MMSI",
  type_mismatch: "Not the declared type",
  two_places: "In two places at once",
  not_seen: "Not seen",
  no_close_up: "No close-up",
  convoy: "Convoy",
  moored: "Moored",
};

export const AIS = {
  linked: "Linked to AIS",
  silent: "No AIS",
  ambiguous: "AIS ambiguous",
  unavailable: "AIS unavailable",
  pending: "AIS pending",
};

const SOURCES = { ais: "By AIS", appearance: "By its looks", operator: "By an operator" };
const viaHub = ({ origin, source }) => (origin && source === "appearance" ? ", via the hub" : "");
const ALARMING = ["appearance_mismatch", "type_mismatch", "two_places"];

export const spaced = (word) => word?.replaceAll("_", " ");
export const sentence = (words) => words && words[0].toUpperCase() + words.slice(1);
export const capital = (word) => sentence(spaced(word));
export const number = (count) => count.toLocaleString("en-GB");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const unit = (value, name) => (value == null ? null : `${value}\u00a0${name}`);

/** `84 ± 4 m`, or `84 m` if `error` is null. */
export const formatMeasurement = (value, error, name) =>
  unit(value == null || error == null ? value : `${value}\u00a0±\u00a0${error}`, name);
export const share = (value) => (value == null ? null : `${Math.floor(100 * value)}%`);

function format(options) {
  let formatter;
  return (time) => {
    formatter ??= new Intl.DateTimeFormat("en-GB", { timeZone: station.timezone, ...options });
    return Number.isNaN(Date.parse(time)) ? time : formatter.format(new Date(time));
  };
}

const DATE = { day: "numeric", month: "short", year: "numeric" };
export const clock = format({ timeStyle: "medium" });
export const date = format(DATE);
export const moment = (time) => time && `${date(time)}, ${clock(time)}`;
/** Of `2026-06-01`, which is in the site's zone already. */
export const day = format({ ...DATE, timeZone: "UTC" });

/** In its two largest units: `3 h 20 min`. */
export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return unit(Math.round(seconds), "s");
  if (minutes < 60) return unit(minutes, "min");
  const hours = Math.round(minutes / 60);
  const [large, small] =
    minutes < 24 * 60
      ? [unit(Math.floor(minutes / 60), "h"), unit(minutes % 60 || null, "min")]
      : [unit(Math.floor(hours / 24), "d"), unit(hours % 24 || null, "h")];
  return small ? `${large} ${small}` : large;
}

export const DAY_MS = 86400000;
export const daysAfter = (day, count) => new Date(Date.parse(day) + count * DAY_MS).toISOString().slice(0, 10);

/** Of an identity, a candidate or a vessel. At the hub an id may be `station:vessel`. */
export function nameOf(ship) {
  const id = ship.vessel ?? ship.id;
  return ship.name || (ship.mmsi ? `MMSI ${ship.mmsi}` : id ? `Unnamed ${id.split(":").at(-1).slice(0, 8)}` : "Unnamed ship");
}

export const directionOf = (event) => spaced(event.crossings?.at(-1)?.direction ?? event.motion.direction);
export const isOpen = (event) => ["passage.started", "passage.identified"].includes(event.event);
export const isRetracted = (event) => event.event === "passage.retracted";
export const sourceOf = ({ identity }) => SOURCES[identity.source] && SOURCES[identity.source] + viaHub(identity);

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function summaryOf(event) {
  const kind = event.type.label !== "unknown" && capital(event.type.label);
  const length = unit(event.measured_length_m ?? event.length_m, "m");
  return joined(kind, length, unit(event.motion.speed_kn?.toFixed(1), "kn"), directionOf(event));
}

export const badge = (words, tone = "neutral") => h(`span.badge.${tone}`, {}, words);

export function badgesOf(event) {
  const source = event.identity.source;
  return h(
    "span.badges",
    {},
    isRetracted(event) && badge("Retracted", "bad"),
    isOpen(event) && badge("In view", "good"),
    source !== "none" && badge(sourceOf(event), source),
    event.ais !== "linked" && badge(AIS[event.ais], event.ais === "silent" ? "warn" : "neutral"),
    event.flags?.map((flag) => badge(FLAGS[flag] ?? spaced(flag), ALARMING.includes(flag) ? "bad" : "neutral")),
  );
}
