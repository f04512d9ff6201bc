// What both halves of the page use. Text goes in through `append` and `textContent` alone, so it is never markup.

export function find<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function make<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  ...parts: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  element.append(...parts);
  return element;
}

export function show(status: HTMLElement, news: unknown): void {
  status.textContent = news instanceof Error ? `${news.name}: ${news.message}` : String(news);
  status.classList.toggle("failed", news instanceof Error);
}
