// Drawing on the restore page's layers. A layer is a 2D canvas context of the preview's size, and is transparent
// wherever nothing is painted. Points are {x, y} in pixels of the preview.

const MASK_RGB = [0, 229, 255]; // cyan, which is rare in murals and in silk
const MASK_RGBA = [...MASK_RGB, 255];
const CHANNEL_COUNT = 4; // RGBA
const MIN_SEGMENT_LENGTH = 0.01; // px; a canvas draws nothing for a segment of zero length

export const MASK_COLOUR = `rgb(${MASK_RGB})`;

/** Return a copy of all of the layer's pixels, as ImageData. */
export function readPixels(layer) {
  return layer.getImageData(0, 0, layer.canvas.width, layer.canvas.height);
}

/** Draw a segment with round ends, `width` pixels wide. With `isEraser`, make it transparent instead. */
export function drawSegment(layer, start, end, { colour, width, isEraser = false }) {
  layer.globalCompositeOperation = isEraser ? "destination-out" : "source-over";
  layer.strokeStyle = colour;
  layer.lineWidth = width;
  layer.lineCap = "round";
  layer.beginPath();
  layer.moveTo(start.x, start.y);
  layer.lineTo(end.x + MIN_SEGMENT_LENGTH, end.y);
  layer.stroke();
}

/**
 * Add to the mask the pixels whose colour is similar to the one at `point`.
 *
 * @param {Uint8ClampedArray} imagePixels The preview's RGBA values.
 * @param {number} options.tolerance The largest Euclidean distance in RGB, on a scale of 0 to 255 per channel.
 * @param {boolean} options.isContiguous Whether to mask only the pixels that are 4-connected to `point`.
 */
export function maskSimilarColours(maskLayer, imagePixels, point, { tolerance, isContiguous }) {
  const { width, height } = maskLayer.canvas;
  const mask = readPixels(maskLayer);
  const seedIndex = Math.floor(point.y) * width + Math.floor(point.x);
  const [seedRed, seedGreen, seedBlue] = imagePixels.subarray(CHANNEL_COUNT * seedIndex);
  const maxSquaredDistance = tolerance ** 2;

  function maskIfSimilar(index) {
    const offset = CHANNEL_COUNT * index;
    const redDifference = imagePixels[offset] - seedRed;
    const greenDifference = imagePixels[offset + 1] - seedGreen;
    const blueDifference = imagePixels[offset + 2] - seedBlue;
    const isSimilar = redDifference ** 2 + greenDifference ** 2 + blueDifference ** 2 <= maxSquaredDistance;
    if (isSimilar) mask.data.set(MASK_RGBA, offset);
    return isSimilar;
  }

  if (isContiguous) {
    floodFill(seedIndex, width, height, maskIfSimilar);
  } else {
    for (let index = 0; index < width * height; index++) maskIfSimilar(index);
  }
  maskLayer.putImageData(mask, 0, 0);
}

/** Call `fillPixel(index)` once for each pixel that is reached. The fill spreads from those where it returns true. */
function floodFill(seedIndex, width, height, fillPixel) {
  const pixelCount = width * height;
  const isVisited = new Uint8Array(pixelCount);
  const stack = [seedIndex];
  while (stack.length > 0) {
    const index = stack.pop();
    if (index < 0 || index >= pixelCount || isVisited[index]) continue;
    isVisited[index] = 1;
    if (!fillPixel(index)) continue;
    const column = index % width;
    stack.push(index - width, index + width);
    if (column > 0) stack.push(index - 1);
    if (column < width - 1) stack.push(index + 1);
  }
}

/** Encode the layer as an opaque PNG Blob: painted pixels in the `foreground` colour, the rest in `background`. */
export function encodeLayer(layer, { foreground, background }) {
  const { width, height } = layer.canvas;
  const output = new OffscreenCanvas(width, height).getContext("2d");
  output.drawImage(layer.canvas, 0, 0);

  output.globalCompositeOperation = "source-in";
  output.fillStyle = foreground;
  output.fillRect(0, 0, width, height);

  output.globalCompositeOperation = "destination-over";
  output.fillStyle = background;
  output.fillRect(0, 0, width, height);
  return output.canvas.convertToBlob();
}
