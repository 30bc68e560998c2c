// The browser's side of every picture. page.py joins this folder's scripts into one module, so they share a scope.
// Text from Python only ever becomes textContent or canvas text, never HTML.

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// Appends a new element to `parent`, and returns it.
function element(parent, className, text = "", tag = "div") {
  return Object.assign(parent.appendChild(document.createElement(tag)), { className, textContent: text });
}
