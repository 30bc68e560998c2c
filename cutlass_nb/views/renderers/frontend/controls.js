// The bar of controls above a picture. Python describes each control (`_control` in controller.py) with every frame.

const PLAY_INTERVAL = 700; // milliseconds between steps
const WIDE_BOX = 100; // characters in a line of a wide text box

// Each kind of control adds its inputs to `box`, calls `set(value)` when the reader changes it, and returns a function
// that shows a new description.
const CONTROLS = {
  text(box, { name, wide }, set) {
    const input = Object.assign(element(box, "", "", wide ? "textarea" : "input"), { ariaLabel: name, spellcheck: false });
    box.classList.toggle("cn-wide", wide);
    input.oninput = () => set(input.value);
    return ({ value, hint }) => {
      if (input.value !== value) input.value = value;
      input.placeholder = hint;
      if (wide) input.rows = clamp(sum(value.split("\n").map(({ length }) => Math.ceil(length / WIDE_BOX) || 1)), 1, 4);
      else if (input !== document.activeElement) input.size = clamp(Math.max(hint.length, value.length), 8, 48);
    };
  },

  checkbox(box, { name }, set) {
    const input = Object.assign(element(box, "", "", "input"), { type: "checkbox", ariaLabel: name });
    input.onchange = () => set(input.checked);
    return ({ value }) => { input.checked = value; };
  },

  menu(box, { name }, set) {
    const input = Object.assign(element(box, "", "", "select"), { ariaLabel: name });
    input.onchange = () => set(input.value);
    return ({ value, options }) => {
      if (String([...input.options].map((option) => option.value)) !== String(options))
        input.replaceChildren(...options.map((option) => new Option(option, option)));
      input.value = value;
    };
  },

  // The slider's position is an index into the options. A number typed beside it goes to the nearest option.
  slider(box, { name, playable }, set) {
    const slider = Object.assign(element(box, "", "", "input"), { type: "range", ariaLabel: name });
    const number = Object.assign(element(box, "cn-number", "", "input"), { inputMode: "numeric", ariaLabel: `${name} as a number` });
    let options, timer;
    const at = (index) => options.list?.[index] ?? options.start + index * options.step;
    const nearest = (value) => options.list
      ? options.list.reduce((best, option, i) => (Math.abs(option - value) < Math.abs(at(best) - value) ? i : best), 0)
      : Math.round((value - options.start) / options.step);
    const move = (index) => {
      slider.value = index; // which the browser clamps
      return slider.ariaValueText = number.value = number.defaultValue = at(slider.valueAsNumber);
    };
    slider.oninput = () => set(move(slider.value));
    number.onfocus = () => number.select();
    number.onchange = () => {
      const typed = Number(number.value.replace(/[,_]/g, "").trim() || NaN);
      set(move(Number.isFinite(typed) ? nearest(typed) : slider.value));
    };
    if (playable) {
      const button = element(box, "cn-play", "Play", "button"), atEnd = () => slider.value === slider.max;
      const stop = () => { timer = clearInterval(timer); button.textContent = "Play"; };
      const advance = () => {
        set(move(atEnd() ? 0 : slider.valueAsNumber + 1));
        if (atEnd()) stop();
      };
      button.onclick = () => {
        if (timer) return stop();
        button.textContent = "Pause";
        timer = setInterval(() => (box.isConnected && !atEnd() ? advance() : stop()), PLAY_INTERVAL);
        advance();
      };
    }
    return (control) => {
      ({ options } = control);
      slider.max = options.length - 1;
      number.style.width = `${2 + Math.max(String(at(0)).length, String(at(options.length - 1)).length)}ch`;
      if (number.value === number.defaultValue) move(nearest(control.value)); // unless a number is being typed
    };
  },
};

class ControlBar {
  // `request` takes { set: { name: value } } or { press: caption }.
  constructor(parent, request) {
    Object.assign(this, { request, root: element(parent, "cn-controls"), controls: new Map() });
    this.buttons = element(this.root, "cn-buttons");
  }

  // The controls named in `unsent` keep their values, which are newer than Python's.
  show({ controls, buttons }, unsent) {
    for (const control of controls) {
      const { name, kind } = control;
      if (this.controls.get(name)?.kind !== kind) this.add(control);
      const { box, update } = this.controls.get(name);
      box.hidden = !kind;
      if (!(name in unsent)) update?.(control);
    }
    for (const caption of buttons.slice(this.buttons.children.length))
      element(this.buttons, "", caption, "button").onclick = () => this.request({ press: caption });
  }

  add(control) {
    const { name, kind } = control, box = element(this.root, "cn-control"), label = name.replaceAll("_", " ");
    element(box, "", label, "label").onclick = () => box.children[1].click();
    const update = CONTROLS[kind]?.(box, { ...control, name: label }, (value) => this.request({ set: { [name]: value } }));
    if (this.controls.has(name)) this.controls.get(name).box.replaceWith(box);
    else this.buttons.before(box);
    this.controls.set(name, { kind, box, update });
  }
}
