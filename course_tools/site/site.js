// Formulas, tables and BertViz views have a minimum width. Scale them down to fit a narrow screen.
function scaleWideElements() {
  const selector = ".formula > math, .table-wrapper > table, .shown > iframe";
  for (const element of document.querySelectorAll(selector)) {
    element.style.zoom = 1;
    const { clientWidth, scrollWidth } = element.parentElement;
    // The margin of 3% allows for text and borders, which do not scale exactly.
    if (scrollWidth > clientWidth) element.style.zoom = (0.97 * clientWidth) / scrollWidth;
  }
}

window.addEventListener("load", scaleWideElements);
window.addEventListener("resize", scaleWideElements);
