// The Previews tab, for ports that can be opened, and the Access tab, for hosts reached and accesses denied.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import type { ProcessInfo } from '../../protocol/api.ts'
import type { Preview } from '../../protocol/live.ts'
import type { StepRef } from '../../protocol/record.ts'
import type { Action } from '../actions/action.ts'
import { ActionButton } from '../actions/button.tsx'
import { json } from '../api.ts'
import { useLoad, usePulse } from '../hooks.ts'
import { Await, Badge, Button, commandLine, Empty, Name } from '../parts.tsx'
import { useScene } from '../scene.ts'

const MOST_LISTED = 200
const PORTS_MS = 2000

export function Previews(): JSX.Element {
  const { workspace, version } = useScene()
  const [links, setLinks] = useState<Record<number, string>>({})
  const base = `/workspaces/${workspace.id}` as const
  const loaded = useLoad(base, `${version} ${usePulse(true, PORTS_MS)}`, () =>
    Promise.all([json(`GET ${base}/previews`), json(`GET ${base}/processes`)]),
  )
  const sign = (port: number): Action => ({
    label: 'Get a link',
    title: `Get a link to port ${port}`,
    seen: '',
    workspace: workspace.id,
    async run() {
      const { url } = await json(`POST ${base}/previews`, { port })
      setLinks((earlier) => ({ ...earlier, [port]: url }))
      return undefined
    },
  })
  const cards = ([previews, processes]: [Preview[], ProcessInfo[]]): JSX.Element => {
    const ports = [...new Set([...previews.map(({ port }) => port), ...processes.flatMap((each) => each.ports)])].sort(
      (a, b) => a - b,
    )
    if (ports.length === 0)
      return <Empty title="Nothing listens">When a server runs in the workspace, you can open it from here.</Empty>
    return (
      <div class="cards">
        {ports.map((port) => {
          const [preview, process] = [
            previews.find((each) => each.port === port),
            processes.find((each) => each.ports.includes(port)),
          ]
          const link = preview?.public ? preview.url : links[port]
          return (
            <article key={port} class="card" aria-label={`Port ${port}`}>
              <header>
                <h3>Port {port}</h3>
                {preview && (
                  <Badge tone={preview.public ? 'doubt' : 'plain'}>{preview.public ? 'public' : 'private'}</Badge>
                )}
                <code class="muted grow">{process ? commandLine(process.command) : 'nothing listens now'}</code>
                {link ? (
                  <a href={link} target="_blank" rel="noreferrer">
                    {new URL(link).host} ↗
                  </a>
                ) : (
                  <ActionButton needs="mayAct" action={sign(port)} />
                )}
              </header>
            </article>
          )
        })}
      </div>
    )
  }
  return <Await loaded={loaded}>{cards}</Await>
}

export function Access(): JSX.Element {
  const { workspace, version } = useScene()
  const path = `/workspaces/${workspace.id}/report` as const
  return (
    <Await loaded={useLoad(path, version, () => json(`GET ${path}`))}>
      {({ hosts, lookups, denied, problems, log, policy }) => (
        <div class="cards">
          {problems.map((problem) => (
            <p key={problem} class="warning">
              {printable(problem)}
            </p>
          ))}
          <h2>Denied</h2>
          <Findings
            ifNone="Nothing was denied."
            rows={denied.map(({ op, subject, exe, steps }) => ({ what: subject, note: `${op}, by ${exe}`, steps }))}
          />
          <h2>Hosts reached</h2>
          <Findings
            ifNone="No host was reached."
            rows={hosts.map(({ host, steps }) => ({ what: host, note: '', steps }))}
          />
          <h2>Other names looked up</h2>
          <Findings
            ifNone="No other name was looked up."
            rows={lookups.map(({ host, steps }) => ({ what: host, note: '', steps }))}
          />
          <p class="muted small">
            Policy <Name of={policy} />. The log has {log.events.toLocaleString('en')} events, and is signed by the key{' '}
            <Name of={log.key} />.
          </p>
        </div>
      )}
    </Await>
  )
}

function Findings({
  rows,
  ifNone,
}: {
  rows: { what: string; note: string; steps: StepRef[] }[]
  ifNone: string
}): JSX.Element {
  const { workspace, go } = useScene()
  if (rows.length === 0) return <p class="muted">{ifNone}</p>
  return (
    <div class="card list">
      {rows.slice(0, MOST_LISTED).map(({ what, note, steps }) => (
        <div key={what + note} class="effect">
          <Name of={what} />
          <span class="muted grow">{printable(note)}</span>
          {steps.slice(-4).map(({ step, workspace: other }) =>
            other ? (
              <span key={`${other}${step}`} class="muted small">
                {other}:{step}
              </span>
            ) : (
              <Button key={step} kind="quiet" onPress={() => go({ tab: 'step', step: `${workspace.id}:${step}` })}>
                step {step}
              </Button>
            ),
          )}
        </div>
      ))}
      {rows.length > MOST_LISTED && <div class="effect muted">and {rows.length - MOST_LISTED} more</div>}
    </div>
  )
}
