// Requests to the review server. URLs are relative, so each carries the page's secret path.

/** The server understood a request and said no. Any other error means that it cannot be reached. */
export class Refusal extends Error {
  /** `text` has the reason in each language. */
  constructor(text) {
    super(text.en);
    this.text = text;
  }
}

/** GET, or POST if there is a body. */
export async function request(route, query = {}, body = undefined) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const search = `${new URLSearchParams(query)}`;
  const response = await fetch(search ? `${route}?${search}` : route, options);
  if (response.status === 400) throw new Refusal(await response.json());
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

export async function ask(route, query, body) {
  return (await request(route, query, body)).json();
}
