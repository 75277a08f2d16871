// The dialogs in which an operator corrects the log.

import { get, go, passageLink, refresh, send, shipLink, station } from "./api.js";
import { attempt, button, field, fill, h, problemLine, select, thumb, toast } from "./dom.js";
import { capital, counted, joined, moment, nameOf, sentence } from "./words.js";

const SHIPS_OFFERED = 5;

export async function undo(record) {
  await send("POST", "corrections", { kind: "undo", correction: record.id });
  toast("The correction is undone.");
  refresh();
}

/** `request` makes the request from the form's values; `next` gives the address to go on to. */
function ask({ title, words, fields = [], verb, danger = false, request, next }) {
  const problem = problemLine();
  const onsubmit = attempt(problem, async () => {
    const values = Object.fromEntries([...new FormData(form)].map(([key, value]) => [key, value.trim() || null]));
    const record = await send("POST", "corrections", { ...request(values), note: values.note ?? "" });
    dialog.close();
    toast(
      sentence(record.reason),
      !record.obstacle && button("Undo", () => undo(record).catch((error) => toast(error.message))),
    );
    go(next?.(record) ?? location.hash);
  });
  const form = h(
    "form.stack",
    { onsubmit },
    h("h2", { id: "dialog-title" }, title),
    h("p", {}, words),
    fields,
    field("Why (optional)", h("input", { name: "note", maxlength: 200, autocomplete: "off" })),
    problem,
    h(
      "div.buttons",
      {},
      h(danger ? "button.danger" : "button.main", {}, verb),
      button("Cancel", () => dialog.close()),
    ),
  );
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

const nameInput = (value) => h("input", { name: "name", value, maxlength: 60, autocomplete: "off" });
const mmsiInput = (value) =>
  h("input", {
    name: "mmsi",
    value,
    inputmode: "numeric",
    pattern: "\\s*\\d{1,9}\\s*",
    title: "Up to nine digits",
    autocomplete: "off",
  });
const mmsiOf = (values) => values.mmsi && Number(values.mmsi);
const ids = (events) => events.map((event) => event.passage);

function typeInput(none, value) {
  return select("label", [["", none], ...station.labels.map((label) => [label, capital(label)])], value);
}

function choice(name, value, image, title, note, checked = false) {
  const input = h("input", { type: "radio", name, value, checked, required: true });
  return h(
    "label.choice",
    {},
    input,
    image !== undefined && thumb(image),
    h("span.who", {}, h("b", {}, title), h("small", {}, note)),
  );
}

/** Known ships to choose from, which follow what is typed in `inputs`. */
function shipChoices(inputs, without, first) {
  const list = h("div");
  let asked = 0;
  async function offer(text) {
    const mine = ++asked;
    const ships = await get("vessels", { text, limit: SHIPS_OFFERED + 1 }).catch(() => []);
    const others = ships.filter((ship) => ship.id !== without).slice(0, SHIPS_OFFERED);
    const line = (ship) =>
      choice(
        "vessel",
        ship.id,
        ship.image,
        nameOf(ship),
        joined(ship.name && ship.mmsi, counted(ship.passages, "passage")),
      );
    if (mine === asked) fill(list, first?.(), others.map(line));
  }
  for (const input of inputs) input.addEventListener("input", () => offer(input.value.trim()));
  offer("");
  return h("fieldset", {}, h("legend", {}, "Known ships"), list);
}

export function renamePassages(events) {
  const [name, mmsi] = [nameInput(), mmsiInput()];
  const typed = () => choice("vessel", "", undefined, "None of these", "Use what is typed above", true);
  ask({
    title: `Rename ${counted(events.length, "passage")}`,
    words: "Say which ship it really was, or only its type. The station learns its looks from this.",
    fields: [
      h("div.pair", {}, field("Name", name), field("MMSI", mmsi)),
      shipChoices([name, mmsi], null, typed),
      field("Type", typeInput("Leave as it is")),
    ],
    verb: "Rename",
    request: (values) => ({
      kind: "rename_passages",
      passages: ids(events),
      label: values.label,
      ...(values.vessel ? { vessel: values.vessel } : { name: values.name, mmsi: mmsiOf(values) }),
    }),
  });
}

export function confirmMmsi(event) {
  ask({
    title: "This is the true ship",
    words: `This hull does belong to MMSI ${event.identity.mmsi}, although it looks unlike that MMSI's earlier pictures.`,
    verb: "Confirm",
    request: () => ({ kind: "rename_passages", passages: [event.passage], mmsi: event.identity.mmsi }),
  });
}

export function mergePassages(...events) {
  const line = (event, index) =>
    choice("into", event.passage, event.images, nameOf(event.identity), moment(event.started), !index);
  ask({
    title: "Merge two passages",
    words: "They were one ship's one stay in view, and will count once.",
    fields: h("fieldset", {}, h("legend", {}, "The one to keep"), events.map(line)),
    verb: "Merge",
    request: ({ into }) => ({ kind: "merge_passages", into, passage: ids(events).find((id) => id !== into) }),
    next: (record) => record.passage && passageLink(record),
  });
}

export function split(events) {
  ask({
    title: `Split off ${counted(events.length, "passage")}`,
    words: "This was another hull. It becomes a ship of its own, with no MMSI.",
    fields: field("Its name (optional)", nameInput()),
    verb: "Split off",
    request: ({ name }) => ({ kind: "split", passages: ids(events), name }),
  });
}

export function notAShip(events) {
  ask({
    title: "Not a ship",
    words: `This takes ${counted(events.length, "passage")} out of the log and the counts.`,
    verb: "Retract",
    request: () => ({ kind: "not_a_ship", passages: ids(events) }),
  });
}

export function renameVessel(vessel) {
  const before = { name: vessel.operator_name, mmsi: vessel.mmsi, label: vessel.operator_label };
  const name = nameInput(before.name);
  name.placeholder = vessel.name ?? "";
  ask({
    title: `Rename ${nameOf(vessel)}`,
    words: "This holds for all its passages, past and future. With no name here, it keeps the one from AIS.",
    fields: [
      field("Name", name),
      field("MMSI", mmsiInput(before.mmsi)),
      field("Type", typeInput("As the station finds", before.label)),
    ],
    verb: "Rename",
    request(values) {
      const after = { name: values.name, mmsi: mmsiOf(values), label: values.label };
      const changed = Object.entries(after).filter(([key, value]) => value !== before[key]);
      return { kind: "rename_vessel", vessel: vessel.id, ...Object.fromEntries(changed) };
    },
  });
}

export function mergeVessels(vessel) {
  const text = h("input", { type: "search", maxlength: 100, autocomplete: "off" });
  ask({
    title: `Merge ${nameOf(vessel)}`,
    words: "It is the same hull as another ship, which takes over its passages and pictures.",
    fields: [field("The other's name or MMSI", text), shipChoices([text], vessel.id)],
    verb: "Merge",
    request(values) {
      if (!values.vessel) throw new Error("Choose the other ship.");
      return { kind: "merge_vessels", vessel: vessel.id, into: values.vessel };
    },
    next: (record) => record.vessel && shipLink(record.vessel),
  });
}

export function deleteVessel(vessel) {
  ask({
    title: `Delete ${nameOf(vessel)}`,
    words:
      `Its name and all its pictures are removed for good. Its passages (${vessel.passages}) still count, with no name. ` +
      "The station cannot reach what subscribers have received, recordings, exports, its printed output, " +
      "or a backup until that is repeated. If the ship passes again, it is logged again.",
    fields: h(
      "label.choice",
      {},
      h("input", { type: "checkbox", required: true }),
      "I know that this cannot be undone",
    ),
    verb: "Delete for good",
    danger: true,
    request: () => ({ kind: "delete_vessel", vessel: vessel.id }),
    next: () => "#/ships",
  });
}
