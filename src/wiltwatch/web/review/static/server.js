// Requests to the review server. Addresses are relative, so each carries the page's secret path.

/** The server understood a request and said no; anything else means that it cannot be reached. */
export class Refusal extends Error {}

/** GET, or POST if there is a body. */
export async function request(route, query = {}, body = undefined) {
  const options = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`${route}?${new URLSearchParams(query)}`, options);
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

export async function ask(route, query, body) {
  return (await request(route, query, body)).json();
}
