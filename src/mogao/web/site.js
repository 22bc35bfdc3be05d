// Helpers that all pages share.

/** Return the first element under `parent` that matches `selector`. */
export function findElement(selector, parent = document) {
  return parent.querySelector(selector);
}

/** Create an element with the given DOM properties. String children become text, never markup. */
export function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children);
  return element;
}

/** Send a request and return its JSON response. On failure, throw an Error whose message is meant for the user. */
export async function fetchJson(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch (cause) {
    throw new Error("mogao web has stopped, so nothing was saved. Start it again.", { cause });
  }
  if (!response.ok) {
    const errorBody = await response.json().catch(() => ({}));
    throw new Error(errorBody.detail ?? response.statusText);
  }
  return response.json();
}

/** POST `body` as JSON, and return the JSON response. */
export function postJson(url, body) {
  const headers = { "Content-Type": "application/json" };
  return fetchJson(url, { method: "POST", headers, body: JSON.stringify(body) });
}

/** Show `text` in the page's status line. */
export function showMessage(text, { isError = false } = {}) {
  const statusLine = findElement("#message");
  statusLine.textContent = text;
  statusLine.classList.toggle("error", isError);
}

/** Show the message of `error` in the page's status line. */
export function showError(error) {
  showMessage(error.message, { isError: true });
}

/** Wrap `action` in an event handler that clears the status line, and shows there any error that it throws. */
export function createHandler(action) {
  return async (event) => {
    event?.preventDefault();
    try {
      showMessage("");
      await action(event);
    } catch (error) {
      showError(error);
    }
  };
}
