// The front page of a published night.

import { hrefIn } from "../shared/address.js";
import { unpack } from "../shared/blocks.js";
import { h } from "../shared/dom.js";
import { start } from "../shared/frame.js";
import { section, verdictBox } from "../shared/parts.js";
import { passOrFail, say, t } from "../shared/words.js";
import { runsHeader } from "../runs/pieces.js";

const { good, name, reasons, notes, cause, parts } = await unpack("index");

function body() {
  const lastWords = cause && [h("h3", t("What the run said last", "运行最后的输出")), h("pre.cause", cause)];
  const boxes = parts.map(([title, file, lines]) =>
    section(h("a", { href: hrefIn(file) }, say(title)), file, lines.length > 0 && h("pre", lines.join("\n"))),
  );
  return [
    verdictBox(
      "reasons",
      good,
      passOrFail(good),
      name,
      reasons,
      lastWords,
      notes.map((words) => h("p.soft", say(words))),
    ),
    boxes,
  ];
}

start(() => runsHeader(["Night", "本夜"], { searchable: false }), body);
