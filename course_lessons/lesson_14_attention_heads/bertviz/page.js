// Runs after BertViz renders: scales its SVG to the iframe and adds keyboard access.
const neuronData = window.bertviz_params;  // Only the neuron view sets this.
const NEURON_WIDTH = 1010;
const selectAll = selector => document.querySelectorAll(selector);
const fireEvent = (element, type) => element.dispatchEvent(new MouseEvent(type, {bubbles: true}));

function fitToFrame(svg) {
  const width = neuronData ? NEURON_WIDTH : svg.getAttribute("width");
  if (width === "100%") return;
  svg.setAttribute("viewBox", `0 0 ${width} ${parseFloat(svg.getAttribute("height"))}`);
  svg.style.cssText = `width: ${width}px; max-width: 100%; height: auto`;
}

// Focus dispatches mouseover, Enter dispatches click, and Shift+Enter dispatches dblclick.
function enableKeyboardAccess(element) {
  const hasListener = type => Boolean(d3.select(element).on(type));
  if (element.hasAttribute("tabindex") || !["mouseover", "click"].some(hasListener)) return;
  element.setAttribute("tabindex", 0);
  element.onfocus = () => fireEvent(element, "mouseover");
  element.onblur = () => fireEvent(element, "mouseleave");
  element.onkeydown = event => {
    if (event.key !== "Enter" || event.target !== element) return;
    fireEvent(element, event.shiftKey ? "dblclick" : "click");
  };
}

function enhanceView() {
  selectAll("#vis > svg").forEach(fitToFrame);
  selectAll("#vis g, #vis rect").forEach(enableKeyboardAccess);
}

const MENU_LABELS = {layer: "Layer", att_head: "Head", filter: "Kind of attention"};
selectAll("select").forEach(menu => menu.setAttribute("aria-label", MENU_LABELS[menu.id]));
if (neuronData) {
  const {include_layers: layers, query} = neuronData;
  selectAll("#layer option").forEach((option, index) => option.text = layers[index]);
  fireEvent(selectAll("#collapsed #leftText > g")[query].lastChild, "click");  // the expand button
  fireEvent(selectAll("#expanded #leftText > g")[query], "mouseover");
}
enhanceView();
new MutationObserver(enhanceView).observe(selectAll("#vis")[0], {childList: true, subtree: true});
