// The changes to a Git repository in words: which refs move, and the commits that they gain and lose.
import type { JSX } from 'preact'
import { useState } from 'preact/hooks'
import { oneLine, printable } from '../../model/text.ts'
import { abridge, count } from '../../model/units.ts'
import type { CommitInfo, CommitList, GitReview, RefMove } from '../../protocol/preflight.ts'
import { json } from '../api.ts'
import { useLoad } from '../hooks.ts'
import { Await, Badge, Empty, Name, When } from '../parts.tsx'
import { Group, Some } from './group.tsx'

const REF_KINDS: [prefix: string, noun: string][] = [
  ['refs/heads/', 'Branch'],
  ['refs/tags/', 'Tag'],
  ['refs/remotes/', 'Remote branch'],
]

/** The Git tab of a step. */
export function StepGit({
  workspace,
  step,
  version,
}: {
  workspace: number
  step: number
  version: unknown
}): JSX.Element {
  const git = useLoad(`${workspace} ${step}`, version, () =>
    json(`GET /workspaces/${workspace}/git`, { step: String(step) }),
  )
  return (
    <Await loaded={git}>
      {(repositories) =>
        repositories.length === 0 ? (
          <Empty title="It changed only repositories outside the project" />
        ) : (
          <section class="preflight whole" aria-label="Git">
            {repositories.map((repository) => (
              <GitChanges key={repository.path} repository={repository} startsOpen />
            ))}
          </section>
        )
      }
    </Await>
  )
}

export function GitChanges({ repository, startsOpen }: { repository: GitReview; startsOpen?: boolean }): JSX.Element {
  const { path, kind, refs, staged, files, problem } = repository
  const drops = kind === 'deleted' || refs.some(({ lost }) => lost)
  const title = (
    <>
      <strong>Git{path !== '.git' && ` in ${printable(path.replace(/\/\.git$/, ''))}`}</strong> {summaryOf(repository)}
    </>
  )
  return (
    <Group tone={drops ? 'doubt' : 'plain'} title={title} startsOpen={startsOpen}>
      {problem && <p class="warning">The commits cannot be listed: {printable(problem)}</p>}
      <Some items={refs}>
        {(move) => (
          <li key={move.name}>
            <Move move={move} />
            {move.lost && <Commits commits={move.lost} areLost />}
            {move.gained && <Commits commits={move.gained} />}
          </li>
        )}
      </Some>
      {staged.length > 0 && (
        <p>
          Staged or unstaged, and not committed: <Name of={abridge(staged, 20)} />
        </p>
      )}
      {files.length > 0 && (
        <p>
          Git's own files: <Name of={abridge(files.map((file) => file.path))} />
        </p>
      )}
    </Group>
  )
}

/** A few words on what happens to a repository. */
export function summaryOf({ kind, operation, refs, staged, files }: GitReview): string {
  if (kind !== 'modified') return kind === 'added' ? 'a new repository' : 'the repository is deleted'
  const commits = refs.flatMap(({ name, gained, lost }) => [
    ...(lost ? [`${count(lost.count, 'commit')} off ${partsOf(name).short}`] : []),
    ...(gained ? [`${count(gained.count, 'commit')} to ${partsOf(name).short}`] : []),
  ])
  const others = refs
    .filter(({ gained, lost }) => !gained && !lost)
    .map(({ name, from, to }) => {
      const { noun, short } = partsOf(name)
      return `${noun.toLowerCase()} ${short} ${!to ? 'deleted' : from ? 'moved' : 'created'}`.trim()
    })
  const parts = [
    operation && `an unfinished ${operation}`,
    abridge([...commits, ...others], 3),
    staged.length > 0 && `${count(staged.length, 'file')} staged or unstaged`,
    files.length > 0 &&
      abridge(
        files.map(({ path }) => path.replace(/.*\.git\//, '')),
        3,
      ),
  ]
  return printable(parts.filter(Boolean).join(', ') || 'the index')
}

function partsOf(name: string): { noun: string; short: string } {
  const [prefix, noun] = REF_KINDS.find(([start]) => name.startsWith(start)) ?? ['refs/', '']
  return { noun, short: name.startsWith(prefix) ? name.slice(prefix.length) : name }
}

function Move({ move: { name, from, to, gained, lost } }: { move: RefMove }): JSX.Element {
  const { noun, short } = partsOf(name)
  const target = (value: string): JSX.Element => (
    <Name of={value.startsWith('ref: ') ? partsOf(value.slice('ref: '.length)).short : value.slice(0, 7)} />
  )
  if (name === 'HEAD' && from && to)
    return (
      <p>
        The checkout switches from {target(from)} to {target(to)}
      </p>
    )
  const verb = !from ? 'is created at' : lost && gained ? 'is rewritten from' : lost ? 'goes back from' : 'moves from'
  return (
    <p>
      {noun} <Name of={short} /> {to ? verb : 'is deleted. It was at'} {from && target(from)} {from && to && 'to'}{' '}
      {to && target(to)}
    </p>
  )
}

function Commits({ commits, areLost }: { commits: CommitList; areLost?: boolean }): JSX.Element {
  const older = commits.count - commits.latest.length
  return (
    <div class="commits">
      <Some items={commits.latest}>{(commit) => <Commit key={commit.id} commit={commit} isLost={areLost} />}</Some>
      {older > 0 && <p class="muted">and {count(older, 'older commit')}</p>}
    </div>
  )
}

function Commit({ commit, isLost }: { commit: CommitInfo; isLost: boolean | undefined }): JSX.Element {
  const { id, author, at, message, merge, files, fileCount } = commit
  const [subject = ''] = message.split('\n')
  const [isOpen, setOpen] = useState(false)
  return (
    <li>
      <details class="commit" onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>
          <code class="muted">{id.slice(0, 7)}</code> {isLost && <Badge tone="bad">dropped</Badge>}{' '}
          {merge && <Badge>merge</Badge>} {oneLine(subject, 200)}{' '}
          <span class="muted small">{count(fileCount, 'file')}</span>
        </summary>
        {isOpen && (
          <div>
            <p class="muted">
              {printable(author)} {at && <When at={at} />}
            </p>
            <pre>{printable(message, '\t\n')}</pre>
            <ul>
              {files.map(({ path, kind }) => (
                <li key={path} class="item">
                  <span class={`kind ${kind}`} role="img" aria-label={kind}>
                    {kind[0]}
                  </span>
                  <Name of={path} />
                </li>
              ))}
            </ul>
            {fileCount > files.length && <p class="muted">and {count(fileCount - files.length, 'more file')}</p>}
          </div>
        )}
      </details>
    </li>
  )
}
