// The dialog for sly_data, made from the network's schema.

import { byId, el, put } from "./dom.js";
import { parse, pretty, readJson } from "./json.js";

const SECRET = /key|token|secret|password|authorization/i;
const dialog = byId("data-dialog");
const form = dialog.querySelector("form");

/** Show the values for editing, and call `save` with the new ones. */
export function editData(schema, values, save) {
  const known = group(schema ?? {}, values, true);
  const rest = Object.fromEntries(Object.entries(values).filter(([name]) => !known.names.includes(name)));
  const other = jsonField(Object.keys(rest).length ? rest : undefined, true);
  const label = known.names.length ? "Other values, as a JSON object" : "Values, as a JSON object";
  put(byId("fields"), known.node, el("label", {}, label, other.node));
  form.onsubmit = (event) => {
    event.preventDefault();
    const edited = { ...other.read(), ...known.read() };
    if (!form.reportValidity()) return;
    dialog.close();
    save(edited);
  };
  dialog.showModal();
}

// A field is a node, and a function that reads its value: undefined if it is left empty.

function group({ properties, required }, values, isRequired) {
  const fields = Object.entries(properties ?? {}).map(([name, schema]) => {
    const isNeeded = isRequired && Array.isArray(required) && required.includes(name);
    return [name, labelled(name, schema ?? {}, values?.[name], isNeeded)];
  });
  const read = () => {
    const filled = fields.map(([name, field]) => [name, field.read()]).filter(([, value]) => value !== undefined);
    return filled.length ? Object.fromEntries(filled) : undefined;
  };
  return { names: fields.map(([name]) => name), node: fields.map(([, field]) => field.node), read };
}

function labelled(name, schema, value, isRequired) {
  const title = el("span", {}, String(schema.title ?? name), isRequired && el("small", {}, " required"));
  const hint = schema.description && el("small", {}, schema.description);
  if (Object.keys(schema.properties ?? {}).length) {
    const { node, read } = group(schema, value, isRequired);
    return { node: el("fieldset", {}, el("legend", {}, title), hint, node), read };
  }
  const { node, read } = control(name, schema, value === undefined ? schema.default : value);
  node.required = isRequired;
  return { node: el("label", {}, title, node, hint), read };
}

function control(name, schema, value) {
  const { type, minimum: min, maximum: max } = schema;
  if (Array.isArray(schema.enum)) return choice(schema.enum, value);
  if (["boolean", "bool"].includes(type)) return choice([true, false], value);
  if (type === "string") {
    const isSecret = schema.writeOnly || schema.format === "password" || SECRET.test(name);
    const node = el("input", { type: isSecret ? "password" : "text", autocomplete: "off", value });
    return { node, read: () => node.value || undefined };
  }
  const step = { integer: 1, int: 1, number: "any", float: "any" }[type];
  if (!step) return jsonField(value, type === "object");
  const node = el("input", { type: "number", step, min, max, value: JSON.stringify(value) });
  const exact = () => (/^-?[1-9]\d*$/.test(node.value) ? parse(node.value) : node.valueAsNumber);
  return { node, read: () => (node.value ? exact() : undefined) };
}

function choice(options, value) {
  const option = (each) =>
    el("option", { selected: pretty(each) === pretty(value) }, typeof each === "string" ? each : pretty(each));
  const node = el("select", {}, el("option", { value: "" }, "Not set"), options.map(option));
  return { node, read: () => options[node.selectedIndex - 1] };
}

function jsonField(value, mustBeObject) {
  const placeholder = mustBeObject ? '{"name": "value"}' : "JSON";
  const node = el("textarea", { class: "code", spellcheck: "false", placeholder }, pretty(value));
  return { node, read: () => (node.value.trim() ? readJson(node, { mustBeObject }) : undefined) };
}

form.querySelector("button[type=button]").addEventListener("click", () => dialog.close());
