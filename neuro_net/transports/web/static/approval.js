// The card on which a person answers an approval.

import { el } from "./dom.js";
import { icon } from "./icons.js";
import { pretty, readJson } from "./json.js";

export function approvalCard({ tool, args, prompt, origin }, decide) {
  const asked = pretty(args);
  const hasArgs = asked !== "{}";
  const shown = el("pre", {}, asked);
  const editor = el("textarea", { "aria-label": "Arguments", class: "code", spellcheck: "false", hidden: true }, asked);
  const remark = el("input", { "aria-label": "Reason or answer", placeholder: "Reason or answer (optional)" });
  const button = (label, kind, click) => el("button", { type: "button", class: kind, click }, label);

  function approve() {
    const edited = editor.value === asked ? null : readJson(editor, { mustBeObject: true });
    if (editor.reportValidity()) decide({ approve: true, args: edited, text: remark.value });
  }

  function edit({ currentTarget }) {
    [shown.hidden, editor.hidden, currentTarget.hidden] = [true, false, true];
    editor.focus();
  }

  return el(
    "fieldset",
    { class: "approval", "aria-label": `Approval for ${tool}` },
    el("h3", {}, icon("warning"), el("span", {}, el("code", {}, tool), " needs your approval")),
    el("p", { class: "path" }, origin.join(" › ")),
    prompt && el("p", {}, prompt),
    hasArgs && [shown, editor],
    remark,
    el(
      "footer",
      {},
      button("Approve", "primary", approve),
      button("Reject", null, () => decide({ approve: false, text: remark.value })),
      hasArgs && button("Edit arguments", "quiet", edit),
    ),
  );
}
