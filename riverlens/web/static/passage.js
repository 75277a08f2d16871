// One passage: its pictures, and why it was named and typed as it was.

import { atHub, get, passageLink, shipLink, stationLink } from "./api.js";
import { confirmMmsi, notAShip, renamePassages, split } from "./correct.js";
import { button, card, empty, facts, fill, h } from "./dom.js";
import { correctionLine } from "./history.js";
import { pictureNote, tile, tiles } from "./rows.js";
import * as words from "./words.js";

const { capital, clock, formatMeasurement, joined, moment, nameOf } = words;

export async function passageView({ id, query }) {
  const why = await get(`passages/${id}`, { station: query.station });
  const { event, pictures, corrections } = why;
  const ship = event.identity;
  return h(
    "div.stack",
    {},
    h(
      "div.spread.heading",
      {},
      h("div", {}, h("h1", {}, nameOf(ship)), h("p", {}, moment(event.started), " ", words.badgesOf(event))),
      actions(event),
    ),
    words.isRetracted(event) &&
      h(
        "p.notice",
        {},
        `Retracted: ${event.reason} `,
        event.merged_into &&
          h("a", { href: passageLink({ ...event, passage: event.merged_into }) }, "Open the one that was kept"),
      ),
    h(
      "div.columns",
      {},
      h("div.stack", {}, event.images.length > 0 && album(event, pictures), ...reasons(why)),
      h(
        "div.stack",
        {},
        card("Passage", factsOf(event)),
        corrections.length > 0 && card("Corrections", corrections.map(correctionLine)),
      ),
    ),
  );
}

/** A picture that was pruned or is damaged gives its place to the next. */
function album(event, pictures) {
  const [place, lost] = [card(null), new Set()];
  const details = new Map(pictures.map((picture) => [picture.url, picture]));
  const alt = `A close-up of ${nameOf(event.identity)}`;
  const hero = (src) => h("a.tile.hero", { href: src }, h("span.thumb", {}, h("img", { src, alt })));
  const other = (url) =>
    tile(url, url, clock(details.get(url)?.time), details.has(url) && pictureNote(details.get(url)));

  function draw() {
    const [first, ...others] = event.images.filter((url) => !lost.has(url));
    const which = first ? `${lost.size} of its ${event.images.length} pictures` : "Its pictures";
    const note = `${which} cannot be shown: removed to save space, or damaged. The record itself is whole.`;
    return fill(
      place,
      first && hero(first),
      others.length > 0 && tiles(others.map(other)),
      lost.size > 0 && empty(note),
    );
  }

  place.addEventListener("error", ({ target }) => lost.add(target.getAttribute("src")) && draw(), { capture: true });
  return draw();
}

function actions(event) {
  const { vessel, mmsi } = event.identity;
  return h(
    "div.buttons",
    {},
    vessel && h("a.button", { href: shipLink(vessel) }, "All its passages"),
    !atHub() &&
      !words.isRetracted(event) && [
        button("Rename", () => renamePassages([event])),
        mmsi &&
          event.flags.includes("appearance_mismatch") &&
          button("This is the true ship", () => confirmMmsi(event)),
        vessel && button("Split off", () => split([event])),
        button("Not a ship", () => notAShip([event])),
      ],
  );
}

function factsOf(event) {
  const { identity, type, motion } = event;
  const sure = (what, confidence) => what && joined(what, confidence != null && `${words.share(confidence)} sure`);
  return facts([
    ["Station", atHub() && h("a", { href: stationLink(event.station) }, event.station)],
    ["MMSI", identity.mmsi],
    ["ENI", identity.eni],
    ["Named", sure(words.sourceOf(event), identity.source === "ais" ? identity.confidence : null)],
    ["Learned at", identity.origin && originOf(identity.origin)],
    ["AIS", words.AIS[event.ais]],
    ["Type", sure(capital(type.label), type.confidence)],
    ["Declared type", capital(type.declared)],
    ["Measured length", formatMeasurement(event.measured_length_m, event.length_error_m, "m")],
    ["Speed", formatMeasurement(motion.speed_kn, motion.speed_error_kn, "kn")],
    ["Direction", capital(words.directionOf(event))],
    ["Came into view", moment(event.started)],
    ...event.crossings.map((crossing) => [
      `Crossed ${crossing.line}`,
      `${clock(crossing.time)}, ${words.spaced(crossing.direction)}`,
    ]),
    ["Ended", !words.isOpen(event) && moment(event.ended ?? event.time)],
    ["Outcome", capital(event.outcome)],
  ]);
}

/** Only the hub has the other station's passage. */
function originOf(origin) {
  const text = `${origin.station}, ${moment(origin.time)}`;
  return atHub() ? h("a", { href: passageLink(origin) }, text) : text;
}

/** The two cards that say why. */
export function reasons(why) {
  const near = (picture) =>
    tile(passageLink(picture), picture.url, nameOf(picture), `Likeness ${picture.likeness.toFixed(2)}`);
  const nearest = atHub() ? "The hub's candidates, from other stations" : "The nearest pictures in the gallery";
  const rule = why.station_type.because;
  return [
    card(
      "Why this name",
      h("p", {}, why.named_because),
      why.nearest.length > 0 && [h("h3", {}, nearest), tiles(why.nearest.map(near))],
    ),
    card(
      "Why this type",
      h("p", {}, why.typed_because),
      rule && !why.typed_because.includes(rule) && [h("h3", {}, "The rule that fired"), h("code", {}, rule)],
    ),
  ];
}
