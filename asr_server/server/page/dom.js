// Small helpers. Text always goes in as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Hiding the control that has the focus would send the keyboard back to the top of the page.
export function show(target, isShown, refuge = $("name")) {
  if (!isShown && target.contains(document.activeElement)) refuge.focus({ preventScroll: true });
  target.hidden = !isShown;
}

// A live region is read out each time that it is written.
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(rest)}` : `${minutes}:${two(rest)}`;
}

export function saveFile(blob, name) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
