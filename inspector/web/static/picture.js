// Turns the server's picture document into a PNG. The format is that of sharing/png.py.

const HEADER_END = 33;
// A taller canvas comes out empty, and raises no error.
const TALLEST = 32000;
const NOT_XML = /[\0-\x08\v\f\x0e-\x1f\ufffe\uffff\p{Cs}]/gu;

export async function drawPicture({ html, width, scale, chunk }) {
  const { markup, height } = await laidOut(html, width);
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}"><foreignObject width="100%" height="100%">${markup}</foreignObject></svg>`;
  // From a blob: address, the image would taint the canvas.
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svg.replace(NOT_XML, "\ufffd"))}` });
  await image.decode();
  const factor = Math.min(scale, TALLEST / height);
  const canvas = Object.assign(document.createElement("canvas"), { width: Math.round(width * factor), height: Math.round(height * factor) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  const png = await new Promise((resolve) => canvas.toBlob(resolve));
  const bytes = Uint8Array.from(atob(chunk), (character) => character.charCodeAt(0));
  return new Blob([png.slice(0, HEADER_END), bytes, png.slice(HEADER_END)], { type: "image/png" });
}

// In a frame of its own, so that neither the page's styles nor its width bear on the picture.
async function laidOut(html, width) {
  const style = `position: fixed; visibility: hidden; border: 0; width: ${width}px; max-width: none; height: 100000px`;
  const frame = Object.assign(document.createElement("iframe"), { sandbox: "allow-same-origin", style, srcdoc: html });
  await new Promise((resolve) => document.body.append(Object.assign(frame, { onload: resolve })));
  const { documentElement, body } = frame.contentDocument;
  const found = { markup: new XMLSerializer().serializeToString(documentElement), height: body.offsetHeight };
  frame.remove();
  return found;
}
