// The visitor's API key, and the dialog that asks for it.

import { byId } from "./dom.js";

const NAME = "neuro-net-key";
const dialog = byId("key-dialog");
let entered = null;

export const currentKey = () => sessionStorage.getItem(NAME);

/** Resolves when a key has been entered. Every request that was refused waits for the same one. */
export function askForKey() {
  entered ??= Promise.withResolvers();
  byId("key-refused").hidden = !currentKey();
  dialog.showModal();
  return entered.promise;
}

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem(NAME, byId("key").value.trim());
  event.target.reset();
  dialog.close();
  entered.resolve();
  entered = null;
  byId("change-key").hidden = false;
});
dialog.addEventListener("close", () => entered && dialog.showModal()); // Nothing works without a key.

byId("change-key").hidden = !currentKey();
byId("change-key").addEventListener("click", () => {
  sessionStorage.removeItem(NAME);
  location.reload(); // So that nothing of one key's is shown to the next.
});
