// The front page of a published night.

function nightlyView({ good, name, reasons, parts }) {
  const word = good ? t("PASS", "通过") : t("FAIL", "未通过");
  const boxes = parts.map(([title, file, lines]) =>
    section(h("a", { href: file }, say(title)), file, lines.length > 0 && h("pre", lines.join("\n"))),
  );
  return [verdictBox(good, word, name, reasons), boxes];
}

unpack("index").then((night) =>
  start(
    () => plainHeader(t("Nightly", "每夜运行")),
    () => nightlyView(night),
  ),
);
