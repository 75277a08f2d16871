// At the hub: every station's health, and one station's in full.

import { get, stationLink, withQuery } from "./api.js";
import { card, empty, facts, fill, h, problemLine, refill } from "./dom.js";
import { healthList, sourceName } from "./health.js";
import { badge, capital, counted, duration, joined, moment, number, sentence, spaced } from "./words.js";

const POLL_MS = 5000;
const CONDITIONS = {
  offline: ["Offline", "bad"],
  stale: ["Stale", "bad"],
  stopped: ["Stopped", "warn"],
  impaired: ["Online", "warn"],
  well: ["Online", "good"],
};

const blindness = (reason) => spaced(reason).replace(/\bais\b/, "AIS");
/** Coverage gaps in which the station still counts ships. */
const DEGRADED_REASONS = ["lost_ais", "untrusted_pose", "unset_clock"];
const NATURAL_REASONS = ["darkness", "low_visibility"];

function createCoverageBadge(reason) {
  const label = DEGRADED_REASONS.includes(reason) ? "Degraded" : "Blind";
  return badge(`${label}: ${blindness(reason)}`, NATURAL_REASONS.includes(reason) ? "neutral" : "warn");
}

const condition = (station) => badge(...CONDITIONS[station.condition]);

function heard({ unheard_s }) {
  if (unheard_s == null) return "Not heard yet";
  return unheard_s < 60 ? "Heard just now" : `Heard ${duration(Math.floor(unheard_s / 60) * 60)} ago`;
}

const logLink = (station) => withQuery("#/log", { station: station.id });

/** Keeps what `draw` makes of `path` up to date, and says so when it cannot. */
async function followed(path, signal, draw) {
  const [place, problem] = [h("div.stack"), problemLine()];
  const inMinutes = (key, value) => (key === "unheard_s" ? Math.floor(value / 60) : value);
  async function update() {
    const answer = await get(path);
    refill(place, JSON.stringify(answer, inMinutes), () => draw(answer));
    fill(problem);
  }
  await update();
  const stale = (error) => fill(problem, `${error.message} What is shown here is out of date.`);
  const poll = async () => {
    if (signal.aborted) return;
    if (!document.hidden) await update().catch(stale);
    setTimeout(poll, POLL_MS);
  };
  setTimeout(poll, POLL_MS);
  return [problem, place];
}

function troubles(station) {
  const { lost, blind, disk, missing, set_aside, backlog } = station.troubles;
  return h(
    "span.badges",
    {},
    lost.map((source) => badge(`${sourceName(source)} lost`, "bad")),
    blind.map(createCoverageBadge),
    disk && badge("Disk short", "warn"),
    missing > 0 && badge(`${counted(missing, "event")} missing`, "warn"),
    backlog > 0 && badge(`${number(backlog)} in its outbox`, "warn"),
    set_aside > 0 && badge(`${number(set_aside)} set aside`, "warn"),
  );
}

function stationLine(station) {
  return h(
    "a.station",
    { href: stationLink(station.id) },
    h("b", {}, station.id),
    h("span", {}, condition(station)),
    troubles(station),
    h("small", {}, heard(station)),
    h("small", {}, `${counted(station.passages_24h, "passage")} in 24 h`),
  );
}

export const stationsView = ({ signal }) =>
  followed("stations", signal, (stations) => {
    const [well, unwell] = [true, false].map((wanted) =>
      stations.filter((one) => (one.condition === "well") === wanted),
    );
    const list = (title, some) => some.length > 0 && card(title, h("div.stations", {}, some.map(stationLine)));
    return [
      h(
        "div.spread",
        {},
        h("h1", {}, "Stations"),
        h("span.total", {}, `${number(well.length)} of ${number(stations.length)} well`),
      ),
      list("Need attention", unwell),
      list("Well", well),
      !stations.length &&
        card(null, empty("No station has been heard yet. One appears here as soon as it connects to the broker.")),
    ];
  });

const item = (title, aside, ...notes) =>
  h(
    "div.item",
    {},
    h("div.spread", {}, h("span", {}, title), aside),
    notes.map((note) => note && h("small.note", {}, note)),
  );

function gapLine(gap) {
  const span = gap.first === gap.last ? `seq ${gap.first}` : `seq ${gap.first} to ${gap.last}`;
  return item(`${capital(gap.topic)}, ${span}`, badge(counted(gap.last - gap.first + 1, "event"), "warn"));
}

function spellLine({ reason, started, ended }) {
  const length = ended
    ? h("small", {}, duration(Math.max(Date.parse(ended) - Date.parse(started), 0) / 1000))
    : badge("Now", "warn");
  return item(sentence(blindness(reason)), length, `From ${moment(started)}`);
}

const asideLine = ({ reason, topic, received, excerpt }) =>
  item(reason, null, joined(moment(received), topic), excerpt && h("code", {}, excerpt));

const RESENDING = "The hub asks a station that has mqtt.hub for them. At any other, run riverlens resend.";

const listed = (title, lines, none, note) =>
  card(title, lines.length ? [h("div", {}, lines), note && h("small", {}, note)] : empty(none));

export const stationView = ({ id, signal }) =>
  followed(`stations/${id}`, signal, (station) => [
    h(
      "div.spread.heading",
      {},
      h("div", {}, h("h1", {}, station.id), h("p", {}, condition(station), " ", troubles(station))),
      h("div.buttons", {}, h("a.button", { href: logLink(station) }, "Its passages")),
    ),
    h(
      "div.columns.side-first",
      {},
      h(
        "div.stack",
        {},
        card(
          "Station",
          facts([
            ["It last said", station.status],
            ["Last heard", moment(station.last_heard)],
            ["Last passage", moment(station.last_passage)],
            ["Passages in 24 h", number(station.passages_24h)],
          ]),
        ),
        card(
          "Sources",
          station.health
            ? [
                h("small", {}, `As it reported them on ${moment(station.health.time)}.`),
                h("div", {}, healthList(station.health)),
              ]
            : empty("It has not reported them."),
        ),
      ),
      h(
        "div.stack",
        {},
        listed("Missing events", station.gaps.map(gapLine), "None. Its events have come without a gap.", RESENDING),
        listed("Latest degraded and blind spells", station.spells.map(spellLine), "None."),
        listed("Latest messages set aside", station.asides.map(asideLine), "None."),
      ),
    ),
  ]);
