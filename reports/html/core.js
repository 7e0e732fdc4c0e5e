// What every page needs: elements, two languages, links that hold the whole state, and packed data.

let route = { view: "" };

const chinese = () => (route.lang ?? navigator.language).startsWith("zh");
const t = (en, zh) => (chinese() ? zh : en);
const say = (words) => t(...words);
const number = (value) => value.toLocaleString("en");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const unique = (values) => [...new Set(values)];
const casesText = (count) => t(`${number(count)} case${count === 1 ? "" : "s"}`, `${number(count)} 个用例`);

function groupBy(values, keyOf) {
  const groups = new Map();
  for (const value of values) {
    const key = keyOf(value);
    (groups.get(key) ?? groups.set(key, []).get(key)).push(value);
  }
  return groups;
}

const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const spelledOut = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

// Strings become text nodes and nothing else, whoever wrote them.
function fill(element, children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(String(child).replace(UNPRINTABLE, spelledOut));
  }
  return element;
}

function decorate(element, children) {
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element[name] = value;
      else if (value || value === 0) element.setAttribute(name, value);
    }
  }
  return fill(element, children);
}

// h("p.note", {title: "optional attributes"}, ...children)
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  return decorate(element, children);
}

function href(view, params = {}) {
  const kept = Object.entries({ ...params, lang: params.lang ?? route.lang }).filter(
    ([, value]) => value || value === 0,
  );
  const query = new URLSearchParams(kept.filter(([name]) => name !== "view")).toString();
  return `#${view}${query && "?"}${query.replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
}

const hrefWith = (changes) => href(route.view, { ...route, ...changes });
const link = (view, params, ...children) => h("a", { href: href(view, params) }, children);

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

function unpack(name) {
  const packed = new Response(bytesOf(document.getElementById(name).textContent));
  return new Response(packed.body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function languageSwitch() {
  return h("a.toggle", { href: hrefWith({ lang: t("zh", "en") }) }, t("中文", "English"));
}

// `header` and `body` draw the page for the current route; `body` may take its time.
function start(header, body) {
  const main = document.querySelector("main");
  let latest = 0;
  async function draw() {
    const turn = ++latest;
    const [view, query] = location.hash.slice(1).split(/\?(.*)/s);
    const moved = view !== route.view;
    route = { ...Object.fromEntries(new URLSearchParams(query)), view };
    document.documentElement.lang = t("en", "zh-Hans");
    main.setAttribute("aria-busy", "true");
    const typing = document.activeElement?.type === "search" ? document.activeElement : null;
    document.querySelector("header").replaceChildren();
    fill(document.querySelector("header"), [header(typing)]);
    typing?.focus();
    const content = await body();
    if (turn !== latest) return;
    main.replaceChildren();
    fill(main, [content]).setAttribute("aria-busy", "false");
    main.dataset.route = location.hash;
    if (moved) scrollTo(0, 0);
  }
  addEventListener("hashchange", draw);
  return draw();
}
