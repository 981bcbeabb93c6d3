/** The indexer's `/status`, as it was when the view was opened. */
export const chain = {};

/**
 * Asks the indexer. Paths are relative, so that the page also works under a proxy's prefix.
 * @param {string} path
 * @param {Record<string, string | number | undefined>} query
 */
export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const response = await fetch(`${path}?${new URLSearchParams(given)}`).catch(() => {
    throw new Error("the indexer cannot be reached");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}
