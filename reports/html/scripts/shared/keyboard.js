// A table or a list of tiles is one stop for Tab, and the arrow keys move inside it.

export const FOCUSABLE = "a[href], button, summary";

function groupOf(element) {
  const group = element?.closest?.(".roving");
  return group && (groupOf(group.parentElement) ?? group);
}

const membersOf = (group) => [...group.querySelectorAll(FOCUSABLE)];

function stopAt(members, stop) {
  for (const member of members) member.tabIndex = member === stop ? 0 : -1;
}

export function setTabStops(root) {
  for (const members of [...root.querySelectorAll(".roving:not(.roving *)")].map(membersOf)) {
    const focused = members.find((member) => member === document.activeElement);
    stopAt(members, focused ?? members.find((member) => member.getAttribute("tabindex") === "0") ?? members[0]);
  }
}

// In the nearest row above or below, the one that starts most nearly in line.
function across(members, from, direction) {
  const origin = from.getBoundingClientRect();
  let [nearest, least] = [from, Infinity];
  for (const member of members) {
    const box = member.getBoundingClientRect();
    const gap = direction > 0 ? box.top - origin.bottom : origin.top - box.bottom;
    const distance = Math.abs(gap) * 100 + Math.abs(box.left - origin.left);
    if (member !== from && gap > -4 && distance < least) [nearest, least] = [member, distance];
  }
  return nearest;
}

const MOVES = {
  ArrowLeft: (members, from) => members[members.indexOf(from) - 1],
  ArrowRight: (members, from) => members[members.indexOf(from) + 1],
  ArrowUp: (members, from) => across(members, from, -1),
  ArrowDown: (members, from) => across(members, from, 1),
  Home: (members) => members[0],
  End: (members) => members.at(-1),
};

export function listenToKeys() {
  addEventListener("focusin", ({ target }) => {
    if (groupOf(target) && target.matches(FOCUSABLE)) stopAt(membersOf(groupOf(target)), target);
  });
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.altKey || event.ctrlKey || event.metaKey || target.matches("input")) return;
    const inGroup = groupOf(target) && target.matches(FOCUSABLE) && MOVES[key];
    if (!inGroup && key !== "/") return;
    event.preventDefault();
    (inGroup ? MOVES[key](membersOf(groupOf(target)), target) : document.querySelector("input"))?.focus();
  });
}
