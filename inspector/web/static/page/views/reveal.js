// On a narrow screen the result lies below the controls, where nobody would see it come.
import { afterDrawing } from "../drawing.js";

let isWanted = false;

export function revealResult() {
  isWanted = true;
}

/** A view calls it whenever it draws what the user is waiting for. @param {{ isFinal: boolean }} result */
export function resultIsDrawn({ isFinal }) {
  if (!isWanted) return;
  isWanted = !isFinal;
  afterDrawing(() => {
    const first = document.querySelector(".ti-result :is(.ti-problem, .ti-progress, .ti-verdict)");
    first?.scrollIntoView({ block: "nearest" });
  });
}

// Whoever has gone on to something else must not be pulled back.
for (const type of ["wheel", "touchmove", "input"]) document.addEventListener(type, () => (isWanted = false), { capture: true, passive: true });
