// Real Vite for a playground's project. It runs from this checkout, so the project needs no `node_modules`.
import { join } from 'node:path'
import { CHECKOUT } from './playground.ts'

/** A script that makes a page whose body shows the text in `src/message.js`. Commit it or not, as the test needs. */
export const VITE_PROJECT = `mkdir -p src; echo node_modules/ >> .gitignore
  echo '<!doctype html><body><script type="module" src="/src/main.js"></script></body>' > index.html
  echo "import message from './message.js'; document.body.textContent = message" > src/main.js
  echo "export default 'first'" > src/message.js`

/** The command line of the development server. */
export const VITE = [process.execPath, join(CHECKOUT, 'node_modules/vite/bin/vite.js'), '--host', '127.0.0.1']

/** Starts Vite with `pawl run`, and adds the `url` at which the host reaches it to what `box.start` gives. */
export async function startVite(box, ...flags) {
  const server = box.start(box.bin, ['run', ...flags, '--', ...VITE])
  await server.until('ready in')
  return { ...server, url: box.json('forward', ...flags, '5173:0').url }
}
