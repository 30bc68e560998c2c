// A JupyterLab extension, which the wheel installs. It is written by hand in the form that JupyterLab loads (a module
// federation container), so the project needs no JavaScript build. Each plugin works with no kernel.

(() => {
  let shared; // the modules that JupyterLab and its extensions share, by name and version
  const load = async (name) => (await Object.values(shared[name])[0].get())();

  // A saved widget output names a model that ended with its kernel, and ipywidgets then shows only an error. This
  // shows the PNG that is saved in the same output instead, whenever the output holds no live widget.
  async function showSavedPictures() {
    const { prototype } = (await load("@jupyter-widgets/jupyterlab-manager")).WidgetRenderer, { renderModel } = prototype;
    prototype.renderModel = function (model) {
      const { node } = this, png = model.data["image/png"];
      this.pictureObserver?.disconnect();
      if (png) {
        const picture = Object.assign(new Image(), { src: `data:image/png;base64,${png}`, alt: model.data["text/plain"] ?? "" });
        picture.title = "A saved picture. Run the cell to make it live.";
        picture.style.cssText = `max-width: 100%; width: ${Number(model.metadata["image/png"]?.width)}px`;
        this.pictureObserver = new MutationObserver(() => {
          if (!node.childElementCount) node.replaceChildren(picture);
          else if (node.childElementCount > 1) picture.remove();
          this.show(); // ipywidgets hides the output of a widget that is closed
        });
        this.pictureObserver.observe(node, { childList: true });
      }
      return renderModel.call(this, model);
    };
  }

  // Gives a cell that starts with %%cuda line numbers, which errors and profiles cite, and C++ colouring.
  async function colourCudaCells(app, editorExtensions, languages) {
    const [{ Compartment, EditorState, Prec }, { lineNumbers }] = await Promise.all(["@codemirror/state", "@codemirror/view"].map(load));
    const cuda = [lineNumbers(), Prec.highest((await languages.getLanguage("text/x-c++src")).support)], plain = [];
    const compartment = new Compartment(), choose = (text) => (/^\s*%%cuda(\s|$)/.test(text) ? cuda : plain);
    const followEdits = EditorState.transactionExtender.of(({ newDoc, startState }) => {
      const wanted = choose(newDoc.sliceString(0, 100));
      return wanted === compartment.get(startState) ? null : { effects: compartment.reconfigure(wanted) };
    });
    editorExtensions.addExtension({
      name: "cutlass-nb:cuda",
      factory: ({ model: { sharedModel } }) => sharedModel.cell_type !== "code" ? null : {
        instance: () => [compartment.of(choose(sharedModel.getSource())), followEdits],
        reconfigure: () => null,
      },
    });
  }

  // An exercise's hint and solution are <details> in one Markdown cell. A double click on the cell would show its
  // source, solution and all, so there it only opens what was clicked. JupyterLab's themes have no colours for diffs.
  function tendExercises() {
    const folded = ({ target }) => {
      const details = target.closest?.(".jp-MarkdownCell details");
      return /^(Hint|Solution)/.test(details?.querySelector("summary")?.textContent.trim()) && details;
    };
    const listen = (type, handle) => document.addEventListener(type, (event) => folded(event) && handle(event), true);
    listen("dblclick", (event) => event.stopPropagation());
    listen("click", (event) => event.detail > 1 && event.target.closest("summary") && event.preventDefault());
    listen("toggle", (event) => {
      for (const code of event.target.querySelectorAll("code.language-diff")) {
        code.replaceChildren(...code.textContent.split(/(?<=\n)/).map((textContent) => {
          const line = Object.assign(document.createElement("span"), { textContent });
          const tint = { "+": "#2ea04340", "-": "#f8514940" }[textContent[0]];
          return Object.assign(line, { style: `display: block; background: ${tint ?? "none"}` });
        }));
      }
    });
  }

  async function plugins() {
    const { IEditorExtensionRegistry, IEditorLanguageRegistry } = await load("@jupyterlab/codemirror");
    return [
      { id: "cutlass-nb:saved-pictures", activate: showSavedPictures },
      { id: "cutlass-nb:cuda-cells", activate: colourCudaCells, requires: [IEditorExtensionRegistry, IEditorLanguageRegistry] },
      { id: "cutlass-nb:exercises", activate: tendExercises },
    ].map((plugin) => ({ ...plugin, autoStart: true }));
  }

  (window._JUPYTERLAB ??= {})["cutlass-nb"] = {
    init(scope) { shared = scope; },
    get: () => plugins().then((list) => () => ({ __esModule: true, default: list })),
  };
})();
