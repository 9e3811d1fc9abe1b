// The Previews tab: the workspace's ports, with links to them and advice on their certificate.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { PREVIEW_AUTHORITY_FILE, trustSteps } from '../../model/certificate-trust.ts'
import type { ProcessInfo } from '../../protocol/api.ts'
import type { Preview } from '../../protocol/live.ts'
import type { Action } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { saveFile } from '../download.ts'
import { useLoad, usePulse } from '../hooks.ts'
import { Await, Badge, Button, commandLine, Empty } from '../parts.tsx'
import { useScene } from '../scene.ts'

const PORTS_MS = 2000

export function Previews(): JSX.Element {
  const { workspace, version } = useScene()
  const base = `/workspaces/${workspace.id}` as const
  const loaded = useLoad(base, `${version} ${usePulse(true, PORTS_MS)}`, () =>
    Promise.all([json(`GET ${base}/previews`), json(`GET ${base}/processes`)]),
  )
  const cards = ([previews, processes]: [Preview[], ProcessInfo[]]): JSX.Element => {
    const ports = new Set([...previews.map(({ port }) => port), ...processes.flatMap((each) => each.ports)])
    if (ports.size === 0)
      return <Empty title="Nothing listens">When a server runs in the workspace, you can open it from here.</Empty>
    return (
      <div class="cards">
        {[...ports]
          .sort((a, b) => a - b)
          .map((port) => (
            <Port
              key={port}
              port={port}
              previews={previews.filter((each) => each.port === port)}
              listener={processes.find((each) => each.ports.includes(port))}
              isOffline={loaded.error !== undefined}
            />
          ))}
        {previews.some(({ url }) => new URL(url).hostname.endsWith('.localhost')) && <CertificateAdvice />}
      </div>
    )
  }
  return <Await loaded={loaded}>{cards}</Await>
}

interface PortProps {
  port: number
  /** The port's previews as the daemon lists them, which is without the signatures of the private ones. */
  previews: Preview[]
  listener: ProcessInfo | undefined
  isOffline: boolean
}

function Port({ port, previews, listener, isOffline }: PortProps): JSX.Element {
  const { workspace } = useScene()
  const [signed, setSigned] = useState<Preview>()
  const base = `/workspaces/${workspace.id}` as const
  const seen = `${previews.map(({ url }) => url)} ${signed?.url}`
  const sign: Action = {
    label: 'Get a link',
    title: `Get a link to port ${port}`,
    seen,
    workspace: workspace.id,
    run: async () => void setSigned(await json(`POST ${base}/previews`, { port })),
  }
  const stop: Action = {
    label: 'Stop',
    title: `Stop the previews of port ${port}`,
    seen,
    workspace: workspace.id,
    details: <p>Their links stop working. The server keeps running.</p>,
    async run() {
      await json(`DELETE ${base}/previews/${port}`)
      return { text: `Stopped the previews of port ${port}` }
    },
  }
  // A signed link ends with the page's token, which may be why pawl no longer answers.
  const own = signed && !isOffline && isValid(signed, previews) ? [signed] : []
  const canAnswer = listener !== undefined || workspace.state !== 'running'
  const links = canAnswer ? [...own, ...previews.filter((each) => each.public)] : []
  const ifIdle = canAnswer ? `the workspace is ${workspace.state}, and a visit wakes it` : 'nothing listens now'
  return (
    <article class="card port" aria-label={`Port ${port}`}>
      <header>
        <h3>Port {port}</h3>
        {previews.some((each) => !each.public) && <Badge>private</Badge>}
        {previews.some((each) => each.public) && <Badge tone="doubt">public</Badge>}
        {listener ? (
          <code class="muted grow">{commandLine(listener.command)}</code>
        ) : (
          <span class="muted grow">{ifIdle}</span>
        )}
        <div class="actions">
          {previews.length > 0 && <ActionButton needs="mayAct" kind="danger" action={stop} />}
          {canAnswer && own.length === 0 && <ActionButton needs="mayAct" action={sign} />}
        </div>
      </header>
      {links.map(({ url, expiresAt }) => (
        <p key={url}>
          <a href={url} target="_blank" rel="noreferrer">
            {new URL(url).host} ↗
          </a>{' '}
          <span class="muted small">
            {expiresAt ? `until ${new Date(expiresAt).toLocaleTimeString([], { timeStyle: 'short' })}` : 'for anyone'}
          </span>
        </p>
      ))}
    </article>
  )
}

/** Whether a signed link still works: it has not expired, and nobody has stopped its preview. */
function isValid({ url, expiresAt = '' }: Preview, listed: Preview[]): boolean {
  return Date.parse(expiresAt) > Date.now() && listed.some((each) => url.startsWith(each.url))
}

function CertificateAdvice(): JSX.Element {
  const { actions } = useScene()
  const run = async (): Promise<undefined> =>
    saveFile(PREVIEW_AUTHORITY_FILE, (await json('GET /previews/authority')).certificate)
  const save = ({ detail: clickCount }: MouseEvent): void => {
    if (clickCount <= 1) actions.start({ label: 'Save', title: 'Save the certificate', seen: '', run })
  }
  return (
    <details class="card trust">
      <summary>Does your browser warn about the certificate?</summary>
      <p>
        pawl signs previews with its own certificate authority, which can vouch only for names below{' '}
        <code>localhost</code>. Trust it once, and the warning ends for every preview.
      </p>
      <Button onPress={save}>Save {PREVIEW_AUTHORITY_FILE}</Button>
      <dl>
        {trustSteps(PREVIEW_AUTHORITY_FILE).map(({ client, how, isCommand }) => (
          <div key={client}>
            <dt>{client}</dt>
            <dd>{isCommand ? <code>{how}</code> : how}</dd>
          </div>
        ))}
      </dl>
    </details>
  )
}
