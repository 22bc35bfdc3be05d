// The user study page: register or resume a participant, list the studies, and show their trials one at a time.
import { createElement, createHandler, fetchJson, findElement, postJson } from "/site.js";

const TEXTS_BY_DESIGN = {
  ratings: { title: "Rate against the original", question: "How good is the restoration, compared with the original?" },
  original: { title: "Choose from two, first series", question: "Which image looks more natural?" },
  best: { title: "Choose the best of all", question: "Which image looks most natural?" },
  pairs: { title: "Choose from two, second series", question: "Which image looks more natural?" },
};
const RATING_CAPTIONS = ["Original", "Restored"];
const RATING_VALUES = [1, 2, 3, 4, 5];
const CODE_STORAGE_KEY = "code"; // in sessionStorage, which is per tab, so that participants can share a computer

const trialForm = findElement("#trial");

let participantCode = sessionStorage.getItem(CODE_STORAGE_KEY) ?? "";
let currentTrial = null; // the ids of the displayed trial and its study; set once its images have loaded

/** Show one of the views "welcome", "overview" and "trial", and hide the others. */
function showView(viewId) {
  for (const view of findElement("main").children) {
    view.hidden = view.id !== viewId;
  }
  findElement("#pause").hidden = viewId !== "trial";
  findElement("#position").textContent = "";
}

/** List the studies with the participant's progress in each. */
async function showOverview() {
  const studies = await fetchJson(`/study/${encodeURIComponent(participantCode)}`);
  sessionStorage.setItem(CODE_STORAGE_KEY, participantCode);
  findElement("#participant-code").textContent = participantCode;
  findElement("#overview ul").replaceChildren(...studies.map(createStudyItem));
  showView("overview");
}

/** Create a study's list item, with a button that starts or resumes it. */
function createStudyItem(study) {
  const title = `${study.collection}, part ${study.part}: ${TEXTS_BY_DESIGN[study.design].title}`;
  const startButton = createElement("button", {}, title);
  startButton.disabled = study.completed_count === study.trial_count;
  startButton.onclick = createHandler(() => showNextTrial(study.id));
  return createElement("li", {}, startButton, ` ${study.completed_count} of ${study.trial_count} done`);
}

/** Show the participant's next trial in the study, or the overview if none is left. */
async function showNextTrial(studyId) {
  const trial = await fetchJson(`/study/${participantCode}/${studyId}`);
  if (!trial.id) return showOverview();
  const isRating = trial.design === "ratings";
  const images = trial.image_urls.map((src, index) => createElement("img", { src, alt: `Image ${index + 1}` }));
  await Promise.all(images.map((image) => image.decode()));
  const buttons = images.map(isRating ? createCaptionedImage : createChoiceButton);

  trialForm.reset();
  findElement("h2", trialForm).textContent = TEXTS_BY_DESIGN[trial.design].question;
  findElement("#images").replaceChildren(...buttons);
  findElement("#ratings").hidden = !isRating;
  showView("trial");
  findElement("#position").textContent = `${trial.completed_count + 1} of ${trial.trial_count}`;
  currentTrial = { studyId, trialId: trial.id };
}

/** Wrap an image of a rating trial in a disabled button, which has the same layout as a choice. */
function createCaptionedImage(image, imageIndex) {
  return createElement("button", { type: "button", disabled: true }, image, RATING_CAPTIONS[imageIndex]);
}

/** Wrap an image in a button that votes for it. */
function createChoiceButton(image, imageIndex) {
  const button = createElement("button", { type: "button" }, image);
  const submitChoice = createHandler(() => submitAnswer({ image_index: imageIndex }));
  button.onclick = (event) => {
    const isRepeatedClick = event.detail > 1; // the second click of a double click would answer the next trial
    if (!isRepeatedClick) submitChoice();
  };
  return button;
}

/** Save the answer to the current trial, which is `{image_index}` or `{look, texture}`, and show the next trial. */
async function submitAnswer(answer) {
  const { studyId, trialId } = currentTrial;
  await postJson(`/study/${participantCode}/${studyId}`, { trial_id: trialId, ...answer });
  await showNextTrial(studyId);
}

for (const fieldset of document.querySelectorAll("fieldset")) {
  for (const value of RATING_VALUES) {
    const radio = createElement("input", { type: "radio", name: fieldset.name, value, required: true });
    fieldset.append(createElement("label", {}, radio, ` ${value}`));
  }
}
trialForm.onsubmit = createHandler(() => submitAnswer(Object.fromEntries(new FormData(trialForm))));
findElement("#begin").onclick = createHandler(async () => {
  const participant = await postJson("/study/participants", {});
  participantCode = participant.code;
  await showOverview();
});
findElement("#welcome").onsubmit = createHandler(async () => {
  participantCode = findElement("#code").value.trim().toLowerCase();
  await showOverview();
});
findElement("#pause").onclick = createHandler(showOverview);
findElement("#leave").onclick = () => {
  sessionStorage.removeItem(CODE_STORAGE_KEY);
  showView("welcome");
};

showView("welcome");
if (participantCode) createHandler(showOverview)();
