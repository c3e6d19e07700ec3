// The keyboard, and the rule that one press or one double click decides at most one thing.

const KEYS = {
  a: ["accept"],
  r: ["reject"],
  delete: ["reject"],
  z: ["undo"],
  y: ["redo"],
  enter: ["finish"],
  arrowleft: ["back"],
  arrowright: ["skip"],
  d: ["draw"],
  e: ["fix"],
  f: ["refocus"],
  h: ["layer", "boxes", false],
  "+": ["zoom", 1 / 1.6],
  "=": ["zoom", 1 / 1.6],
  "-": ["zoom", 1.6],
  0: ["whole"],
  "?": ["help"],
  escape: ["cancel"],
};
const MAY_REPEAT = ["back", "skip", "zoom"];
const DOUBLE_CLICK_MILLISECONDS = 500;
const DOUBLE_TAP_MILLISECONDS = 250; // not every browser counts the taps on a touch screen

function meaning(event) {
  const key = event.key.toLowerCase();
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z" && key !== "y")) return;
  if (key === "z" && event.shiftKey) return KEYS.y;
  const digit = event.code.match(/^(?:Digit|Numpad)([1-9])$/)?.[1];
  if (digit && !key.startsWith("arrow")) return [event.shiftKey ? "reclass" : "brush", digit - 1];
  return KEYS[key];
}

/** Whether the control that has the keyboard uses this key itself. */
function isTaken({ target, key }) {
  if (target.matches("[type=range]")) return key.startsWith("Arrow");
  if (target.matches("input")) return key !== "Escape";
  return key === "Enter" && target.matches("button, a");
}

/** `act(time, name, ...values)` runs an action that was asked for at `time`. */
export function watchKeys(act) {
  addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") return event.preventDefault();
    if (document.querySelector("dialog[open]") || event.isComposing || isTaken(event)) return;
    const action = meaning(event);
    if (!action) return;
    event.preventDefault();
    if (event.key === "Escape") event.target.blur();
    if (!event.repeat || MAY_REPEAT.includes(action[0])) act(event.timeStamp, ...action);
  });
  const showBoxes = (event) => act(event.timeStamp, "layer", "boxes", true);
  addEventListener("keyup", (event) => event.key?.toLowerCase() === "h" && showBoxes(event));

  // The second click of a double click lands on whatever the first has brought under the pointer.
  let [lastClick, lastButton] = [-Infinity, null];
  const onClick = (event) => {
    const button = event.target.closest("button");
    if (!button || !event.detail) return;
    button.blur(); // after a mouse click, Enter belongs to the plot again
    const gap = event.timeStamp - lastClick;
    const counted = event.detail === 2 || (event.detail > 2 && gap < DOUBLE_CLICK_MILLISECONDS);
    const again = counted || (button === lastButton && gap < DOUBLE_TAP_MILLISECONDS);
    if (again && !button.matches(".repeats")) {
      event.stopPropagation();
      event.preventDefault();
    } else [lastClick, lastButton] = [event.timeStamp, button];
  };
  addEventListener("click", onClick, { capture: true });
}
