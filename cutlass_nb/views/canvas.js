// Draws a scene (see scene.py and wire.py) on canvases. Hover, zoom and pan happen here, with no round trip.
// Text from a scene only ever becomes textContent or canvas text, never HTML.

const HINT = "Hover over a cell, or click and use the arrow keys. Zoom with Ctrl + wheel, or + and −; drag to pan; 0 resets.";
const LABEL_SIZES = [6.5, 13];
const ARRAYS = { Uint8: Uint8Array, Int16: Int16Array, Int32: Int32Array, Float64: Float64Array };

function element(parent, className, text = "", tag = "div") {
  const node = parent.appendChild(document.createElement(tag));
  node.className = className;
  node.textContent = text;
  return node;
}

// A function of (row, column) that broadcasts as NumPy does. The bytes are binary from a kernel, base64 from a file.
function reader({ type, shape: [rows, columns], data }) {
  const bytes = typeof data === "string"
    ? Uint8Array.from(atob(data), (character) => character.charCodeAt(0)).buffer
    : data.buffer.slice(data.byteOffset, data.byteOffset + data.byteLength);
  const values = new ARRAYS[type](bytes), down = rows > 1 ? columns : 0, across = columns > 1 ? 1 : 0;
  return Object.assign((row, column) => values[row * down + column * across], { values, whole: Boolean(down && across) });
}

const rgb = (hex) => [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const tick = (axis, index) => axis.names[index] ?? String(axis.start + index * axis.step);

function isDark() {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  if (jpThemeLight) return jpThemeLight === "false";
  if (vscodeThemeKind) return !vscodeThemeKind.includes("light");
  return matchMedia("(prefers-color-scheme: dark)").matches;
}

// One grid: its cells on a canvas, and the hover outlines on another above it.
class GridView {
  constructor(parent, grid, scene, previous, point) {
    Object.assign(this, { grid, scene, point });
    [this.rows, this.columns] = grid.shape;
    for (const name of ["colour", "empty", "faded", "marked"]) this[name] = reader(grid[name]);
    this.fields = new Map(Object.entries(grid.fields).map(([name, array]) => [name, reader(array)]));
    this.camera = String(previous?.grid.shape) === String(grid.shape) ? previous.camera : { zoom: 1, x: 0, y: 0 };
    this.lit = [];

    const [left, top] = scene.margin, width = left + this.columns * grid.cell[0];
    const box = element(parent, "cn-grid");
    box.style.flex = `0 1 ${width}px`;
    this.caption = element(box, "cn-caption", grid.title);
    this.stage = element(box, "cn-stage");
    this.stage.style.height = `${top + this.rows * grid.cell[1] + 1}px`;
    Object.assign(this.stage, { tabIndex: 0, role: "img", ariaLabel: grid.title });
    this.stage.dataset.lmSuppressShortcuts = "true"; // keeps JupyterLab off the arrow keys
    [this.base, this.overlay] = [0, 1].map(() => element(this.stage, "", "", "canvas").getContext("2d"));
    this.listen();
  }

  text(template, row, column) {
    const ticks = { y: tick(this.grid.y, row), x: tick(this.grid.x, column) };
    return template.replace(/\{(\w+)\}/g, (_, name) => this.fields.get(name)?.(row, column) ?? ticks[name]);
  }

  // Geometry. The camera's x and y are the column and row at the top left.

  measure() {
    const [left, top] = this.scene.margin, { camera } = this;
    const width = this.stage.clientWidth - left, height = this.stage.clientHeight - top - 1;
    camera.zoom = clamp(camera.zoom, 1, Math.max(1, 64 * this.columns / width, 64 * this.rows / height));
    camera.x = clamp(camera.x, 0, this.columns * (1 - 1 / camera.zoom));
    camera.y = clamp(camera.y, 0, this.rows * (1 - 1 / camera.zoom));
    const across = width / this.columns * camera.zoom, down = height / this.rows * camera.zoom;
    this.box = { left, top, width, height, across, down };
    this.firstRow = Math.floor(camera.y);
    this.firstColumn = Math.floor(camera.x);
    this.endRow = Math.min(this.rows, Math.ceil(camera.y + height / down));
    this.endColumn = Math.min(this.columns, Math.ceil(camera.x + width / across));
  }

  x(column) { return this.box.left + (column - this.camera.x) * this.box.across; }
  y(row) { return this.box.top + (row - this.camera.y) * this.box.down; }

  positionOf({ clientX, clientY }) {
    const corner = this.stage.getBoundingClientRect(), { left, top, across, down } = this.box;
    return [this.camera.y + (clientY - corner.top - top) / down, this.camera.x + (clientX - corner.left - left) / across];
  }

  forEachVisible(visit) {
    for (let row = this.firstRow; row < this.endRow; row++)
      for (let column = this.firstColumn; column < this.endColumn; column++) visit(row, column);
  }

  // Drawing.

  paint(theme) {
    const { table } = this.scene.palette, background = rgb(theme.background);
    const faded = table.map((colour) => colour.map((value, i) => value + this.scene.fade * (background[i] - value)));
    const fills = [...table, ...faded, rgb(theme.empty)];
    const words = new Uint32Array(Uint8Array.from(fills.flatMap((colour) => [...colour, 255])).buffer);
    const fillOf = (row, column) =>
      this.empty(row, column) ? fills.length - 1 : this.colour(row, column) + this.faded(row, column) * table.length;

    const image = new ImageData(this.columns, this.rows), pixels = new Uint32Array(image.data.buffer);
    for (let row = 0, i = 0; row < this.rows; row++)
      for (let column = 0; column < this.columns; column++) pixels[i++] = words[fillOf(row, column)];
    this.picture = new OffscreenCanvas(this.columns, this.rows);
    this.picture.getContext("2d").putImageData(image, 0, 0);

    const inks = fills.map(([r, g, b]) => (0.299 * r + 0.587 * g + 0.114 * b > 135 ? "#121212" : "#ffffff"));
    Object.assign(this, { theme, inkOf: (row, column) => inks[fillOf(row, column)] });
    this.draw();
  }

  draw() {
    this.measure();
    if (this.box.width <= 0) return;
    for (const context of [this.base, this.overlay]) {
      context.canvas.width = this.stage.clientWidth * devicePixelRatio;
      context.canvas.height = this.stage.clientHeight * devicePixelRatio;
      context.scale(devicePixelRatio, devicePixelRatio);
    }
    this.drawAxes();
    const { base, box: { left, top, width, height, across, down } } = this;
    for (const context of [base, this.overlay]) {
      context.beginPath();
      context.rect(left - 1, top - 1, width + 2, height + 2);
      context.clip();
    }
    base.imageSmoothingEnabled = false;
    base.drawImage(this.picture, this.x(0), this.y(0), this.columns * across, this.rows * down);
    this.drawRules(1, 1, this.theme.background, 0.6);
    this.drawRules(this.grid.x.rule, this.grid.y.rule, this.theme.ink, 0.75);
    this.drawMarks();
    this.drawLabels();
    this.drawLit();
  }

  drawAxes() {
    const { base, grid, box: { left, top, width, height, across, down } } = this;
    const every = (room, cell) => 2 ** Math.max(0, Math.ceil(Math.log2(room / cell)));
    Object.assign(base, { fillStyle: this.theme.muted, font: "italic 11px system-ui, sans-serif", textBaseline: "top" });
    base.fillText(grid.x.name, left, 3);
    base.save();
    base.rotate(-Math.PI / 2);
    base.textAlign = "right";
    base.fillText(grid.y.name, -top, 0);
    base.restore();

    Object.assign(base, { font: "10px system-ui, sans-serif", textAlign: "center", textBaseline: "bottom" });
    const columnStep = every(7 * tick(grid.x, this.columns - 1).length + 6, across), rowStep = every(13, down);
    for (let column = 0; column < this.endColumn; column += columnStep) {
      const x = this.x(column + 0.5);
      if (x >= left && x <= left + width) base.fillText(tick(grid.x, column), x, top - 3);
    }
    Object.assign(base, { textAlign: "right", textBaseline: "middle" });
    for (let row = 0; row < this.endRow; row += rowStep) {
      const y = this.y(row + 0.5);
      if (y >= top && y <= top + height) base.fillText(tick(grid.y, row), left - 4, y);
    }
  }

  drawRules(everyColumn, everyRow, colour, alpha) {
    const { base, box: { left, top, width, height, across, down } } = this;
    Object.assign(base, { fillStyle: colour, globalAlpha: alpha });
    if (everyColumn * across >= 5)
      for (let column = everyColumn; column < this.endColumn; column += everyColumn) base.fillRect(this.x(column) - 0.5, top, 1, height);
    if (everyRow * down >= 5)
      for (let row = everyRow; row < this.endRow; row += everyRow) base.fillRect(left, this.y(row) - 0.5, width, 1);
    base.globalAlpha = 1;
  }

  drawMarks() {
    if (!this.marked.values.includes(1)) return;
    const { base, box: { across, down } } = this;
    const marked = (row, column) => row >= 0 && column >= 0 && row < this.rows && column < this.columns && this.marked(row, column);
    base.fillStyle = this.theme.ink;
    this.forEachVisible((row, column) => {
      if (!marked(row, column)) return;
      for (const side of [0, 1]) {
        if (!marked(row + 2 * side - 1, column)) base.fillRect(this.x(column) - 1, this.y(row + side) - 1, across + 2, 2);
        if (!marked(row, column + 2 * side - 1)) base.fillRect(this.x(column + side) - 1, this.y(row) - 1, 2, down + 2);
      }
    });
  }

  drawLabels() {
    const { base, grid, box: { across, down } } = this, labels = [];
    if (!grid.label || Math.min(across, down) < LABEL_SIZES[0] + 2) return;
    this.forEachVisible((row, column) => {
      if (!this.empty(row, column)) labels.push([row, column, this.text(grid.label, row, column).split("\n")]);
    });
    const longest = labels.reduce((most, [, , lines]) => Math.max(most, ...lines.map((line) => line.length)), 1);
    const size = Math.min(LABEL_SIZES[1], (across * 0.86) / (0.602 * longest), (down - 2) / grid.label.split("\n").length);
    if (size < LABEL_SIZES[0]) return;
    Object.assign(base, { font: `${size}px ui-monospace, monospace`, textAlign: "center", textBaseline: "middle" });
    for (const [row, column, lines] of labels) {
      Object.assign(base, { fillStyle: this.inkOf(row, column), globalAlpha: this.faded(row, column) ? 0.45 : 1 });
      lines.forEach((line, i) => base.fillText(line, this.x(column + 0.5), this.y(row + 0.5) + (i - (lines.length - 1) / 2) * size + 0.5));
    }
    base.globalAlpha = 1;
  }

  // A cell too small to see gets a larger ring.
  drawLit() {
    const { overlay, box: { across, down } } = this, width = Math.max(across, 6), height = Math.max(down, 6);
    overlay.clearRect(0, 0, this.stage.clientWidth, this.stage.clientHeight);
    overlay.beginPath();
    for (const [row, column] of this.lit) overlay.rect(this.x(column + 0.5) - width / 2, this.y(row + 0.5) - height / 2, width, height);
    for (const [strokeStyle, lineWidth] of [["#ffffff", 4], ["#d4145a", 2]]) Object.assign(overlay, { strokeStyle, lineWidth }).stroke();
  }

  // Lights the cells whose field `name` holds `value`, and `cell` too.
  light(name, value, cell) {
    const field = this.fields.get(name), found = cell ? [cell] : [];
    if (field?.whole) {
      for (let i = field.values.indexOf(value); i >= 0 && found.length < 4096; i = field.values.indexOf(value, i + 1))
        found.push([Math.floor(i / this.columns), i % this.columns]);
    } else if (field) {
      this.forEachVisible((row, column) => field(row, column) === value && found.length < 4096 && found.push([row, column]));
    }
    this.lit = found.filter((each) => each === cell || !this.empty(...each));
    this.drawLit();
  }

  // Input.

  zoom(factor, [row, column]) {
    const { camera } = this, { zoom, x, y } = camera;
    camera.zoom *= factor;
    this.measure();
    camera.x = column - (column - x) * zoom / camera.zoom;
    camera.y = row - (row - y) * zoom / camera.zoom;
    this.draw();
  }

  moveCursor(down, across) {
    const [row, column] = this.cursor ?? [this.firstRow - down, this.firstColumn - across], { camera } = this;
    this.cursor = [clamp(row + down, 0, this.rows - 1), clamp(column + across, 0, this.columns - 1)];
    camera.y = clamp(camera.y, this.cursor[0] + 1 - this.rows / camera.zoom, this.cursor[0]);
    camera.x = clamp(camera.x, this.cursor[1] + 1 - this.columns / camera.zoom, this.cursor[1]);
    if (camera.zoom > 1) this.draw();
    this.point(this, this.cursor);
  }

  listen() {
    const { stage } = this, centre = () => this.cursor?.map((index) => index + 0.5) ?? [this.camera.y, this.camera.x];
    const keys = {
      ArrowUp: () => this.moveCursor(-1, 0), ArrowDown: () => this.moveCursor(1, 0),
      ArrowLeft: () => this.moveCursor(0, -1), ArrowRight: () => this.moveCursor(0, 1),
      "+": () => this.zoom(2, centre()), "=": () => this.zoom(2, centre()), "-": () => this.zoom(0.5, centre()),
      0: () => this.zoom(0, [0, 0]), Escape: () => stage.blur(),
    };
    stage.onkeydown = (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
      keys[event.key]();
      event.preventDefault();
      event.stopPropagation();
    };
    stage.onwheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // the plain wheel scrolls the page
      event.preventDefault();
      this.zoom(Math.exp(-clamp(event.deltaY, -50, 50) / 100), this.positionOf(event));
    };
    stage.ondblclick = keys[0];
    stage.onpointerdown = (event) => stage.setPointerCapture(event.pointerId);
    stage.onpointerleave = () => this.point(this, null);
    stage.onpointermove = (event) => {
      if (event.buttons && this.camera.zoom > 1) {
        this.camera.x -= event.movementX / this.box.across;
        this.camera.y -= event.movementY / this.box.down;
        this.draw();
      }
      const [row, column] = this.positionOf(event).map(Math.floor);
      const inside = row >= this.firstRow && row < this.endRow && column >= this.firstColumn && column < this.endColumn;
      this.cursor = inside ? [row, column] : null;
      this.point(this, this.cursor);
    };
  }
}

export class SceneView {
  constructor(parent) {
    this.root = element(parent, "cn-scene");
    this.message = Object.assign(element(this.root, "cn-message"), { role: "alert" });
    this.body = element(this.root, "");
    this.readout = Object.assign(element(this.root, "cn-readout"), { ariaLive: "polite" });
    this.grids = [];

    this.repaint = () => this.paint();
    this.scheme = matchMedia("(prefers-color-scheme: dark)");
    this.scheme.addEventListener("change", this.repaint);
    this.observers = [new ResizeObserver(() => this.resize()), new MutationObserver(this.repaint)];
    this.observers[0].observe(this.root);
    this.observers[1].observe(document.body, { attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"] });
  }

  show(scene) {
    const previous = this.grids;
    this.scene = scene;
    this.body.replaceChildren();
    element(this.body, "cn-title", scene.title);
    this.grids = [];
    this.rows = scene.rows.map((grids) => {
      const row = element(this.body, "cn-row"), point = (view, cell) => this.point(view, cell);
      for (const grid of grids) this.grids.push(new GridView(row, grid, scene, previous[this.grids.length], point));
      return this.grids.slice(-grids.length);
    });
    this.showLegend(scene.palette);
    element(this.body, "cn-notes", scene.notes.join("\n"));
    this.alignCaptions();
    this.paint();
    this.point(null, null);
  }

  showLegend({ table, caption, keys, categorical }) {
    const legend = element(this.body, "cn-legend"), word = (text) => element(legend, "", text, "span");
    const colours = table.map((colour) => `rgb(${colour})`);
    word(`Colour: ${caption}`);
    if (categorical) {
      colours.forEach((colour, i) => {
        element(legend, "cn-swatch").style.background = colour;
        word(keys[i]);
      });
    } else {
      word(keys[0]);
      element(legend, "cn-swatch cn-ramp").style.background = `linear-gradient(to right, ${colours[0]}, ${colours})`;
      word(keys[1]);
    }
  }

  // The grids of a row start level, however their captions wrap.
  alignCaptions() {
    for (const row of this.rows) {
      for (const { caption } of row) caption.style.minHeight = "";
      const tallest = Math.max(...row.map(({ caption }) => caption.offsetHeight));
      for (const { caption } of row) caption.style.minHeight = `${tallest}px`;
    }
  }

  resize() {
    if (this.root.clientWidth === this.width) return;
    this.width = this.root.clientWidth;
    requestAnimationFrame(() => {
      this.alignCaptions();
      for (const grid of this.grids) grid.draw();
    });
  }

  paint() {
    const theme = this.scene.themes[isDark() ? "dark" : "light"];
    for (const [name, colour] of Object.entries(theme)) this.root.style.setProperty(`--cn-${name}`, colour);
    for (const grid of this.grids) grid.paint(theme);
  }

  point(source, cell) {
    const filled = cell && !source.empty(...cell), link = filled ? source.grid.link : "";
    const value = link && source.fields.get(link)(...cell);
    for (const grid of this.grids) grid.light(link, value, grid === source ? cell : null);
    this.readout.classList.toggle("cn-hint", !cell);
    const teller = filled && [source, ...this.grids].find(({ grid, lit }) => grid.tooltip && lit.length);
    this.readout.textContent = !cell ? HINT : teller ? teller.text(teller.grid.tooltip, ...teller.lit[0]) : "Nothing is here.";
  }

  dispose() {
    this.scheme.removeEventListener("change", this.repaint);
    for (const observer of this.observers) observer.disconnect();
  }
}

export default {
  render({ model, el }) {
    const view = new SceneView(el);
    const handlers = {
      "change:scene": () => view.show(model.get("scene")),
      "change:message": () => { view.message.textContent = model.get("message"); },
    };
    for (const [event, handler] of Object.entries(handlers)) {
      model.on(event, handler);
      handler();
    }
    return () => {
      for (const [event, handler] of Object.entries(handlers)) model.off(event, handler);
      view.dispose();
    };
  },
};
