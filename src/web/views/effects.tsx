// Shows a step's effects, and the tree of its processes.
import type { JSX } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { count } from '../../model/units.ts'
import type { Denial, StepDetail } from '../../protocol/api.ts'
import { Path } from '../code/path.tsx'
import { Badge, Empty, Filter, type Tone } from '../parts.tsx'
import { Rows } from '../rows.tsx'

const HOSTS_SHOWN = 3
const READING = ['read', 'list']
const TONES: Record<string, Tone> = { connect: 'live', delete: 'bad', rename: 'doubt', write: 'doubt', create: 'good' }

const nameOf = (path: string): string => printable(path.slice(path.lastIndexOf('/') + 1))

export function Effects({ step: { effects, effectsDropped } }: { step: StepDetail }): JSX.Element {
  const [filter, setFilter] = useState('')
  const [showsAll, setShowsAll] = useState(false)
  const shown = useMemo(() => {
    const isRoutine = ({ op, path = '', outcome }: Denial): boolean =>
      (outcome === 'missing' && op !== 'resolve') || (outcome === 'ok' && READING.includes(op) && path.startsWith('/'))
    const matches = ({ op, path, host, exe, outcome }: Denial): boolean =>
      `${op} ${path ?? host} ${exe} ${outcome}`.toLowerCase().includes(filter.toLowerCase())
    const rank = ({ op, outcome }: Denial): number =>
      outcome === 'denied' ? 0 : op === 'connect' || op === 'resolve' ? 1 : 2
    return effects
      .filter((effect) => (filter ? matches(effect) : showsAll || !isRoutine(effect)))
      .sort((a, b) => rank(a) - rank(b))
  }, [effects, filter, showsAll])
  if (effects.length === 0) return <Empty title="It has no effects on record" />
  return (
    <section class="effects" aria-label="Effects">
      <header>
        <Filter label="Filter effects" value={filter} onChange={setFilter} />
        <label>
          <input type="checkbox" checked={showsAll} onChange={() => setShowsAll(!showsAll)} /> Also lookups, and reads
          outside the project
        </label>
      </header>
      {effectsDropped ? <p class="cut-notice">{count(effectsDropped, 'more read')} went unrecorded.</p> : null}
      <Rows label="Effects" items={shown} height={30}>
        {({ op, path, host, to, exe, pid, outcome, remedy }) => (
          <div class="effect">
            <span class="op">
              <Badge tone={outcome === 'ok' ? TONES[op] : 'plain'}>{op}</Badge>
            </span>
            <code class="grow">
              <Path of={`${path ?? host}${to ? ` → ${to}` : ''}`} />
            </code>
            {remedy && <code class="muted">{printable(remedy)}</code>}
            {outcome !== 'ok' && <Badge tone={outcome === 'denied' ? 'bad' : 'plain'}>{outcome}</Badge>}
            <span class="muted who" title={printable(exe)}>
              {nameOf(exe)} {pid}
            </span>
          </div>
        )}
      </Rows>
    </section>
  )
}

interface Process {
  pid: number
  parent: number | undefined
  exe: string
  writes: number
  denied: number
  hosts: Set<string>
  children: Process[]
}

export function Processes({ step }: { step: StepDetail }): JSX.Element {
  const rows = useMemo(() => treeOf(step), [step])
  if (rows.length === 0) return <Empty title="It ran no processes of its own" />
  return (
    <Rows label="Process tree" class="processes" items={rows} height={30}>
      {({ process: { pid, exe, writes, denied, hosts }, lines }) => (
        <div class="effect">
          <span class="twigs">{lines}</span>
          <strong>{nameOf(exe)}</strong>
          <code class="muted grow">
            <Path of={exe} />
          </code>
          {denied > 0 && <Badge tone="bad">{denied} denied</Badge>}
          {[...hosts].slice(0, HOSTS_SHOWN).map((host) => (
            <Badge key={host} tone="live">
              {printable(host)}
            </Badge>
          ))}
          {hosts.size > HOSTS_SHOWN && (
            <span class="muted small" title={printable([...hosts].join(', '))}>
              and {count(hosts.size - HOSTS_SHOWN, 'more host')}
            </span>
          )}
          {writes > 0 && <Badge tone="doubt">{count(writes, 'write')}</Badge>}
          <span class="muted number">{pid}</span>
        </div>
      )}
    </Rows>
  )
}

/**
 * Builds the rows of the process tree. Each process is named after the last program that it executed. Pids are reused,
 * so a parent counts only if its pid is lower than its child's.
 */
function treeOf({ processes, effects }: StepDetail): { process: Process; lines: string }[] {
  const all = new Map<number, Process>()
  for (const { pid, parent, exe } of processes)
    all.set(pid, {
      pid,
      parent: all.get(pid)?.parent ?? parent,
      exe,
      writes: 0,
      denied: 0,
      hosts: new Set(),
      children: [],
    })
  for (const { pid, op, path, host, outcome } of effects) {
    const process = all.get(pid)
    if (!process || outcome === 'missing' || outcome === 'failed') continue
    if (outcome === 'denied') process.denied++
    else if (host) process.hosts.add(host)
    else if (op === 'exec') process.exe = path ?? process.exe
    else if (op !== 'connect' && !READING.includes(op)) process.writes++
  }
  const roots: Process[] = []
  for (const process of [...all.values()].sort((a, b) => a.pid - b.pid)) {
    const parent = (process.parent ?? process.pid) < process.pid ? all.get(process.parent ?? 0) : undefined
    ;(parent?.children ?? roots).push(process)
  }
  const rows: ReturnType<typeof treeOf> = []
  const visit = (process: Process, indent: string, twig: string): void => {
    rows.push({ process, lines: indent + twig })
    const below = indent + (twig === '' ? '' : twig.startsWith('└') ? '   ' : '│  ')
    for (const child of process.children) visit(child, below, child === process.children.at(-1) ? '└─' : '├─')
  }
  for (const root of roots) visit(root, '', '')
  return rows
}
