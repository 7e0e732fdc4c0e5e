// The front page of a published night.

function nightlyView({ good, name, reasons, notes, parts }) {
  const word = good ? t("PASS", "通过") : t("FAIL", "未通过");
  const boxes = parts.map(([title, file, lines]) =>
    section(h("a", { href: file }, say(title)), file, lines.length > 0 && h("pre", lines.join("\n"))),
  );
  const asides = notes.map((words) => h("p.soft", say(words)));
  return [verdictBox(good, word, name, reasons, asides), boxes];
}

unpack("index").then((night) =>
  start(
    () => plainHeader(t("Nightly", "每夜运行")),
    () => nightlyView(night),
  ),
);
