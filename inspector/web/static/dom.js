// Builds elements without markup strings, so that a user's text can only ever be text.

export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child || child === 0));
  for (const [key, value] of Object.entries(properties)) {
    if (key in element && key !== "list") element[key] = value;
    else if (value !== undefined) element.setAttribute(key, value);
  }
  return element;
}
