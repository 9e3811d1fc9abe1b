// Hands the user a file that the page fetched. A plain link would not do, because it cannot carry the token.

/** How long the browser has to start saving the file. */
const DOWNLOAD_MS = 8000

export function saveFile(name: string, content: string): undefined {
  const href = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }))
  Object.assign(document.createElement('a'), { href, download: name }).click()
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS)
}
