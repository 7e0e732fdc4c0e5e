// The address holds a page's whole state: its view, what is selected, what is open, and the language.

export let route = { view: "" };

export function readAddress() {
  const [view, query] = location.hash.slice(1).split(/\?(.*)/s);
  route = { ...Object.fromEntries(new URLSearchParams(query)), view };
}

export function href(view, params = {}) {
  const given = Object.entries({ ...params, view: "", lang: params.lang ?? route.lang });
  const query = new URLSearchParams(given.filter(([, value]) => value || value === 0)).toString();
  return `#${view}${query && "?"}${query.replaceAll("%2F", "/").replaceAll("%3A", ":")}`;
}

export const hrefWith = (changes) => href(route.view, { ...route, ...changes });

// Into another page, in the same language.
export const hrefIn = (file, view = "", params = {}) => file + href(view, params).replace(/^#$/, "");

// A change that is no step of its own: Back passes over it.
export function amend(changes) {
  history.replaceState(history.state, "", hrefWith(changes));
  dispatchEvent(new Event("amend"));
}
