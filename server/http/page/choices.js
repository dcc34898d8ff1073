// What the user has chosen. It lives in the address (#job=chat&axis=tp&rank=5), so a view can be
// linked to, and Back returns to the choice before.

const inAddress = () => new URLSearchParams(location.hash.slice(1));

let choices = inAddress();
let onChange;

export const chosen = (name) => choices.get(name);
export const chosenNumber = (name) => (/^\d+$/.test(chosen(name)) ? Number(chosen(name)) : null);

function record() {
  if (`${choices}` !== `${inAddress()}`) history.pushState(null, "", `#${choices}`);
}

// A value of null takes a choice back. What a held key passes through is not recorded, since
// browsers limit how fast the history may grow.
export function choose(changes, { isKeyHeld = false } = {}) {
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) choices.delete(name);
    else choices.set(name, value);
  }
  if (!isKeyHeld) record();
  onChange();
}

export function followChoices(listener) {
  onChange = listener;
  window.onkeyup = record;
  window.onhashchange = () => {
    choices = inAddress();
    onChange();
  };
}
