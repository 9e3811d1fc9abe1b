// Lets the placeholders in a project's Git config and `.npmrc` work for fetching. A push or a publish asks.
import type { GivenSecret } from '../../egress/index.ts'
import { readable } from '../../model/paths.ts'
import type { Verdict } from '../../model/rules.ts'
import { canonicalHost, formatEndpoint } from '../../policy/hosts.ts'
import { type LoginFile, readLoginFile } from '../../sources/index.ts'
import { shownKey } from '../../tree/layout.ts'
import type { Origin, WorkingCopy, Workspace } from '../../workspace/index.ts'

/** Takes the place of the host name in the effect that records a push. */
export const PUSH = 'push'

/** A token for one repository usually opens its server's whole API, so only Git's own requests get it. */
const GIT_REQUEST = /^(.*?)\/(info\/refs|git-(?:upload|receive)-pack|info\/lfs\/.+)$/
const NPM_AUDIT = /\/-\/npm\/v1\/security\//
/** Tokens, profiles and logins, which no install needs. */
const NPM_ACCOUNT = /\/-\/(npm\/v1\/(tokens|user)|user\/)/

interface Use {
  does: 'fetch' | 'push'
  /** The repository or the registry. */
  place: string
}

/** Returns the project's Git and npm logins as secrets for the command that has this `origin`. */
export function projectLogins(workspace: Workspace, workingCopy: WorkingCopy, origin: Origin): GivenSecret[] {
  const { layout, project } = workspace
  const answers = new Map<string, Promise<boolean>>()
  const mayPush = (place: string, kind: LoginFile['kind']): Promise<boolean> => {
    const [step = 0] = [...workingCopy.steps.origins].find(([, each]) => each === origin) ?? []
    const answer = answers.get(place) ?? askToPush(workspace, workingCopy, { step, place, kind })
    answers.set(place, answer)
    // Only a yes is remembered, so that a later try can be asked about again.
    return answer.then((isAllowed) => isAllowed || !answers.delete(place))
  }
  return (project.rulebook.findings.loginFiles ?? []).flatMap((key) => {
    const { kind = 'git', logins = [] } = readLoginFile(layout, key) ?? {}
    return logins.flatMap(({ server, secret, placeholder }): GivenSecret[] => {
      if (!server?.protocol.startsWith('http')) return []
      const admits: GivenSecret['admits'] = ({ method, url }) => {
        const use = useOf(kind, server.path, method, new URL(url))
        return use !== undefined && (use.does === 'fetch' || mayPush(use.place, kind))
      }
      const hosts = [formatEndpoint({ host: canonicalHost(server.host), port: server.port })]
      return [{ name: `the login in ${readable(shownKey(layout, key))}`, value: secret, placeholder, hosts, admits }]
    })
  })
}

/**
 * Says whether a request fetches or pushes, or undefined if the login is not for it. `path` is from the login's URL.
 */
function useOf(kind: LoginFile['kind'], path: string, method: string, url: URL): Use | undefined {
  // A server may decode the path before it looks at it.
  const asked = decodeURIComponent(url.pathname)
  if (asked.split('/').includes('..')) return undefined
  const isRead = method === 'GET' || method === 'HEAD'
  if (kind === 'npmrc') {
    if (NPM_ACCOUNT.test(asked) || (isRead && asked.startsWith('/api/') && !/\/npm\//.test(asked))) return undefined
    return { does: isRead || (method === 'POST' && NPM_AUDIT.test(asked)) ? 'fetch' : 'push', place: url.host }
  }
  const [, repository, request = ''] = GIT_REQUEST.exec(asked) ?? []
  const bare = (each: string): string => each.replace(/(\.git)?\/*$/, '')
  if (repository === undefined || !`${bare(repository)}/`.startsWith(`${bare(decodeURIComponent(path))}/`))
    return undefined
  const isFetch =
    request === 'git-upload-pack' ||
    request === 'info/lfs/objects/batch' ||
    (isRead && !url.search.includes('receive-pack'))
  return { does: isFetch ? 'fetch' : 'push', place: url.host + repository }
}

async function askToPush(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  { step, place, kind }: { step: number; place: string; kind: LoginFile['kind'] },
): Promise<boolean> {
  const exe = kind === 'git' ? 'git' : 'npm'
  const verdict = (): Verdict => workspace.policy.push.rule
  const accessRequest = { step, op: 'push' as const, paths: [], host: place, exe }
  const gone = new AbortController()
  void workingCopy.channel.tell('wait', { tag: step }).then(() => gone.abort())
  const isAllowed =
    verdict() === 'allow' ||
    (verdict() === 'ask' &&
      (await workspace.questions.ask(workspace, { accessRequest, burst: place, verdict, signal: gone.signal })))
  workingCopy.captures.noteEffect({ tag: step, pid: 0, exe }, 'connect', PUSH, isAllowed ? 'ok' : 'denied')
  return isAllowed
}
