// The report: paints what the server drew, and links its findings, chips and buttons.
import { h } from "./dom.js";
import { paragraphs } from "./paragraphs.js";

// As `Board` writes it in data-at.
function placeOf(chip) {
  const [lane, position, column, start, end] = chip.dataset.at.split(" ").map(Number);
  return { lane, position, column, start, end };
}

export function results({ onPage, onApply }) {
  const element = h("div.ti-report.ti-ids", { id: "ti-report" });
  const text = paragraphs(element);
  let fixes = [];
  let lit = [];
  let toReveal = null;
  let isPaging = false;

  function light(chips) {
    for (const chip of lit) chip.classList.remove("ti-lit");
    for (const chip of (lit = chips)) chip.classList.add("ti-lit");
  }

  function sameCharacters(chip) {
    const own = placeOf(chip);
    const scope = chip.closest(".ti-col") ?? chip.closest(".ti-board");
    return [...scope.querySelectorAll(`[data-at*=" ${own.column} "]`)].filter((other) => {
      const { column, start, end } = placeOf(other);
      return column === own.column && ((start < own.end && own.start < end) || (start === own.start && end === own.end));
    });
  }

  function chipsOf(finding) {
    const { lane, sequence, tokens } = finding.dataset;
    const board = [...element.querySelectorAll(".ti-board")].find((each) => each.dataset.sequence === sequence);
    if (!board) return [];
    const [first, stop] = tokens.split(" ").map(Number);
    text.drawHolding(`data-at="${lane} ${first} `);
    return [...board.querySelectorAll(`[data-at^="${lane} "]`)].filter((chip) => {
      const { position } = placeOf(chip);
      return first <= position && position < stop;
    });
  }

  const findingAt = ({ lane, finding }) => element.querySelector(`[data-lane="${lane}"][data-finding="${finding}"]`);

  function reveal(finding) {
    light(chipsOf(finding));
    lit[0]?.scrollIntoView({ block: "center" });
    return lit.length > 0;
  }

  // Scrolls the lanes' own box only: the page must not move under someone who is typing.
  function bringIntoBox(finding) {
    const [chip] = finding ? chipsOf(finding) : [];
    const box = chip?.closest(".ti-tokens");
    if (!box || box.scrollHeight <= box.clientHeight) return;
    const { scrollX, scrollY } = window;
    chip.scrollIntoView({ block: "nearest" });
    window.scrollTo(scrollX, scrollY);
  }

  element.onmouseover = ({ target }) => {
    const [chip, finding] = [target.closest("[data-at]"), target.closest(".ti-finding")];
    light(chip ? sameCharacters(chip) : finding ? chipsOf(finding) : []);
  };

  element.onclick = ({ target }) => {
    const { action, page } = target.closest("[data-action]")?.dataset ?? {};
    const finding = target.closest(".ti-finding");
    if (action === "page") {
      isPaging = true;
      onPage(target.closest(".ti-board").dataset.sequence, Number(page));
    }
    if (action === "findings") element.querySelector(".ti-finding").scrollIntoView({ block: "center" });
    if (action === "apply") onApply(fixes.find((fix) => findingAt(fix) === finding));
    if (action === "locate" && !reveal(finding)) {
      toReveal = { ...finding.dataset };
      onPage(finding.dataset.sequence, Number(finding.dataset.page));
    }
  };

  const foldKey = (fold) => {
    const { lane, rule } = fold.closest(".ti-finding").dataset;
    return [lane, rule, fold.dataset.fold].join();
  };

  return {
    element,

    paint(html) {
      const open = [...element.querySelectorAll("details[open]")].map(foldKey);
      const scrolled = isPaging ? [] : [...element.querySelectorAll(".ti-tokens")].map((box) => box.scrollTop);
      text.replace(html, scrolled.some(Boolean));
      fixes = [];
      for (const fold of element.querySelectorAll("details")) fold.open = open.includes(foldKey(fold));
      element.querySelectorAll(".ti-tokens").forEach((box, index) => scrolled[index] && (box.scrollTop = scrolled[index]));
      if (toReveal && findingAt(toReveal)) reveal(findingAt(toReveal));
      else if (!isPaging && !scrolled.some(Boolean)) bringIntoBox(element.querySelector(".ti-finding[data-tokens]"));
      text.drawInSight();
      isPaging = false;
      toReveal = null;
    },

    showFixes(checked) {
      fixes = checked;
      for (const fix of fixes) findingAt(fix).querySelector(".ti-remedy").innerHTML = fix.html;
    },

    // A fix is a whole case. Applied after a later edit, it would take that edit back.
    withdrawFixes() {
      for (const apply of element.querySelectorAll("[data-action=apply]")) apply.disabled = true;
    },
  };
}
