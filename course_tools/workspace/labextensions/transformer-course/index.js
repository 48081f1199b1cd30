// A prebuilt JupyterLab extension. It imports nothing, so it needs no bundler.
(() => {
  const MISSING_MODEL_ERROR = "Error displaying widget: model not found";
  const PLACEHOLDER_SUFFIX = "(interactive: run this cell)"; // See show_widget in labs.py.

  // A lesson, its exercises and its solutions have the same file name. Setting a tab's label
  // would rename the file, so CSS adds a prefix, selected by the path in the tab's tooltip.
  function prefixTabTitles() {
    const style = document.createElement("style");
    for (const prefix of ["Exercises", "Solutions"]) {
      const tab = `.lm-TabBar-tab[title*="${prefix.toLowerCase()}/"]`;
      style.append(`${tab} .lm-TabBar-tabLabel::before { content: "${prefix}: " }`);
    }
    document.head.append(style);
  }

  // ipywidgets' text boxes stop the propagation of keydown, so JupyterLab never sees Ctrl+S.
  function forwardSaveShortcut(app) {
    const onKeyDown = (event) => {
      const isSave = (event.ctrlKey || event.metaKey) && event.key?.toLowerCase() === "s";
      if (isSave && event.target.matches(".jupyter-widgets :is(input, textarea)")) {
        app.commands.processKeydownEvent(event);
      }
    };
    document.addEventListener("keydown", onKeyDown, { capture: true });
  }

  // Returns the text/plain data of the notebook output that `node` renders, if there is one.
  function getPlainText(app, node) {
    const containsNode = (widget) => widget.node.contains(node);
    const notebook = [...app.shell.widgets("main")].find(containsNode)?.content;
    const outputArea = notebook?.widgets?.find(containsNode)?.outputArea;
    const outputIndex = outputArea?.widgets.findIndex(containsNode);
    return outputArea?.model.get(outputIndex)?.data["text/plain"];
  }

  // A saved widget output refers to a model that is lost when its kernel stops.
  function replaceMissingModelErrors(app) {
    const onMutation = () => {
      for (const node of document.querySelectorAll(".jp-OutputArea-output.jupyter-widgets")) {
        const text = node.textContent === MISSING_MODEL_ERROR && getPlainText(app, node);
        if (text && text.includes(PLACEHOLDER_SUFFIX)) {
          node.classList.replace("jupyter-widgets", "jp-RenderedText");
          node.replaceChildren(Object.assign(document.createElement("pre"), { textContent: text }));
        }
      }
    };
    new MutationObserver(onMutation).observe(document.body, { childList: true, subtree: true });
  }

  const plugin = {
    id: "transformer-course:plugin",
    autoStart: true,
    activate(app) {
      prefixTabTitles();
      forwardSaveShortcut(app);
      replaceMissingModelErrors(app);
    },
  };

  // The Module Federation container interface, through which JupyterLab loads an extension.
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB["transformer-course"] = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
