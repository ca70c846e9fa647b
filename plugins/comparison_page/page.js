// Builds the page from the report. Every text goes in as a text node, so a file name is never parsed as markup.
"use strict";

const LOOP_INTERVAL_MS = 100;
const ZOOMS = [1, 2, 4, 8];
// In CSS pixels.
const MAX_VIEWER_WIDTH = 640;

const report = JSON.parse(document.getElementById("report").textContent);
const state = { wipe: 0.5, zoom: 1, baseline: "lanczos", loopStep: null };
const viewers = new Map();
const visibleViewers = new Set();

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function createList(className, items) {
  return items.length && createElement("ul", { className }, ...items.map((item) => createElement("li", {}, item)));
}

function createTable(headings, rows) {
  const createRow = (tag, cells) => createElement("tr", {}, ...cells.map((cell) => createElement(tag, {}, cell)));
  return createElement("table", {}, createRow("th", headings), ...rows.map((cells) => createRow("td", cells)));
}

function clampFraction(value) {
  return Math.min(Math.max(value, 0), 1);
}

// One crop under one setting: the baseline on the left of the wipe, and the result on its right.
class Viewer {
  constructor(shot, cropIndex, result) {
    this.crop = shot.crops[cropIndex];
    this.stillIndex = this.crop.frames.indexOf(shot.frame);
    this.urls = result.images[cropIndex];
    this.images = null;
    // The point of the crop that stays in place as the zoom changes, as fractions of its size.
    this.anchor = { x: 0.5, y: 0.5 };
    this.canvas = createElement("canvas", { title: "Drag to wipe. Move the pointer to pan while zoomed." });
    this.canvas.style.aspectRatio = `${this.crop.width * shot.pixel_aspect} / ${this.crop.height}`;
    this.baselineLabel = createElement("span");
    this.cropLabel = createElement("span");
    this.cropName = `${cropIndex + 1}: ${this.crop.name}`;
    const resultLabel = createElement("b", {}, report.settings.length > 1 ? result.setting : "Acutance");
    const caption = createElement("figcaption", {}, this.baselineLabel, this.cropLabel, resultLabel);
    this.element = createElement("figure", {}, this.canvas, caption);
    this.canvas.addEventListener("pointerdown", (event) => this.handlePointer(event));
    this.canvas.addEventListener("pointermove", (event) => this.handlePointer(event));
    this.siblings = [this];
  }

  handlePointer(event) {
    const bounds = this.canvas.getBoundingClientRect();
    const x = clampFraction((event.clientX - bounds.left) / bounds.width);
    const y = clampFraction((event.clientY - bounds.top) / bounds.height);
    if (event.buttons) {
      document.getElementById("wipe").value = state.wipe = x;
    } else {
      this.siblings.forEach((viewer) => (viewer.anchor = { x, y }));
    }
    drawViewers();
  }

  // Decodes the images when the viewer is first visible, so that a long page opens quickly.
  async loadImages() {
    const decodeImage = async (src) => {
      const image = Object.assign(new Image(), { src });
      await image.decode();
      return image;
    };
    const decodeEntry = async ([name, urls]) => [name, await Promise.all(urls.map(decodeImage))];
    this.images ??= Object.fromEntries(await Promise.all(Object.entries(this.urls).map(decodeEntry)));
    this.draw();
  }

  // The loop runs forwards and then backwards, so that its restart is not taken for flicker.
  getFrameIndex() {
    const period = 2 * this.crop.frames.length - 2;
    if (state.loopStep === null || !period) return this.stillIndex;
    const phase = state.loopStep % period;
    return Math.min(phase, period - phase);
  }

  draw() {
    if (!this.images) return;
    const index = this.getFrameIndex();
    const baseline = state.baseline in this.images ? state.baseline : "lanczos";
    // Pixels are repeated by an integer factor. At any other their widths would vary, which looks like aliasing.
    const image = this.images.result[index];
    const factor = Math.ceil((this.canvas.clientWidth * devicePixelRatio) / image.width) || 1;
    const [width, height] = [factor * image.width, factor * image.height];
    Object.assign(this.canvas, { width, height });
    const context = this.canvas.getContext("2d");
    context.imageSmoothingEnabled = false;
    const left = Math.round(this.anchor.x * width * (1 - state.zoom));
    const top = Math.round(this.anchor.y * height * (1 - state.zoom));
    const drawImage = (name) =>
      context.drawImage(this.images[name][index], left, top, width * state.zoom, height * state.zoom);
    const wipeX = Math.round(state.wipe * width);
    drawImage("result");
    context.save();
    context.beginPath();
    context.rect(0, 0, wipeX, height);
    context.clip();
    drawImage(baseline);
    context.restore();
    if (wipeX > 0 && wipeX < width) {
      context.fillStyle = "#fffa";
      context.fillRect(wipeX, 0, 1, height);
    }
    this.baselineLabel.textContent = baseline === "lanczos" ? "Lanczos" : "original";
    const frameLabel = this.crop.frames.length > 1 ? `, frame ${this.crop.frames[index]}` : "";
    this.cropLabel.textContent = this.cropName + frameLabel;
  }
}

function drawViewers() {
  visibleViewers.forEach((viewer) => viewer.draw());
}

const visibilityObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const viewer = viewers.get(target);
      if (isIntersecting) {
        visibleViewers.add(viewer);
        viewer.loadImages();
      } else {
        visibleViewers.delete(viewer);
      }
    }
  },
  { rootMargin: "300px" },
);

function createViewerGrid(shot) {
  const grid = createElement("div", { className: "viewers" });
  // Settings lie side by side, with a row for each crop. One setting has its crops in a row.
  const columnCount = shot.results.length > 1 ? shot.results.length : shot.crops.length;
  grid.style.gridTemplateColumns = `repeat(${columnCount}, minmax(0, ${MAX_VIEWER_WIDTH}px))`;
  shot.crops.forEach((_, cropIndex) => {
    const row = shot.results.map((result) => new Viewer(shot, cropIndex, result));
    for (const viewer of row) {
      viewer.siblings = row;
      viewers.set(viewer.canvas, viewer);
      visibilityObserver.observe(viewer.canvas);
      grid.append(viewer.element);
    }
  });
  return grid;
}

function createOverview(shot) {
  const overview = createElement("div", { className: "overview" });
  overview.style.aspectRatio = `${shot.width * shot.pixel_aspect} / ${shot.height}`;
  overview.append(createElement("img", { src: shot.images.overview, alt: "The frame, with its crops marked" }));
  shot.crops.forEach((crop, index) => {
    const box = createElement("span", {}, `${index + 1}`);
    Object.assign(box.style, {
      left: `${(100 * crop.x) / shot.width}%`,
      top: `${(100 * crop.y) / shot.height}%`,
      width: `${(100 * crop.width) / shot.width}%`,
      height: `${(100 * crop.height) / shot.height}%`,
    });
    overview.append(box);
  });
  return overview;
}

function createRegion(region, labels) {
  const figures = [
    region.noise !== null && `noise ${region.noise}`,
    region.confidence !== null && `confidence ${region.confidence.toFixed(2)}`,
  ];
  const kernelParts = region.kernel.split(/(?=\+)/).flatMap((part) => [part, createElement("wbr")]);
  const text = createElement(
    "div",
    {},
    createElement("p", {}, [...labels, region.description].filter(Boolean).join(": ")),
    createElement("p", { className: "note" }, ...kernelParts),
    createElement("p", { className: "note" }, figures.filter(Boolean).join(", ")),
  );
  const image = createElement("img", { src: region.images.kernel, alt: "The kernel" });
  return createElement("div", { className: "region" }, image, text);
}

// Lists the first setting's regions, and those of any setting that measured others.
function createRegions(shot) {
  const baseText = JSON.stringify(shot.results[0].regions);
  return shot.results.flatMap(({ regions, setting }, index) =>
    index && JSON.stringify(regions) === baseText
      ? []
      : regions.map((region) => createRegion(region, [index && setting, regions.length > 1 && region.name])),
  );
}

function createScoreTable(shot) {
  const results = shot.results.filter((result) => result.scores);
  if (!results.length) return null;
  const formatRow = (name, psnr, ssim) => [name, psnr.toFixed(2), ssim.toFixed(4)];
  return createTable(
    [shot.first_frame === null ? "" : `frame ${shot.frame}`, "PSNR", "SSIM"],
    [
      formatRow("Lanczos", results[0].scores.lanczos_psnr, results[0].scores.lanczos_ssim),
      ...results.map(({ setting, scores }) => formatRow(setting, scores.psnr, scores.ssim)),
    ],
  );
}

function describeShot(shot) {
  const { file, first_frame: first, last_frame: last } = shot;
  if (first === null) return file;
  return first === last ? `${file}, frame ${first}` : `${file}, frames ${first}-${last}`;
}

function createShot(shot, index) {
  const sizes = [...new Set(shot.results.map((result) => `${result.width}x${result.height}`))];
  const facts = createElement(
    "div",
    {},
    createOverview(shot),
    createElement("p", { className: "note" }, `${shot.width}x${shot.height} to ${sizes.join(" or ")}`),
    createScoreTable(shot),
    ...createRegions(shot),
    createList("warnings", shot.warnings),
  );
  const body = createElement("div", { className: "shot" }, facts, createViewerGrid(shot));
  const heading = createElement("h2", {}, `${index + 1}. ${describeShot(shot)}`);
  return createElement("section", { id: `shot-${index + 1}` }, heading, body);
}

function createHeader() {
  const flaggedLinks = report.shots.flatMap((shot, index) =>
    shot.warnings.length ? [" ", createElement("a", { href: `#shot-${index + 1}` }, `${index + 1}`)] : [],
  );
  const threads = report.thread_count === 1 ? "1 thread" : `${report.thread_count} threads`;
  const view = `Scene-linear and log plates are shown through ${report.ocio_view}, for ${report.ocio_display}.`;
  return createElement(
    "header",
    {},
    createElement("h1", {}, `Acutance: ${report.shots.length} ${report.shots.length === 1 ? "shot" : "shots"}`),
    createTable(
      ["setting", `forecast, on ${threads} of the machine that made this page`],
      report.settings.map((setting) => [setting.name, setting.forecast]),
    ),
    report.shots.some((shot) => shot.uses_view) && createElement("p", { className: "note" }, view),
    flaggedLinks.length && createElement("p", {}, "Shots with warnings:", ...flaggedLinks),
    createList("warnings", report.warnings),
    createList("failures", report.failures),
  );
}

function createSelect(label, key, options) {
  const select = createElement("select", { id: key }, ...options.map(([, text]) => new Option(text)));
  select.addEventListener("change", () => {
    [state[key]] = options[select.selectedIndex];
    drawViewers();
  });
  return createElement("label", {}, `${label} `, select);
}

function createLoopToggle() {
  const checkbox = createElement("input", { id: "loop", type: "checkbox" });
  let timer;
  checkbox.addEventListener("change", () => {
    clearInterval(timer);
    state.loopStep = checkbox.checked ? 0 : null;
    if (checkbox.checked) {
      timer = setInterval(() => {
        state.loopStep += 1;
        drawViewers();
      }, LOOP_INTERVAL_MS);
    }
    drawViewers();
  });
  return createElement("label", {}, checkbox, " Loop the first crop");
}

function createControls() {
  const wipe = createElement("input", { id: "wipe", type: "range", min: 0, max: 1, step: 0.01, value: state.wipe });
  wipe.addEventListener("input", () => {
    state.wipe = wipe.valueAsNumber;
    drawViewers();
  });
  const hasOriginal = report.shots.some((shot) => shot.results[0].scores);
  const baselines = [["lanczos", "Lanczos"], ["original", "original"]];
  return createElement(
    "nav",
    {},
    createElement("label", {}, "Wipe ", wipe),
    createSelect("Zoom", "zoom", ZOOMS.map((zoom) => [zoom, `${zoom}x`])),
    hasOriginal && createSelect("Left of the wipe", "baseline", baselines),
    report.shots.some((shot) => shot.crops[0].frames.length > 1) && createLoopToggle(),
  );
}

addEventListener("resize", drawViewers);
document.body.append(createHeader(), createControls(), ...report.shots.map(createShot));
