// What this server offers. It is filled in once, before anything is drawn.

export const catalogue = /** @type {Catalogue} */ ({});

/** @param {Lane} lane */
export const recipeOf = (lane) => catalogue.recipes.find(({ name, pinned }) => [name, pinned].includes(lane.recipe ?? "offsets"));

/** @param {Recipe} recipe */
export const titleOf = ({ name, trainer, version }) => (trainer ? `${trainer} ${version ?? ""}`.trim() : name);
