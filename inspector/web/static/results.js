// The report: paints what the server drew, and links its findings, chips and buttons.
import { paragraphs } from "./paragraphs.js";

// A finding that moves no further is the same one, and must not pull the view away from what is being typed.
const TYPED_TOKENS = 10;
const SETTLING_FRAMES = 5;

// As `Board` writes it in data-at.
function placeOf(chip) {
  const [lane, position, column, start, end] = chip.dataset.at.split(" ").map(Number);
  return { lane, position, column, start, end };
}

export function results({ onPage, onApply }) {
  const element = Object.assign(document.createElement("div"), { id: "ti-report", className: "ti-report ti-ids" });
  const text = paragraphs(element);
  let fixes = [];
  let lit = [];
  let toReveal = null;
  let isPaging = false;
  let drawn = {};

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
  async function bringIntoBox(finding) {
    const [chip] = finding ? chipsOf(finding) : [];
    const box = chip?.closest(".ti-tokens");
    if (!box || box.scrollHeight <= box.clientHeight) return;
    const depth = () => chip.getBoundingClientRect().bottom - box.getBoundingClientRect().top;
    if (depth() < box.clientHeight) return;
    // The paragraphs around it take their real height over the next frames.
    for (let frame = 0; frame < SETTLING_FRAMES && chip.isConnected; frame++) {
      box.scrollTop += depth() - box.clientHeight / 2;
      text.drawInSight();
      await new Promise(requestAnimationFrame);
    }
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

    // `scene` names the example and the lanes that have loaded. In another, the old scroll position means nothing.
    paint(html, scene) {
      const open = [...element.querySelectorAll("details[open]")].map(foldKey);
      const scrolled = isPaging || scene !== drawn.scene ? [] : [...element.querySelectorAll(".ti-tokens")].map((box) => box.scrollTop);
      text.replace(html, scrolled.some(Boolean));
      fixes = [];
      for (const fold of element.querySelectorAll("details")) fold.open = open.includes(foldKey(fold));
      element.querySelectorAll(".ti-tokens").forEach((box, index) => scrolled[index] && (box.scrollTop = scrolled[index]));
      const first = element.querySelector(".ti-finding[data-tokens]");
      const fault = first && `${first.dataset.lane} ${first.dataset.rule}`;
      const position = parseInt(first?.dataset.tokens);
      const isNews = scene !== drawn.scene || fault !== drawn.fault || Math.abs(position - drawn.position) > TYPED_TOKENS;
      drawn = { scene, fault, position };
      if (toReveal && findingAt(toReveal)) reveal(findingAt(toReveal));
      else if (isNews && !isPaging && !scrolled.some(Boolean)) bringIntoBox(first);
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
