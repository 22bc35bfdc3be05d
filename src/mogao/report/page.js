// Before-and-after sliders. They reuse the images of the grid below them, so that the page holds each image once.

const DAMAGED_ROW_INDEX = 1; // row 0 holds the originals
const FIRST_METHOD_ROW_INDEX = 2;

/** Create a slider that compares one grid column's damaged tile with the output of the selected method. */
function createSlider(imageRows, columnIndex, methodSelect) {
  const slider = document.querySelector("template").content.firstElementChild.cloneNode(true);
  const [restoredImage, damagedImage, rangeInput] = slider.children;

  function showSelectedMethod() {
    const methodRow = imageRows[FIRST_METHOD_ROW_INDEX + methodSelect.selectedIndex];
    restoredImage.src = methodRow[columnIndex].src;
  }

  damagedImage.src = imageRows[DAMAGED_ROW_INDEX][columnIndex].src;
  rangeInput.addEventListener("input", () => slider.style.setProperty("--split", `${rangeInput.value}%`));
  methodSelect.addEventListener("change", showSelectedMethod);
  showSelectedMethod();
  return slider;
}

for (const panel of document.querySelectorAll(".sliders")) {
  const gridRows = panel.parentElement.querySelectorAll(".grid tr");
  const imageRows = Array.from(gridRows, (row) => row.querySelectorAll("img"));
  const methodSelect = panel.querySelector("select");
  for (const columnIndex of imageRows[DAMAGED_ROW_INDEX].keys()) {
    panel.lastElementChild.append(createSlider(imageRows, columnIndex, methodSelect));
  }
}
