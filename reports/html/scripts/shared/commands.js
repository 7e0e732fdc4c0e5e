// The commands that take one case further. `run` is what `run_commands` in `index.py` gives.

import { h } from "./dom.js";
import { own } from "./lists.js";
import { t } from "./words.js";

const quoted = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`);
const placeOptions = (backend, product) => `--backend ${quoted(backend)} --product ${quoted(product)}`;
const checksSymbols = (id) => /^\w+\/symbols$/.test(id);

function command(title, text, style) {
  function onClick({ currentTarget: button }) {
    getSelection().selectAllChildren(button.parentNode.nextSibling);
    button.toggleAttribute("data-done", document.execCommand("copy"));
  }
  return [h("h3", title, h("button.copy", { onClick, key: text }, t("Copy", "复制"))), h(`pre${style}`, text)];
}

function runCommand(run, backend, product, chosen) {
  const text = `aclnn-cts run ${placeOptions(backend, product)} ${own(run.rerun, backend) ?? ""} ${chosen}`;
  return command(t("Rerun", "重跑"), text, ".command");
}

export const rerunEntryPoint = (run, backend, product, api) => runCommand(run, backend, product, `--op ${quoted(api)}`);

// The same command as `command_line.py` makes. --case takes a glob.
export function rerunCommand(run, backend, product, id) {
  if (checksSymbols(id)) return rerunEntryPoint(run, backend, product, id.split("/")[0]);
  return runCommand(
    run,
    backend,
    product,
    `--case${id.startsWith("-") ? "=" : " "}${quoted(id.replace(/[*?[]/g, "[$&]"))}`,
  );
}

export function reproCommand(run, backend, product, id) {
  const text = `aclnn-cts repro ${placeOptions(backend, product)} -- ${quoted(run.folder)} ${quoted(id)}`;
  return !checksSymbols(id) && command(t("Shrink it and write a ticket", "缩小用例并生成问题单"), text, ".repro");
}
