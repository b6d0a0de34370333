// What the page uses of the scripts that have no types of their own.

declare module "*/escapes.js" {
  export function escaped(text: string): string;
  export function unescaped(text: string): string;
}

declare module "*/focus.js" {
  export function keepFocus(root: Element): void;
}

declare module "*/picture.js" {
  export function drawPicture(picture: Answer): Promise<Blob>;
}

declare module "*/plot.js" {
  export function loadPlotly(): Promise<{ purge(chart: Element): void }>;
  export function plot(element: Element, figure: unknown): Promise<void>;
}

declare module "*/charts.js" {
  export function drawCharts(root: Element, plotly: unknown): void;
}

declare module "*/results.js" {
  export function results(handlers: { onPage(sequence: string, page: number): void; onApply(fix: Answer): void }): {
    element: HTMLElement;
    paint(html: string, scene: string): void;
    showFixes(fixes: Answer[]): void;
    withdrawFixes(): void;
  };
}
