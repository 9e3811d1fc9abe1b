// The page's top bar, with the theme switch and the list of keyboard shortcuts.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { printable } from '../model/text.ts'
import { text } from './api.ts'
import { saveFile } from './download.ts'
import type { Counters } from './event-counters.ts'
import { useKeys } from './keyboard.ts'
import { Badge, Button, Dialog } from './parts.tsx'
import { SignOut } from './provider-sign-in.tsx'
import { type Known, useScene } from './scene.ts'

const THEME = 'pawl theme'
const KEYS = {
  'j k': 'Older or newer step',
  'n p': 'Next or previous file',
  'N P': 'Next or previous hunk',
  '↓ ↑': 'Next or previous line of a diff',
  '1 … 8': 'Go to a view, or 0 on a narrow screen for History',
  '[ ]': "Go through a step's parts",
  '/': 'Filter',
  q: 'Go to a waiting question',
  'a x': 'Apply or revert the file…',
  'h H': 'Apply or revert the hunk…',
  'b B': 'Go to the step or the prompt that made it',
  c: 'Comment on the line',
  C: 'List the comments',
  R: 'Resolve a conflict…',
  A: 'Apply all…',
  'v r': 'Approve or reject…',
  u: 'Undo the step…',
  'f F': 'In Forks, next or previous fork',
  m: 'Merge the fork…',
  'Ctrl Enter': 'Confirm a change or an answer',
  Esc: 'Cancel, or close the messages',
  'Ctrl ]': 'Leave a terminal',
  w: 'Choose a workspace',
  t: 'Light or dark',
}

export function applyTheme(theme = localStorage.getItem(THEME)): void {
  if (!theme) return
  document.documentElement.dataset.theme = theme
  localStorage.setItem(THEME, theme)
}

export function Logo(): JSX.Element {
  return (
    <span class="logo">
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <path d="M2 20v-3l7-5v5l7-9v9l6-13v16z" />
      </svg>
      <span>pawl</span>
    </span>
  )
}

interface BarProps extends Pick<Counters, 'connection'> {
  all: Known[]
  actor: string
  role: string
}

export function Bar({ all, actor, role, connection }: BarProps): JSX.Element {
  const { workspace, go, actions } = useScene()
  const [showsKeys, setShowsKeys] = useState(false)
  const isDark = (): boolean =>
    (document.documentElement.dataset.theme ?? (matchMedia('(prefers-color-scheme: dark)').matches && 'dark')) ===
    'dark'
  const toggleTheme = (): void => applyTheme(isDark() ? 'light' : 'dark')
  const focus =
    (...selectors: string[]) =>
    () =>
      selectors
        .flatMap((each) => [...document.querySelectorAll<HTMLElement>(each)])
        .find((each) => each.checkVisibility())
        ?.focus()
  useKeys({
    '?': () => setShowsKeys(true),
    t: toggleTheme,
    w: focus('select'),
    q: focus('.question button'),
    '/': focus('.graph:focus-within .filter', 'main .filter', '.filter'),
  })
  const saveReport = async (): Promise<undefined> =>
    saveFile(`${workspace.name}-report.html`, await text(`GET /workspaces/${workspace.id}/report`, { format: 'html' }))
  const download = (event: MouseEvent): void => {
    if (event.detail > 1) return
    actions.start({ label: 'Report', title: `Save the report of ${workspace.name}`, seen: '', run: saveReport })
  }
  const source = workspace.project ?? workspace.git?.url
  return (
    <header class="bar">
      <Logo />
      <span class="muted project" title={printable(source ?? '')}>
        {printable(source?.split('/').at(-1) ?? 'no project')} /
      </span>
      <select
        aria-label="Workspace"
        value={workspace.id}
        onChange={(event) => go({ workspace: event.currentTarget.value, step: undefined })}
      >
        {[...new Set(all.map(({ project }) => project))].map((project) => (
          <optgroup key={project} label={printable(project ?? 'no project')}>
            {all
              .filter((each) => each.project === project)
              .map(({ id, name }) => (
                <option key={id} value={id}>
                  {name}
                </option>
              ))}
          </optgroup>
        ))}
      </select>
      {connection === 'live' && (
        <Badge tone={workspace.state === 'running' ? 'live' : 'plain'}>{workspace.state}</Badge>
      )}
      <span role="status">{connection === 'lost' && <Badge tone="doubt">reconnecting…</Badge>}</span>
      {workspace.engine === 'vm' && <Badge>vm</Badge>}
      <span class="grow" />
      <span class="muted who">
        {printable(actor)} · {role}
      </span>
      <SignOut actor={actor} />
      <Button kind="quiet" onPress={download}>
        Report
      </Button>
      <Button kind="quiet" shortcut="t" onPress={toggleTheme}>
        Theme
      </Button>
      <Button kind="quiet" shortcut="?" onPress={() => setShowsKeys(true)}>
        Keys
      </Button>
      {showsKeys && (
        <Dialog title="Keys" onClose={() => setShowsKeys(false)}>
          <dl class="keys">
            {Object.entries(KEYS).map(([keys, does]) => (
              <div key={keys}>
                <dt>{keys.split(' ').map((key) => (key === '…' ? key : <kbd key={key}>{key}</kbd>))}</dt>
                <dd>{does}</dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </header>
  )
}
