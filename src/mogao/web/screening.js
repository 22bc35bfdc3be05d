// The screening page: browse images, tiles and groups as cards, and record decisions from the keyboard.
// Titles and file names are untrusted, so they are only ever set as text, never as markup.
import { createElement, fetchJson, findElement, postJson, showError, showMessage } from "/site.js";

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const DECISION_LABELS = { accept: "accepted", reject: "rejected", join: "joined", part: "parted", reset: "undone" };

const cardContainer = findElement("main");
const zoomDialog = findElement("dialog");

const state = {
  view: "images", // or "tiles" or "groups"
  collection: "",
  status: "all", // or "kept" or "dropped"
  page: 0,
  pageCount: 1,
  cards: [], // of the current page; each gets its element as `figure`
  selectedIndex: 0,
  markedId: null, // the other image of a join or part decision
};
let actionQueue = Promise.resolve();

/** Apply `changes` to the state, then fetch and render its page of cards, and select the one at `selectedIndex`. */
async function loadCards(changes = {}, selectedIndex = 0) {
  const { view, collection, status, page } = Object.assign(state, changes);
  const query = new URLSearchParams({ collection, status, page });
  const response = await fetchJson(`/cards/${view}?${query}`);
  state.collection = response.collection;
  state.page = response.page;
  state.pageCount = response.page_count;
  state.cards = response.sections.flat();

  renderHeader(response.collections, response.item_count);
  const sections = response.sections.map((cards) => createElement("section", {}, ...cards.map(renderCard)));
  cardContainer.dataset.view = view;
  cardContainer.replaceChildren(...sections);
  selectCard(selectedIndex);
}

/** Update the header's menus, view buttons and page number from the state. */
function renderHeader(collectionNames, itemCount) {
  const collectionSelect = findElement("#collection");
  collectionSelect.replaceChildren(...collectionNames.map((name) => new Option(name, name)));
  collectionSelect.value = state.collection;
  findElement("#status").disabled = state.view === "groups";
  findElement("#position").textContent = `page ${state.page + 1} of ${state.pageCount} · ${itemCount} ${state.view}`;
  for (const button of document.querySelectorAll("button[data-view]")) {
    button.ariaCurrent = button.dataset.view === state.view;
  }
}

/** Create the card's element, store it as `card.figure`, and return it. */
function renderCard(card) {
  const [width, height] = card.size;
  const figure = findElement("template").content.firstElementChild.cloneNode(true);
  figure.dataset.id = card.id;
  figure.title = `${card.origin}\n${card.id}, ${width} × ${height} px`;
  figure.classList.add(...card.decisions);
  figure.style.setProperty("--aspect", width / height);
  findElement("img", figure).src = card.preview_url;
  findElement("b", figure).textContent = card.title;
  findElement("small", figure).textContent = card.origin;
  findElement("p", figure).append(...createTags(card));
  for (const [otherId, outline] of Object.entries(card.overlaps ?? {})) {
    findElement("svg", figure).append(createOverlapPolygon(otherId, outline));
  }
  figure.onclick = () => enqueueAction(() => selectCardById(card.id));
  card.figure = figure;
  return figure;
}

/** Create the elements that show a card's drop reason or split, its decisions, and whether it is marked. */
function createTags(card) {
  const tags = [];
  const addTag = (className, text) => tags.push(createElement("span", { className }, text));
  if (card.drop_reason) {
    addTag("dropped", card.drop_reason);
  } else if (card.split) {
    addTag("split", card.split);
  }
  for (const verb of card.decisions) addTag(verb, DECISION_LABELS[verb]);
  if (card.id === state.markedId) addTag("marked", "marked");
  return tags;
}

/** Create the outline of an overlap with another image. Its points are fractions of the width and height. */
function createOverlapPolygon(otherId, outline) {
  const polygon = document.createElementNS(SVG_NAMESPACE, "polygon");
  polygon.setAttribute("points", outline.join(" "));
  polygon.dataset.otherId = otherId;
  return polygon;
}

/** Select the card at `index`, clamped to the page, and highlight its overlaps with other images. */
function selectCard(index) {
  state.selectedIndex = Math.max(0, Math.min(index, state.cards.length - 1));
  const selectedCard = getSelectedCard();
  if (!selectedCard) return;
  for (const card of state.cards) {
    card.figure.classList.toggle("selected", card === selectedCard);
  }
  for (const polygon of document.querySelectorAll("polygon")) {
    const imageIds = [polygon.closest("figure").dataset.id, polygon.dataset.otherId];
    polygon.classList.toggle("highlighted", imageIds.includes(selectedCard.id));
  }
  selectedCard.figure.scrollIntoView({ block: "nearest" });
  if (zoomDialog.open) findElement("img", zoomDialog).src = `${selectedCard.preview_url}?large=true`;
}

/** Select a card by its id, which stays valid when the page's cards are reloaded. */
function selectCardById(id) {
  selectCard(state.cards.findIndex((card) => card.id === id));
}

/** Return the selected card, or undefined on an empty page. */
function getSelectedCard() {
  return state.cards[state.selectedIndex];
}

/** Select the next (+1) or previous (-1) card, on the adjacent page if necessary. */
async function moveSelection(direction) {
  const index = state.selectedIndex + direction;
  if (index >= state.cards.length && state.page + 1 < state.pageCount) {
    await loadCards({ page: state.page + 1 });
  } else if (index < 0 && state.page > 0) {
    await loadCards({ page: state.page - 1 }, Infinity); // clamped to the last card
  } else {
    selectCard(index);
  }
}

/** Select the nearest card in the row below (+1) or above (-1). */
function moveSelectionVertically(direction) {
  const origin = getSelectedCard()?.figure;
  const offsets = state.cards.map(({ figure }, index) => ({
    index,
    vertical: (figure.offsetTop - origin.offsetTop) * direction,
    horizontal: Math.abs(figure.offsetLeft - origin.offsetLeft),
  }));
  const candidates = offsets.filter((offset) => offset.vertical > 0);
  candidates.sort((first, second) => first.vertical - second.vertical || first.horizontal - second.horizontal);
  if (candidates.length > 0) selectCard(candidates[0].index);
}

/** Return the id of the selected image. Throw if a tile or nothing is selected. */
function getSelectedImageId() {
  if (state.view === "tiles" || state.cards.length === 0) {
    throw new Error("Select an image first, in the images or groups view.");
  }
  return getSelectedCard().id;
}

/** Return the id of the marked image, or null if none is marked or it is the selected one. */
function getOtherImageId() {
  return state.markedId === getSelectedImageId() ? null : state.markedId;
}

/** Save a decision on the selected card. `otherId` is the second image of "join" or "part". */
async function saveDecision(verb, otherId = null) {
  const card = getSelectedCard();
  if (!card) return;
  await postJson("/decisions", { verb, id: card.id, other_id: otherId });
  if (otherId) state.markedId = null;
  await loadCards({}, state.selectedIndex);
  showMessage(`${card.origin}: ${DECISION_LABELS[verb]}`);
  if (verb === "accept" || verb === "reject") await moveSelection(1);
}

/** Mark the selected image, or unmark it if it is marked. */
function toggleMark() {
  const selectedId = getSelectedImageId();
  const markedId = state.markedId === selectedId ? null : selectedId;
  return loadCards({ markedId }, state.selectedIndex);
}

/** Put the selected image and the marked one into the same group. */
function joinMarkedImage() {
  const otherId = getOtherImageId();
  if (!otherId) throw new Error("Mark another image with M first.");
  return saveDecision("join", otherId);
}

/** Open or close the enlarged view of the selected card. */
function toggleZoom() {
  if (zoomDialog.open) {
    zoomDialog.close();
  } else {
    zoomDialog.showModal();
  }
  selectCard(state.selectedIndex);
}

/** Run `action` after all earlier ones, so that each of several quick key presses reaches the intended card. */
function enqueueAction(action) {
  actionQueue = actionQueue.then(action).catch(showError);
}

const ACTIONS_BY_KEY = {
  1: () => loadCards({ view: "images", page: 0 }),
  2: () => loadCards({ view: "tiles", page: 0 }),
  3: () => loadCards({ view: "groups", page: 0 }),
  n: () => loadCards({ page: state.page + 1 }),
  b: () => loadCards({ page: Math.max(0, state.page - 1) }),
  arrowright: () => moveSelection(1),
  arrowleft: () => moveSelection(-1),
  arrowdown: () => moveSelectionVertically(1),
  arrowup: () => moveSelectionVertically(-1),
  a: () => saveDecision("accept"),
  r: () => saveDecision("reject"),
  u: () => saveDecision("reset"),
  m: toggleMark,
  j: joinMarkedImage,
  p: () => saveDecision("part", getOtherImageId()),
  z: toggleZoom,
};

document.onkeydown = (event) => {
  const action = ACTIONS_BY_KEY[event.key.toLowerCase()];
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (!action || hasModifier || event.target.tagName === "SELECT") return;
  event.preventDefault();
  enqueueAction(action);
};
for (const button of document.querySelectorAll("[data-key]")) {
  button.onclick = () => enqueueAction(ACTIONS_BY_KEY[button.dataset.key]);
}
for (const menu of document.querySelectorAll("select")) {
  menu.onchange = () => {
    const changes = { [menu.id]: menu.value, page: 0 }; // a menu's id is its key in the state
    menu.blur(); // keyboard shortcuts are ignored while a menu has the focus
    enqueueAction(() => loadCards(changes));
  };
}
zoomDialog.onclick = () => zoomDialog.close();

enqueueAction(loadCards);
