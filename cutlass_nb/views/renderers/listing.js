// Draws a listing (see listing.py and profiles.py). Its text only ever becomes textContent, never HTML.

function add(parent, className, text = "", tag = "div") {
  return Object.assign(parent.appendChild(document.createElement(tag)), { className, textContent: text });
}

export class ListingView {
  // With no `open`, rows cannot be chosen.
  constructor(parent, listing, open) {
    Object.assign(this, { open, root: add(parent, "cn-listing"), choices: new Map() });
    for (const [theme, inks] of Object.entries(listing.themes))
      for (const [name, colour] of Object.entries(inks)) this.root.style.setProperty(`--cn-${theme}-${name}`, colour);
    add(this.root, "cn-listing-title", listing.title);
    add(this.root, "", listing.summary);
    this.table = add(this.root, "cn-lines");
    this.table.dataset.lmSuppressShortcuts = "true"; // keeps JupyterLab off the arrow keys
    const head = add(this.table, "cn-line cn-head");
    for (const heading of ["", "", ...listing.headings]) add(head, "", heading);

    let hidden = [];
    for (const row of [...listing.rows, null]) {
      if (row?.folded) hidden.push(row);
      else if (hidden.length) this.addFold(hidden.splice(0));
      if (row && !row.folded) this.addRow(this.table, row);
    }

    const legend = add(this.root, "cn-key");
    for (const [ink, meaning] of Object.entries(listing.legend)) {
      add(legend, `cn-${ink}`, "", "i");
      add(legend, "", meaning, "span");
    }
    const hint = this.choices.size ? " Click a line that has a bar, or use ↑ and ↓, to see its requests." : "";
    add(legend, "", `Where there is an excess, the ideal is in brackets.${hint}`, "span");
  }

  addFold(rows) {
    const fold = add(this.table, "cn-fold", "", "details");
    add(fold, "", `${rows.length} line${rows.length > 1 ? "s" : ""}`, "summary");
    fold.addEventListener("toggle", () => rows.forEach((row) => this.addRow(fold, row)), { once: true });
  }

  addRow(parent, row) {
    const line = add(parent, row.findings.length ? "cn-line cn-found" : "cn-line");
    if (row.heat) line.style.setProperty("--cn-heat", `${8 + 14 * row.heat}%`);
    add(line, "", row.number);
    const source = add(line, "cn-source");
    source.style.setProperty("--cn-hang", `${Math.min(16, 4 + (row.tokens[0]?.[0].search(/\S|$/) ?? 0))}ch`);
    for (const [text, ink] of row.tokens) add(source, `cn-ink-${ink}`, text, "span");
    for (const count of row.counts) add(line, "", count);
    for (const [label, ideal, excess] of row.bars) {
      const bar = add(line, "cn-bar");
      for (const [ink, share] of Object.entries({ ideal, excess }))
        if (share) add(bar, `cn-${ink}`, "", "i").style.width = `${100 * share}%`;
      add(bar, "", label, "span");
    }
    for (const finding of row.findings) add(parent, "cn-finding", finding);
    if (!this.open || !row.opens.length) return;

    this.choices.set(line, row.opens);
    Object.assign(line, { tabIndex: 0, role: "button" });
    // Choosing a line again moves on to its next kind of access.
    const choose = () => this.open(row.opens[(row.opens.indexOf(this.access) + 1) % row.opens.length]);
    line.onclick = choose;
    line.onkeydown = (event) => {
      const step = { ArrowUp: -1, ArrowDown: 1, Enter: 0, " ": 0 }[event.key], lines = [...this.choices.keys()];
      if (step === undefined || event.shiftKey || event.ctrlKey || event.metaKey) return;
      const next = lines[lines.indexOf(line) + step];
      next?.focus();
      if (!step) choose();
      else if (next) this.open(this.choices.get(next)[0]);
      event.preventDefault();
      event.stopPropagation();
    };
  }

  select(access) {
    this.access = access;
    for (const [line, opens] of this.choices) line.ariaPressed = String(opens.includes(access));
  }
}

export default {
  render({ model, el }) {
    const view = new ListingView(el, model.get("listing"), (access) => {
      model.set("access", access);
      model.save_changes();
    });
    const select = () => view.select(model.get("access"));
    model.on("change:access", select);
    select();
    return () => model.off("change:access", select);
  },
};
