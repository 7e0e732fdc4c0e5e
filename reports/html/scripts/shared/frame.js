// Draws a page whenever its address changes, and keeps the reader's place in each step of the history.

import { render } from "../preact/preact.js";
import { amend, hrefWith, readAddress, route } from "./address.js";
import { h } from "./dom.js";
import { FOCUSABLE, listenToKeys, setTabStops } from "./keyboard.js";
import { t } from "./words.js";

const TYPING_PAUSE_MS = 200;
const SCROLLING_PAUSE_MS = 150;
const main = document.querySelector("main");
const all = (selector) => [...main.querySelectorAll(selector)];
const isDrawn = () => main.dataset.route === location.hash;
const subject = () => `${route.view} ${route.api} ${route.id}`;

function keepPlace(focused = document.activeElement) {
  if (!isDrawn()) return;
  const inner = all(".scroll").map((each) => [each.scrollLeft, each.scrollTop]);
  history.replaceState(
    { ...history.state, place: { top: scrollY, inner, focus: all(FOCUSABLE).indexOf(focused) } },
    "",
  );
}

function returnTo({ top, inner, focus }) {
  all(FOCUSABLE)[focus]?.focus({ preventScroll: true });
  all(".scroll").forEach((each, at) => each.scrollTo(...(inner[at] ?? [0, 0])));
  scrollTo(0, top);
}

function focusOn(element) {
  if (!element.matches(`${FOCUSABLE}, input`)) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

const lineOf = (element) => (element && element !== document.body ? [element, ...lineOf(element.parentElement)] : []);

// Both return elements for the current route. `body` may take its time.
export function start(header, body) {
  let [turns, shown, typing, scrolling] = [0, null, 0, 0];
  async function draw(place) {
    const turn = ++turns;
    clearTimeout(typing);
    readAddress();
    document.documentElement.lang = t("en", "zh-Hans");
    main.setAttribute("aria-busy", "true");
    const focused = lineOf(document.activeElement);
    render([skipLink(), header()], document.querySelector("header"));
    const [asked, content] = [route, await body()];
    if (turn !== turns || route !== asked) return;
    if (shown === null) main.replaceChildren();
    const keys = t("Arrow keys move within a table or a list. / searches.", "方向键在表格或列表内移动，/ 键搜索。");
    render([h("div.view", { key: subject() }, content), h("p.keys", keys)], main);
    setTabStops(main);
    if (focused.length && document.activeElement === document.body) {
      focusOn(focused.find((each) => each.isConnected) ?? main);
    }
    if (place) returnTo(place);
    else if (shown !== subject()) scrollTo(0, 0);
    shown = subject();
    main.setAttribute("aria-busy", "false");
    main.dataset.route = location.hash;
  }
  history.scrollRestoration = "manual";
  listenToKeys();
  addEventListener("hashchange", () => draw(history.state?.place));
  addEventListener("amend", () => draw());
  addEventListener("typed", () => {
    clearTimeout(typing);
    typing = setTimeout(draw, TYPING_PAUSE_MS);
  });
  addEventListener("click", ({ target }) => keepPlace(target.closest(FOCUSABLE)), true);
  function scrolled() {
    clearTimeout(scrolling);
    scrolling = setTimeout(keepPlace, SCROLLING_PAUSE_MS);
  }
  addEventListener("scroll", scrolled, true);
  return draw(history.state?.place);
}

const skipLink = () => h("button.skip", { onClick: () => focusOn(main) }, t("Skip to the content", "跳到正文"));

let composing = false;

// A search is one step, however many keys it takes. `addressFor` gives the address that shows a query.
export function searchBox(hint, addressFor) {
  function search({ target }) {
    if (composing || target.value === (route.q ?? "")) return;
    history[history.state?.typed ? "replaceState" : "pushState"]({ typed: true }, "", addressFor(target.value));
    readAddress();
    dispatchEvent(new Event("typed"));
  }
  function compose(event) {
    composing = event.type === "compositionstart";
    search(event);
  }
  // Setting the value, even to the same text, would end what an input method is composing.
  function ref(input) {
    if (input && !composing && input.value !== (route.q ?? "")) input.value = route.q ?? "";
  }
  const events = { oninput: search, oncompositionstart: compose, oncompositionend: compose };
  return h("input", {
    type: "search",
    placeholder: hint,
    title: hint,
    "aria-label": t("Search", "搜索"),
    ref,
    ...events,
  });
}

export function languageSwitch() {
  const lang = t("zh", "en");
  function onClick(event) {
    event.preventDefault();
    amend({ lang });
  }
  return h("a.toggle", { href: hrefWith({ lang }), lang, onClick }, t("中文", "English"));
}
