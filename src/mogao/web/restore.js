// The restore page: open a scan, paint a mask and lines on its preview, restore it and compare the result.
import { MASK_COLOUR, drawSegment, encodeLayer, maskSimilarColours, readPixels } from "/layers.js";
import { createHandler, fetchJson, findElement, postJson, showMessage } from "/site.js";

const PEN_WIDTH = 2; // px of the scan, as in the line drawings that models are trained on
const MIN_PEN_WIDTH = 1; // px of the preview
const MAX_UNDO_STEPS = 12;
const PRIMARY_BUTTON = 0;
const HAS_RESULT_CLASS = "has-result"; // on the body, while the result is shown instead of the tools

const editor = findElement("#editor");
const previewImage = findElement("#before");
const restoreButton = findElement("#restore");
const modelSelect = findElement("#model");
const toolRadios = findElement("#tools").elements.tool;
const penRadio = findElement("#pen input");
const maskLayer = findElement("#mask").getContext("2d");
const linesLayer = findElement("#lines").getContext("2d");

let scan = null; // the open scan's id, width and height, and its preview's RGBA values
let undoStack = []; // for each edit, the affected layers with their pixels before it
let previousPoint = null; // the pointer's last position during a stroke, else null

/** POST a File or Blob as the request body, and return the JSON response. */
function uploadFile(url, file) {
  return fetchJson(url, { method: "POST", body: file });
}

/** Upload `file`, and show its preview with empty layers. */
async function openScan(file) {
  showMessage("Opening…");
  const query = new URLSearchParams({ name: file.name });
  const metadata = await uploadFile(`/scans/new?${query}`, file);
  previewImage.src = `/scans/${metadata.id}/before`;
  await previewImage.decode();

  const { naturalWidth: width, naturalHeight: height } = previewImage;
  for (const { canvas } of [maskLayer, linesLayer]) {
    Object.assign(canvas, { width, height }); // setting the size also clears the canvas
  }
  const previewLayer = new OffscreenCanvas(width, height).getContext("2d");
  previewLayer.drawImage(previewImage, 0, 0);
  scan = { ...metadata, previewPixels: readPixels(previewLayer).data };
  undoStack = [];

  editor.style.setProperty("--aspect", width / height);
  editor.hidden = false;
  findElement("#instructions").hidden = true;
  restoreButton.disabled = false;
  hideResult();
  showMessage(`${file.name}, ${scan.width} × ${scan.height} px`);
}

/** Return the number of preview pixels per CSS pixel at the current zoom. */
function getPreviewScale() {
  return maskLayer.canvas.width / editor.getBoundingClientRect().width;
}

/** Return the position of a pointer event in pixels of the preview. */
function getPointerPosition(event) {
  const bounds = editor.getBoundingClientRect();
  const scale = getPreviewScale();
  return { x: (event.clientX - bounds.left) * scale, y: (event.clientY - bounds.top) * scale };
}

/** Return the layers that the selected tool changes. */
function getAffectedLayers() {
  switch (toolRadios.value) {
    case "eraser":
      return [maskLayer, linesLayer];
    case "pen":
      return [linesLayer];
    default:
      return [maskLayer];
  }
}

/** Return the options of `drawSegment` for the selected tool. */
function getStrokeStyle() {
  if (toolRadios.value === "pen") {
    const width = (PEN_WIDTH * maskLayer.canvas.width) / scan.width;
    return { colour: "black", width: Math.max(MIN_PEN_WIDTH, width) };
  }
  const width = findElement("#size").valueAsNumber * getPreviewScale();
  return { colour: MASK_COLOUR, width, isEraser: toolRadios.value === "eraser" };
}

/** Continue the current stroke to `point`. */
function extendStroke(point) {
  for (const layer of getAffectedLayers()) {
    drawSegment(layer, previousPoint, point, getStrokeStyle());
  }
  previousPoint = point;
}

/** Save the layers that the selected tool is about to change. */
function pushUndoStep() {
  const snapshots = getAffectedLayers().map((layer) => ({ layer, pixels: readPixels(layer) }));
  undoStack.push(snapshots);
  if (undoStack.length > MAX_UNDO_STEPS) undoStack.shift();
}

/** Revert the last edit, if there is one. */
function undoEdit() {
  for (const { layer, pixels } of undoStack.pop() ?? []) {
    layer.putImageData(pixels, 0, 0);
  }
}

/** Apply the selected tool where the pointer was pressed. */
function startEdit(event) {
  if (document.body.classList.contains(HAS_RESULT_CLASS) || event.button !== PRIMARY_BUTTON) return;
  pushUndoStep();
  const point = getPointerPosition(event);
  if (toolRadios.value === "colour") {
    maskSimilarColours(maskLayer, scan.previewPixels, point, {
      tolerance: findElement("#tolerance").valueAsNumber,
      isContiguous: !findElement("#whole-image").checked,
    });
    return;
  }
  editor.setPointerCapture(event.pointerId);
  previousPoint = point;
  extendStroke(point);
}

/** Upload the layers, restore the scan with the selected model, and show the result. */
async function restoreScan() {
  showMessage("Restoring…");
  const scanUrl = `/scans/${scan.id}`;
  const hasLines = !penRadio.disabled;
  const maskFile = await encodeLayer(maskLayer, { foreground: "white", background: "black" });
  await uploadFile(`${scanUrl}/layers/mask`, maskFile);
  if (hasLines) {
    const linesFile = await encodeLayer(linesLayer, { foreground: "black", background: "white" });
    await uploadFile(`${scanUrl}/layers/lines`, linesFile);
  }
  const grow = Number(findElement("#grow").value);
  await postJson(`${scanUrl}/restore`, { model: modelSelect.value, grow, has_lines: hasLines });

  for (const link of document.querySelectorAll("a[data-output]")) {
    link.href = `${scanUrl}/${link.dataset.output}`;
  }
  await loadResultImage();
  document.body.classList.add(HAS_RESULT_CLASS);
  showMessage("Drag across the image to compare.");
}

/** Load the result's preview, or its confidence overlay if that is selected. */
function loadResultImage() {
  const resultImage = findElement("#after");
  const output = findElement("#confidence").checked ? "overlay" : "after";
  const cacheBuster = performance.now();
  resultImage.src = `/scans/${scan.id}/${output}?${cacheBuster}`;
  return resultImage.decode();
}

/** Return from the result to the editing tools. */
function hideResult() {
  document.body.classList.remove(HAS_RESULT_CLASS);
}

/** Enable or disable the pen and its layer. */
function setPenEnabled(isEnabled) {
  penRadio.disabled = !isEnabled;
  linesLayer.canvas.hidden = !isEnabled;
  if (!isEnabled && toolRadios.value === "pen") toolRadios.value = "brush";
}

/** Fill the model menu. The pen is enabled only while the selected model accepts lines. */
async function loadModels() {
  const models = await fetchJson("/scans/models");
  const updatePen = () => setPenEnabled(models[modelSelect.selectedIndex].accepts_lines);
  modelSelect.append(...models.map((model) => new Option(model.name)));
  modelSelect.onchange = updatePen;
  updatePen();
}

editor.onpointerdown = startEdit;
editor.onpointermove = (event) => {
  if (previousPoint) extendStroke(getPointerPosition(event));
};
editor.onlostpointercapture = () => {
  previousPoint = null;
};
findElement("#undo").onclick = undoEdit;
findElement("#file").onchange = createHandler(async ({ target }) => {
  const [file] = target.files;
  if (file) await openScan(file);
});
findElement("#zoom").oninput = ({ target }) => editor.style.setProperty("--zoom", 2 ** target.valueAsNumber);
findElement("#split").oninput = ({ target }) => editor.style.setProperty("--split", `${target.value}%`);
findElement("#confidence").onchange = createHandler(loadResultImage);
findElement("#back").onclick = hideResult;
restoreButton.onclick = createHandler(async () => {
  restoreButton.disabled = true;
  try {
    await restoreScan();
  } finally {
    restoreButton.disabled = false;
  }
});

createHandler(loadModels)();
