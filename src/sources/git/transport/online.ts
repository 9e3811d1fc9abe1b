// Runs Git against a project's remote repository, for a bounded time.
import { type Git, gitIn, NO_USER } from '../../../git/index.ts'
import { PawlError } from '../../../model/errors.ts'
import { oneLine } from '../../../model/text.ts'
import { count } from '../../../model/units.ts'
import { parseGitUrl } from '../url.ts'
import { httpRelay } from './http.ts'
import { sshRelay } from './ssh.ts'
import { type Relay, type RemoteAccess, Transfer } from './transport.ts'

/** The name under which Git knows the relay. The real URL is never given to Git as one to connect to. */
export const RELAYED = 'relayed'

/** Git's whole environment. It has none of the server's variables, configuration or logins. */
export const SEALED_ENVIRONMENT = {
  ...NO_USER,
  GIT_ATTR_NOSYSTEM: '1',
  GIT_ALLOW_PROTOCOL: '',
  // A small pack can describe an object of any size.
  GIT_ALLOC_LIMIT: '1g',
  GIT_AUTHOR_NAME: 'pawl',
  GIT_AUTHOR_EMAIL: 'pawl@localhost',
  GIT_COMMITTER_NAME: 'pawl',
  GIT_COMMITTER_EMAIL: 'pawl@localhost',
}

const LONGEST_MESSAGE = 2000

const SETTINGS: Relay['config'] = [
  // Snapshots read the clone's object files, so those are never rewritten. A pack stays one file of the size it came in.
  ['gc.auto', '0'],
  ['maintenance.auto', 'false'],
  ['transfer.unpackLimit', '1'],
  ['fetch.recurseSubmodules', 'false'],
  ['pack.threads', '1'],
]

/** Calls `use` with a Git that runs in `cwd`, and for which the remote `RELAYED` leads to `url`. */
export async function online<T>(
  cwd: string,
  url: string,
  access: RemoteAccess,
  onReceived: (bytes: number) => void,
  use: (git: Git) => Promise<T>,
): Promise<T> {
  const transfer = new Transfer(access, onReceived)
  const relay = await relayFor(transfer, url)
  const { seconds } = access.limits
  const late = new PawlError('refused', `Git did not finish with ${url} within ${count(seconds, 'second')}`)
  const timer = setTimeout(() => transfer.fail(late), seconds * 1000)
  const config = [...SETTINGS, ...relay.config, [`remote.${RELAYED}.url`, relay.url]]
  const git = gitIn(cwd, SEALED_ENVIRONMENT, {
    GIT_ALLOW_PROTOCOL: /^\w+(?=:)/.exec(relay.url)?.[0] ?? 'file',
    GIT_CEILING_DIRECTORIES: cwd.replace(/\/[^/]*$/, ''),
    GIT_CONFIG_COUNT: String(config.length),
    ...Object.fromEntries(
      config.flatMap(([name, value], at) => [
        [`GIT_CONFIG_KEY_${at}`, name],
        [`GIT_CONFIG_VALUE_${at}`, value],
      ]),
    ),
  })
  try {
    return await use((args, options) => git(args, { ...options, signal: transfer.signal }))
  } catch (error) {
    if (!(error instanceof PawlError)) throw error
    // Git and the relay pass on what the server says, and that may repeat the secret.
    const message = brief(hidden(error.message, access.secret?.value).replaceAll(relay.url, url))
    throw message === error.message ? error : new PawlError(error.code, message)
  } finally {
    clearTimeout(timer)
    relay.close()
  }
}

function relayFor(transfer: Transfer, url: string): Promise<Relay> | Relay {
  const address = parseGitUrl(url)
  if (address.scheme === 'http') return httpRelay(transfer, address)
  if (address.scheme === 'ssh') return sshRelay(transfer, address)
  // The other end of a push runs on this machine too, and Git passes it none of these settings.
  const receiver = 'git -c core.hooksPath=/dev/null -c core.fsmonitor=false receive-pack'
  return { url: address.path, config: [[`remote.${RELAYED}.receivepack`, receiver]], close: () => undefined }
}

/** Puts Git's message on one line, without its general advice, which is for somebody who runs Git. */
function brief(message: string): string {
  const lines = message.replace(/fatal: Could not read from remote repository\..*/s, '').split('\n')
  return oneLine(lines.filter((line) => !line.startsWith('hint:')).join(' '), LONGEST_MESSAGE)
}

function hidden(text: string, secret: string | undefined): string {
  if (!secret) return text
  const password = secret.slice(secret.indexOf(':') + 1) || secret
  const isLogin = (word: string): boolean => Buffer.from(word, 'base64').includes(password)
  return text
    .replaceAll(password, '[secret]')
    .replace(/[A-Za-z0-9+/]{4,}=*/g, (word) => (isLogin(word) ? '[secret]' : word))
}
